"""One call of a signature, over REST or gRPC."""

import json
import re
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np
import requests

from kerasgx.schema import Arrays


class ServingError(OSError):
    """The server could not be reached, or refused a request.

    Example:
        >>> try:
        ...     gx.serving.Client(wine_server, "no-such-model")
        ... except gx.serving.ServingError as error:
        ...     print("refused")
        refused
    """


class NoAnswerError(ServingError):
    """Nothing came back."""


class Transport(Protocol):
    def call(self, signature: str, inputs: Arrays) -> Arrays:
        """The outputs by name; strings are `str`."""

    def close(self) -> None: ...


def refusal(message: str) -> ServingError:
    """Of a failed check in the graph, only what the check says."""
    said = re.search(r"assertion failed: \[(.*?)\]\s*(?:$|\[\[)", message, re.MULTILINE)
    return ServingError(
        f"The server refused the request: {said[1] if said else message.strip():.500}"
    )


def decoded(array: np.ndarray) -> np.ndarray:
    return np.vectorize(bytes.decode, [object])(array) if array.dtype == object else array


class Rest:
    def __init__(self, address: str, model: str, version: int | None, timeout: float) -> None:
        pinned = "" if version is None else f"/versions/{version}"
        self._url = f"{address.rstrip('/')}/v1/models/{quote(model, safe='')}{pinned}:predict"
        self._address, self._timeout, self._session = address, timeout, requests.Session()

    def call(self, signature: str, inputs: Arrays) -> Arrays:
        columns = {name: array.tolist() for name, array in inputs.items()}
        # Not `json=`, which refuses the bare NaN that the server takes for a missing number.
        body = json.dumps({"signature_name": signature, "inputs": columns}, ensure_ascii=False)
        headers = {"Content-Type": "application/json"}
        try:
            response = self._session.post(
                self._url, body.encode(), headers=headers, timeout=self._timeout
            )
        except requests.Timeout as error:
            raise NoAnswerError(
                f"{self._address} gave no answer in {self._timeout:g} s."
            ) from error
        except requests.RequestException as error:
            raise NoAnswerError(
                f"Could not reach {self._address}. Is a server's REST port there?"
            ) from error
        try:
            answer: Any = json.loads(response.content)
            if "error" in answer:
                raise refusal(str(answer["error"]))
            return {name: np.array(value) for name, value in answer["outputs"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ServingError(
                f"{self._address} did not answer as a kerasgx export in TF Serving does "
                f"(HTTP {response.status_code})."
            ) from error

    def close(self) -> None:
        self._session.close()


class Grpc:
    def __init__(self, address: str, model: str, version: int | None, timeout: float) -> None:
        import grpc

        try:
            from tensorflow_serving.apis import prediction_service_pb2_grpc
        except ImportError as error:
            raise ImportError("gRPC needs an extra: pip install 'kerasgx[serving]'") from error
        scheme, target = address.rstrip("/").split("://")
        options = [("grpc.max_receive_message_length", -1)]
        if scheme == "grpcs":
            self._channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(), options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)
        self._address, self._model, self._version, self._timeout = address, model, version, timeout

    def call(self, signature: str, inputs: Arrays) -> Arrays:
        import grpc
        import tensorflow as tf
        from tensorflow_serving.apis import predict_pb2

        request = predict_pb2.PredictRequest()
        request.model_spec.name, request.model_spec.signature_name = self._model, signature
        if self._version is not None:
            request.model_spec.version.value = self._version
        for name, array in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
        try:
            outputs = self._stub.Predict(request, timeout=self._timeout).outputs
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise NoAnswerError(
                    f"{self._address} gave no answer in {self._timeout:g} s."
                ) from error
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise NoAnswerError(
                    f"Could not reach {self._address}. Is a server's gRPC port there?"
                ) from error
            raise refusal(error.details()) from error
        return {name: decoded(tf.make_ndarray(tensor)) for name, tensor in outputs.items()}

    def close(self) -> None:
        self._channel.close()


def connect(address: str, model: str, version: int | None, timeout: float) -> Transport:
    scheme = address.partition("://")[0]
    if scheme not in ("http", "https", "grpc", "grpcs"):
        raise ValueError(
            "`address` must start with http://, https://, grpc:// or grpcs://. "
            f"Received: {address!r}"
        )
    return (Rest if scheme.startswith("http") else Grpc)(address, model, version, timeout)
