"""The routes, their limits, and how a fault becomes a status."""

import asyncio
import codecs
import secrets
import threading
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib import resources
from typing import Any

import pydantic
import pydantic_core
from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.requests import ClientDisconnect

import kerasgx
from kerasgx.server import answering, openapi
from kerasgx.server.lanes import Capacity, Lane
from kerasgx.server.sources import Source, log
from kerasgx.serving.errors import ServingError, TemporaryError
from kerasgx.serving.instances.base import FieldError, path_of

_BODY_SECONDS, _BODIES_HELD = 30, 8
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_PAGE_POLICY = "default-src 'self'; style-src 'unsafe-inline'; img-src data:; font-src data:"


@dataclass(frozen=True)
class Access:
    """Who may ask, and how much."""

    token: str | None = None
    max_bytes: int = 16 * 2**20
    host: str | None = "127.0.0.1"
    """The loopback address that is listened on, or None if others can reach the server."""


class _StatusError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _json(value: Any, status: int = 200) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    content = pydantic_core.to_json(value, inf_nan_mode="null")
    return Response(content, status, headers, "application/json")


def _failure(error: Exception) -> Response:
    if isinstance(error, FieldError):
        return _json({"error": str(error), "field": error.path.lstrip(".")}, 422)
    if isinstance(error, _StatusError):
        return _json({"error": str(error)}, error.status)
    if isinstance(error, ServingError):
        return _json({"error": str(error)}, 503 if isinstance(error, TemporaryError) else 502)
    # The log gets the traceback without the message, which may quote what the user sent.
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("A fault in kerasgx: %s\n%s", type(error).__name__, frames)
    return _json({"error": "This is a fault in kerasgx, and not in the request."}, 500)


def _check_access(request: Request, access: Access) -> None:
    if access.token:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_equal = secrets.compare_digest(given.strip().encode("latin-1"), access.token.encode())
        if scheme.lower() != "bearer" or not is_equal:
            raise _StatusError(401, "Send the header `Authorization: Bearer TOKEN`.")
    # Any web page could otherwise read the answers, under a name of its own that leads here.
    elif access.host and request.url.hostname not in (*_LOOPBACK_NAMES, access.host):
        raise _StatusError(403, "Call this server as localhost, or start it with a token.")


async def _body(request: Request, most: int, hold: Callable[[int], None]) -> bytes:
    too_large = _StatusError(413, f"A request may have at most {most:,} bytes.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise too_large
                hold(len(chunk))
    except (TimeoutError, ClientDisconnect) as error:
        raise _StatusError(408, f"The body did not arrive within {_BODY_SECONDS} s.") from error
    return bytes(body).removeprefix(codecs.BOM_UTF8)


def _parsed(form: type[pydantic.BaseModel], body: bytes) -> Any:
    try:
        return form.model_validate_json(body)
    except pydantic.ValidationError as error:
        first = error.errors(include_input=False)[0]
        if not first["loc"]:
            expected = 'The body must be JSON in UTF-8, such as {"instances": [...]}.'
            raise _StatusError(400, f"{expected} {first['msg']}.") from error
        raise FieldError(path_of(first["loc"][:1]), f"{first['msg']}.") from error


def create_app(source: Source, access: Access) -> FastAPI:
    """The server for a source that has been started."""

    @asynccontextmanager
    async def watching(_: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        threading.Thread(target=source.watch, args=[stop], daemon=True).start()
        yield
        stop.set()

    app = FastAPIOffline(
        title="kerasgx", version=kerasgx.__version__, lifespan=watching, redoc_url=None
    )
    held = _BODIES_HELD * access.max_bytes
    # Each has its own threads, so that slow explanations keep no prediction waiting. A second batch
    # of predictions uses the cores that the first leaves idle.
    many = Capacity(
        batch_instances=256, batch_bytes=2**16, requests=256, held_bytes=held, threads=2
    )
    few = Capacity(batch_instances=8, batch_bytes=2**12, requests=64, held_bytes=held)
    predictions = Lane(partial(answering.predict, source), many, lambda: source.factors.predict)
    explanations = Lane(partial(answering.explain, source), few, lambda: source.factors.explain)

    async def answer(request: Request, lane: Lane, form: Any, key: str) -> Response:
        try:
            _check_access(request, access)
            with lane.admitted() as hold:
                body = await _body(request, access.max_bytes, hold)
                asked = _parsed(form, body)
                answers = asked.instances and await lane.answer(asked.instances, asked, len(body))
            return _json({key: answers})
        except Exception as error:
            return _failure(error)

    @app.post("/predict", openapi_extra=openapi.operation(answering.Predict, "predictions"))
    async def predict(request: Request) -> Response:
        """One object an instance, with the fields that `kerasgx predict` writes."""
        return await answer(request, predictions, answering.Predict, "predictions")

    @app.post("/explain", openapi_extra=openapi.operation(answering.Explain, "explanations"))
    async def explain(request: Request) -> Response:
        """One object an instance, with the fields that `kerasgx explain --json` writes."""
        return await answer(request, explanations, answering.Explain, "explanations")

    @app.get("/model", openapi_extra=openapi.GUARDED)
    def model(request: Request) -> Response:
        """The task, the limits, the form of an instance, and a made-up sample."""
        try:
            _check_access(request, access)
            return _json(openapi.about(source.served, access.max_bytes))
        except Exception as error:
            return _failure(error)

    @app.get("/health")
    async def health() -> Response:
        """200 while requests can be answered, and otherwise 503. It needs no token."""
        return _json({"status": "unavailable"}, 503) if source.fault else _json({"status": "ok"})

    files = resources.files(__package__) / "page"

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        headers = {"Content-Security-Policy": _PAGE_POLICY}
        return Response((files / "index.html").read_bytes(), 200, headers, "text/html")

    @app.get("/page.js", include_in_schema=False)
    async def script() -> Response:
        return Response((files / "page.js").read_bytes(), media_type="text/javascript")

    def document(request: Request) -> Response:
        """Serves the OpenAPI document. Only authorised callers see the columns and categories."""
        try:
            _check_access(request, access)
            about = openapi.about(source.served, access.max_bytes)
        except _StatusError, ServingError:
            about = None
        return _json(openapi.document(app.openapi(), about, bool(access.token)))

    # The route that FastAPI adds gives everyone the same document, and the first match is taken.
    app.add_route("/openapi.json", document, include_in_schema=False)
    app.router.routes.insert(0, app.router.routes.pop())
    return app
