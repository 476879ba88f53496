"""The files of a pretrained model, in a folder or on the model hub."""

import json
import sys
from pathlib import Path
from typing import Any

from kerasgx.files import PathLike

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_NOT_FOUND, _A_DAY = 404, 86_400
WITHOUT = "To train without a pretrained encoder, pass `encoder=None` (--encoder none)."


class ModelFiles:
    """Fetches one file at a time, so that a model is refused before its weights are downloaded.

    What is in the hub's cache is used as it is, with no request.
    """

    def __init__(self, name: PathLike) -> None:
        self.name, folder = str(name), Path(name).expanduser()
        self._folder = folder if folder.is_dir() else None
        looks_local = self.name.startswith((".", "/", "~")) or self.name.count("/") > 1
        if self._folder is None and (looks_local or folder.exists() or not isinstance(name, str)):
            raise self._unknown()

    @property
    def short_name(self) -> str:
        """The name that a saved model records. A whole path would tell of the user's machine."""
        return self.name if self._folder is None else self._folder.resolve().name

    def find(self, file: str) -> Path | None:
        """The file on this machine, or None if the model has no such file."""
        if self._folder is not None:
            return path if (path := self._folder / file).is_file() else None
        from huggingface_hub import errors

        try:
            return self._from_hub(file)
        except errors.HFValidationError as error:
            raise self._unknown() from error
        # The hub's client raises its HTTP library's errors too, and that library is its choice.
        except Exception as error:
            cause = error.__cause__ or error
            status = getattr(getattr(cause, "response", None), "status_code", None)
            # A model that has been downloaded must also work with no connection.
            if file != CONFIG and (status == _NOT_FOUND or self._cached(WEIGHTS)):
                return None
            reason = (str(cause).strip() or type(cause).__name__).splitlines()[0]
            raise OSError(
                f"Could not download {file} of {self.name!r}: {reason}\nCheck the name and the "
                f"connection, or give a folder that holds the model. {WITHOUT}"
            ) from error

    def _unknown(self) -> ValueError:
        return ValueError(f"The encoder {self.name!r} is no folder, and no name on the hub.")

    def _cached(self, file: str) -> Any:
        from huggingface_hub import try_to_load_from_cache

        return try_to_load_from_cache(self.name, file)

    def _from_hub(self, file: str) -> Path | None:
        import huggingface_hub as hub

        if (cached := self._cached(file)) is not None:
            # Anything but a path says that the hub is known to lack the file.
            return Path(cached) if isinstance(cached, str) else None
        # The hub's client overflows on a timeout of years, which is how some machines say "none".
        hub.constants.HF_HUB_ETAG_TIMEOUT = min(hub.constants.HF_HUB_ETAG_TIMEOUT, _A_DAY)
        if file == WEIGHTS:
            size = hub.hf_hub_download(self.name, file, dry_run=True).file_size or 0
            print(
                f"Downloading {self.name} ({size / 1e6:,.0f} MB), once, into "
                f"{hub.constants.HF_HUB_CACHE}.",
                file=sys.stderr,
            )
        return Path(hub.hf_hub_download(self.name, file))

    def need(self, file: str, why: str = "") -> Path:
        """Finds a file without which the model is refused. `why` is added to that error."""
        if (path := self.find(file)) is None:
            raise ValueError(f"The encoder {self.name!r} has no {file}. {why}".strip())
        return path

    def settings(self, file: str) -> dict[str, Any]:
        """Reads a JSON file of the model. An absent file gives an empty dict."""
        if (path := self.find(file)) is None:
            return {}
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{file} of {self.name!r} is damaged: {error}") from error
