"""What can go wrong in a call of a server."""

import re


class ServingError(OSError):
    """The server could not be reached, or refused a request.

    Example:
        >>> try:
        ...     gx.serving.Client(wine_server, "no-such-model")
        ... except gx.serving.ServingError as error:
        ...     print("refused")
        refused
    """


class TemporaryError(ServingError):
    """The same request may succeed later."""


class NoAnswerError(TemporaryError):
    """The server could not be reached, or did not answer in time."""


class BusyError(TemporaryError):
    """The server is running, but its queue is full. The same request may succeed later.

    Example:
        >>> issubclass(gx.serving.BusyError, gx.serving.ServingError)
        True
    """


class NotLoadedError(TemporaryError):
    """The server does not have the model, or not the version that was asked for."""


class RefusedError(ServingError):
    """The server refused a request because of a mistake in it."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The server refused the request: {reason}")
        self.reason = reason


class TooManyRowsError(RefusedError):
    """A batching server takes only `most` rows in a request."""

    def __init__(self, most: int) -> None:
        super().__init__(f"Its batching configuration allows at most {most} rows")
        self.most = most


def error_from(message: str, is_bad_request: bool = True) -> ServingError:
    """The error that a message of TF Serving stands for. A failed assertion keeps only its text."""
    if said := re.search(r"assertion failed: \[(.*?)\]\s*(?:$|\[\[)", message, re.MULTILINE):
        return RefusedError(said[1])
    if "batch scheduling queue" in message:
        return BusyError("The server is running, but its queue is full. Try again shortly.")
    if size := re.search(r"is larger than maximum (?:input )?batch size (\d+)", message):
        return TooManyRowsError(int(size[1]))
    if pinned := re.search(r"Servable not found for request: Specific\((.*), (\d+)\)", message):
        return NotLoadedError(
            f"The server has no version {pinned[2]} of {pinned[1]!r}. It unloads a version when a "
            "newer one appears, unless its `model_version_policy` keeps it. Leave out `version=` "
            "to follow the latest."
        )
    if "Servable not found" in message:
        return NotLoadedError(f"{message:.200}. Is that the model's name, and has it loaded?")
    said_all = f"{message.strip():.500}"
    return (
        RefusedError(said_all) if is_bad_request else ServingError(f"The server failed: {said_all}")
    )
