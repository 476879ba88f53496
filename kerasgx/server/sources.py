"""What is being served, and picking up a retrained run or a new version."""

import logging
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from kerasgx import progress
from kerasgx.attribution.integral import FIRST_STEPS
from kerasgx.attribution.results.explanation import PREDICTED
from kerasgx.graphs import Graph
from kerasgx.runs import folder as run_folder
from kerasgx.runs.inputs.link_files import saved_graph
from kerasgx.serving.description import served_name
from kerasgx.serving.errors import NoAnswerError, ServingError, TemporaryError
from kerasgx.serving.instances import Instances, instances_for
from kerasgx.serving.instances.base import BatchFactors
from kerasgx.serving.transports import Transport, connect
from kerasgx.serving.versions import Latest, Version

_POLL_SECONDS, _BACKEND_SECONDS = 1.0, 30.0
_LOCAL_BATCH_SIZE, _BACKEND_BATCH_SIZE = 256, 32
log = logging.getLogger("kerasgx.server")


@dataclass
class Served:
    """A loaded model. A running batch keeps using it, even if a newer one has replaced it."""

    latest: Latest
    graph: Graph | None = None
    """The training graph of a model of links, in which a pair that brings no graph is scored."""
    factors: BatchFactors = field(default_factory=BatchFactors)
    """The factors of the last reader that was made."""
    _readers: dict[Version, Instances] = field(default_factory=dict)

    def reader(self, version: Version) -> Instances:
        """The reader of JSON instances for this version. Only the last one made is kept."""
        if (reader := self._readers.get(version)) is None:
            reader = instances_for(version.schema, version.limits["max_values"], self.graph)
            self._readers, self.factors = {version: reader}, reader.factors
        return reader

    def warm_up(self, explains: bool) -> None:
        """Loads the parser and traces the signatures, so that no caller waits for that."""
        version = self.latest.version
        reader = self.reader(version)
        reader.predict(version, reader.read([reader.sample()], to_explain=False))
        if explains:
            [instance] = reader.read([reader.sample()], to_explain=True)
            version.explain(version.schema.read([instance.example]), PREDICTED, FIRST_STEPS)


class Source:
    """A run folder, a `.keras` file or an export; with a `backend`, the model is there instead.

    Args:
        model: The model's name at the backend.
        max_tokens: The most tokens in a text, for a run folder or a `.keras` file. An export keeps
            the limit that it was made with.
    """

    def __init__(
        self,
        path: Path | None,
        backend: str | None = None,
        model: str | None = None,
        max_tokens: int | None = None,
    ) -> None:
        if path is None and backend is None:
            raise ValueError("Give a run folder to serve, or --backend with TF Serving's address.")
        if path is not None and not path.exists():
            raise FileNotFoundError(f"{path} does not exist.")
        if max_tokens and (backend or (path and _newest_export(path))):
            raise ValueError("An export keeps the --max-tokens that `kerasgx export` was given.")
        self._path, self._max_tokens = path, max_tokens
        self._backend = _connected(backend, model, path) if backend else None
        self._served: Served | None = None
        self._stamp: Any = None
        self.fault: str | None = "The model has not loaded yet."
        """Why requests cannot be answered now, if they cannot."""

    @property
    def factors(self) -> BatchFactors:
        """How much larger than usual this model's batches may be. It never asks the backend."""
        return self._served.factors if self._served else BatchFactors()

    @property
    def served(self) -> Served:
        """The model in use."""
        if self._served is None:
            raise NoAnswerError(self.fault)
        return self._served

    def start(self) -> None:
        """Loads the model. A backend may come up later, and is then found by `watch`."""
        try:
            self._load()
        except TemporaryError as error:
            self._report(str(error))

    def watch(self, stop: threading.Event) -> None:
        """Polls for changes until told to stop. If loading fails, the old model goes on."""
        seen = self._stamp
        while not stop.wait(_POLL_SECONDS):
            # Training replaces several files, so they must be the same for two polls.
            before, seen = seen, self._files()
            try:
                if self._served is None or self._stamp != seen == before:
                    self._load()
                    log.info("Serving version %s.", self.served.latest.version.export_id)
                elif self._backend:
                    self._served.latest.refresh()
                    self._report(None)
            except Exception as error:
                if self._backend and isinstance(error, ServingError):
                    self._report(str(error))
                else:
                    log.error("The changed model does not load, so the old one goes on: %s", error)

    def _report(self, fault: str | None) -> None:
        if fault != self.fault:
            log.info("%s", fault or "The backend answers.")
        self.fault = fault

    def _files(self) -> Any:
        """The path, time and size of the model's file, which change when it is replaced."""
        if (path := self._path) is None:
            return None
        try:
            watched = path if path.is_file() else _newest_export(path) or path / run_folder.MODEL
            return watched, watched.stat().st_mtime_ns, watched.stat().st_size
        except OSError:
            return self._stamp

    def _load(self) -> None:
        # Files that fail to load are not tried again, unless the cause was a backend's pause.
        earlier, self._stamp = self._stamp, self._files()
        rows = _BACKEND_BATCH_SIZE if self._backend else _LOCAL_BATCH_SIZE
        try:
            with progress.hidden():
                served = Served(Latest(self._backend or self._local(), rows), self._graph())
                served.warm_up(explains=self._backend is None)
        except TemporaryError:
            self._stamp = earlier
            raise
        self._served, self.fault = served, None

    def _graph(self) -> Graph | None:
        if self._path is None or not (self._path / run_folder.SETTINGS).is_file():
            return None
        settings = run_folder.read_settings(self._path)
        return saved_graph(self._path, settings) if "ends" in settings else None

    def _local(self) -> Transport:
        assert self._path is not None
        if export := _newest_export(self._path):
            from kerasgx.serving.inspection import InSession

            return InSession(export)
        model = run_folder.load_model(self._path, compile=False)
        from kerasgx.serving.in_process import InProcess

        return InProcess(model, self._max_tokens)


def _newest_export(path: Path) -> Path | None:
    """The version that TF Serving would take, if this is an export or a folder of them."""
    if not path.is_dir() or (path / run_folder.MODEL).is_file():
        return None
    numbered = sorted((x for x in path.iterdir() if x.name.isdecimal()), key=lambda x: -int(x.name))
    return next((one for one in (path, *numbered) if (one / "saved_model.pb").is_file()), None)


def _connected(address: str, model: str | None, path: Path | None) -> Transport:
    """Connects to a backend.

    The model's name there is `model`, or else is in the address, or else is the folder's name, or
    else is the default of TF Serving's Docker image.
    """
    address, _, in_address = address.partition("/v1/models/")
    name = model or unquote(in_address.removesuffix(":predict").strip("/"))
    if not name and path is not None:
        name = served_name(path.resolve().parent if _newest_export(path) == path else path)
    return connect(address, name or "model", None, _BACKEND_SECONDS)
