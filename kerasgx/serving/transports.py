"""One call of a signature, over REST or gRPC. Nothing here imports TensorFlow."""

import json
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np
import requests

from kerasgx.schema import Arrays
from kerasgx.serving import protos
from kerasgx.serving.errors import BusyError, NoAnswerError, ServingError, error_from


class Transport(Protocol):
    """A way to reach an export."""

    def call(self, signature: str, inputs: Arrays) -> Arrays:
        """Runs a signature, and returns its outputs by name. Strings come as `str`."""

    def close(self) -> None:
        """Frees the connection."""


class Rest:
    """TF Serving's REST interface, in its columnar format."""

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
                raise error_from(str(answer["error"]), response.status_code < 500)
            return {name: np.array(value) for name, value in answer["outputs"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ServingError(
                f"{self._address} did not answer as a kerasgx export in TF Serving does "
                f"(HTTP {response.status_code})."
            ) from error

    def close(self) -> None:
        self._session.close()


class Grpc:
    """TF Serving's `PredictionService`."""

    def __init__(self, address: str, model: str, version: int | None, timeout: float) -> None:
        import grpc

        scheme, target = address.rstrip("/").split("://")
        options = [("grpc.max_receive_message_length", -1)]
        if scheme == "grpcs":
            self._channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(), options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._predict = self._channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
        self._address, self._model, self._version, self._timeout = address, model, version, timeout

    def call(self, signature: str, inputs: Arrays) -> Arrays:
        import grpc

        request = protos.predict_request(self._model, signature, inputs, self._version)
        try:
            return protos.outputs_of(self._predict(request.SerializeToString(), self._timeout))
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise NoAnswerError(
                    f"{self._address} gave no answer in {self._timeout:g} s."
                ) from error
            # A full queue has the same code as a connection that failed.
            is_bad = error.code().name in ("INVALID_ARGUMENT", "FAILED_PRECONDITION")
            found = error_from(error.details() or error.code().name, is_bad)
            if error.code() == grpc.StatusCode.UNAVAILABLE and not isinstance(found, BusyError):
                found = NoAnswerError(
                    f"Could not reach {self._address}. Is a server's gRPC port there?"
                )
            raise found from error

    def close(self) -> None:
        self._channel.close()


def connect(address: str, model: str, version: int | None, timeout: float) -> Transport:
    """The transport that the address's scheme calls for."""
    scheme = address.partition("://")[0]
    if scheme not in ("http", "https", "grpc", "grpcs"):
        raise ValueError(
            "`address` must start with http://, https://, grpc:// or grpcs://. "
            f"Received: {address!r}"
        )
    return (Rest if scheme.startswith("http") else Grpc)(address, model, version, timeout)
