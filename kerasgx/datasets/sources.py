"""Where public data comes from: the `KERASGX_DATA` folder, or else a cached download."""

import os
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path

MAX_UNPACKED_BYTES = 2**30


def _check_name(archive: Path, name: str) -> None:
    """Refuses a path that leads out of an archive, which no real copy of a data set has."""
    if name.startswith("/") or ".." in name.split("/"):
        raise ValueError(f"{archive} has a path that leads outside it: {name!r}. Delete it.")


def _check_size(archive: Path, unpacked: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES:
        raise ValueError(f"{archive} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes.")


@dataclass(frozen=True)
class Source:
    """A download, and the path that it has below `KERASGX_DATA`."""

    path: str
    url: str
    sha256: str | None = None
    folder: str = ""
    """The folder inside a zip archive that `path` stands for."""
    downloadable: bool = True
    """Whether `url` gives the data itself, and not only a page that links to it."""
    is_zip: bool = False
    """Whether it is a zip archive although its `url` does not end in .zip."""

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
        if not (self.is_zip or self.url.endswith(".zip")):
            return path
        if not zipfile.is_zipfile(path):
            path.unlink()
            raise OSError(f"{self.url} did not give a whole zip archive. Try again.")
        archive = zipfile.ZipFile(path)
        for name in archive.namelist():
            _check_name(path, name)
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        return zipfile.Path(archive, f"{self.folder}/" if self.folder else "")

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Yields the path and content of each file in a tar archive, or in its unpacked folder."""
        path = Path(str(self.open()))
        if path.is_dir():
            for file in sorted(filter(Path.is_file, path.rglob("*"))):
                yield file.relative_to(path).as_posix(), file.read_bytes()
            return
        try:
            with tarfile.open(path, "r:gz") as archive:
                for member in archive:
                    _check_size(path, member.offset_data + member.size)
                    _check_name(path, member.name)
                    if member.isfile() and (content := archive.extractfile(member)):
                        yield member.name, content.read()
        except (tarfile.TarError, EOFError) as error:
            raise OSError(f"{path} is not a whole archive. Delete it and try again.") from error

    def _download(self) -> Path:
        import pooch

        if not self.downloadable:
            raise OSError(
                f"This data set has no known download address. Get it from {self.url}, and set "
                f"KERASGX_DATA to a folder that holds it as {self.path}."
            )
        cache = os.environ.get("KERASGX_CACHE") or pooch.os_cache("kerasgx")
        try:
            return Path(pooch.retrieve(self.url, self.sha256, path=cache))
        except OSError as error:
            raise OSError(
                f"Could not download {self.url} ({error}). "
                f"To work offline, set KERASGX_DATA to a folder that holds {self.path}."
            ) from error
