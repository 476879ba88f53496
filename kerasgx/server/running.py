"""Listening, until Ctrl-C or a signal to stop."""

import ipaddress
import logging
import socket
import sys
import warnings

try:
    import uvicorn

    from kerasgx.server.app import Access, create_app
except ModuleNotFoundError as error:
    raise ImportError("The server needs an extra: pip install 'kerasgx[serving]'") from error

from kerasgx import interrupts
from kerasgx.server.sources import Source, log

_SHUTDOWN_SECONDS = 30


def serve(source: Source, host: str, port: int, token: str | None, max_bytes: int) -> None:
    """Runs the server until it is stopped. A port in use is refused before the model is loaded."""
    _log_to_standard_error()
    # A warning may quote what a user sent. Callers get theirs as `notes`.
    warnings.simplefilter("ignore")
    with _bound(host, port) as listener:
        address, port = listener.getsockname()[:2]
        is_local = ipaddress.ip_address(address).is_loopback
        source.start()
        app = create_app(source, Access(token, max_bytes, host if is_local else None))
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        listener.listen(config.backlog)
        if not (is_local or token):
            log.info("Anyone who can reach this port may use the model. Set KERASGX_TOKEN.")
        shown = f"[{address}]" if ":" in address else address
        print(f"Serving on http://{shown}:{port} (OpenAPI at /docs). Ctrl-C stops it.", flush=True)
        with interrupts.as_the_end():
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise OSError(f"Cannot listen on {host}, port {port}: {cause}. See --port.") from error
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _log_to_standard_error() -> None:
    logging.disable(logging.NOTSET)
    logging.getLogger().setLevel(logging.ERROR)
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    log.propagate = False
