"""Sharing bulk work out among the workers of a Dask cluster."""

import hashlib
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

_TASKS_PER_THREAD, _MOST_ITEMS = 4, 2_000
_KEPT_MODELS = 2

_sent: WeakKeyDictionary[Any, tuple[str, Any]] = WeakKeyDictionary()
"""For each client, the digest of the last model that was sent, and the future of its file."""
_loaded: dict[str, Any] = {}
"""The models that this worker has loaded, by digest."""
_lock = threading.Lock()


def connect(address: str) -> Any:
    """A Dask client of the scheduler at this address."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("A cluster needs an extra: pip install 'kerasgx[cluster]'") from error
    return Client(address, timeout=10, set_as_default=False)


def share_out(client: Any, function: Callable[..., Any], items: Any, *arguments: Any) -> list[Any]:
    """Calls `function(part, *arguments)` on the workers for each slice of `items`, in order.

    Dask runs the tasks of a lost worker again on another.
    """
    threads = max(1, sum(client.nthreads().values()))
    size = min(_MOST_ITEMS, max(1, -(-len(items) // (_TASKS_PER_THREAD * threads))))
    rows = getattr(items, "iloc", items)
    futures = [
        # The items are wrapped, or Dask would take a text that equals a task's name for that task.
        client.submit(_Task(function, rows[start : start + size]), *arguments, pure=False)
        for start in range(0, len(items), size)
    ]
    return list(client.gather(futures))


class _Task:
    def __init__(self, function: Callable[..., Any], items: Any) -> None:
        self._function, self._items = function, items

    def __call__(self, *arguments: Any) -> Any:
        return self._function(self._items, *arguments)


def with_model(
    client: Any, model: Any, function: Callable[..., Any], items: Sequence[Any]
) -> list[Any]:
    """Calls `function(model, part)` for each slice of `items`. A worker loads the model once."""
    digest = hashlib.sha256(repr(model.get_config()).encode())
    for weight in model.get_weights():
        digest.update(weight.tobytes())
    key = digest.hexdigest()
    if _sent.get(client, ("",))[0] != key:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            model.save(path := Path(folder, "model.keras"))
            # Not scattered, as Dask advises: scattered data is lost with the workers that hold it.
            warnings.filterwarnings("ignore", "Sending large graph")
            _sent[client] = key, client.submit(bytes, path.read_bytes(), pure=False)
    return share_out(client, _run, items, function, f"model {key}", _sent[client][1])


def _run(items: Any, function: Callable[..., Any], key: str, file: bytes) -> Any:
    import keras

    with _lock:
        if key not in _loaded:
            for old in list(_loaded)[: 1 - _KEPT_MODELS]:
                del _loaded[old]
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "model.keras")).write_bytes(file)
                _loaded[key] = keras.models.load_model(path, compile=False)
        model = _loaded[key]
    try:
        return function(model, items)
    finally:
        model.schema.forget()
