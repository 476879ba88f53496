"""Where public data comes from: the `KERASGX_DATA` folder, or else a cached download."""

import os
import zipfile
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A download, and the path that it has below `KERASGX_DATA`."""

    path: str
    url: str
    sha256: str | None = None
    folder: str = ""
    """The folder inside a zip archive that `path` stands for."""

    def open(self) -> Traversable:
        """The file or, for a zip archive, its folder. Archives are read in place."""
        if folder := os.environ.get("KERASGX_DATA"):
            path = Path(folder, self.path)
            if not path.exists():
                raise FileNotFoundError(
                    f"KERASGX_DATA is set, but {path} does not exist. "
                    f"Put the data there, or unset KERASGX_DATA to download {self.url}"
                )
            return path
        path = self._download()
        if not self.url.endswith(".zip"):
            return path
        if not zipfile.is_zipfile(path):
            path.unlink()
            raise OSError(f"{self.url} did not give a whole zip archive. Try again.")
        return zipfile.Path(path, f"{self.folder}/" if self.folder else "")

    def _download(self) -> Path:
        import pooch

        cache = os.environ.get("KERASGX_CACHE") or pooch.os_cache("kerasgx")
        try:
            return Path(pooch.retrieve(self.url, self.sha256, path=cache))
        except OSError as error:
            raise OSError(
                f"Could not download {self.url} ({error}). "
                f"To work offline, set KERASGX_DATA to a folder that holds {self.path}."
            ) from error
