"""Writing outputs so that a failure never damages what was there before."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kerasgx import interrupts

PathLike = str | os.PathLike[str]


def format_suffix(path: Path) -> str:
    """The suffix that names a file's format, in lower case: `.csv` for `a.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block ends without an error.

    As when a file is written in place, it keeps its permissions, and a link leads to its target.
    """
    name, target = Path(path).name, Path(os.path.realpath(path))
    # A device or a pipe, such as /dev/stdout, can be written to but must not be replaced.
    is_stream = Path(path).exists() and not (target.is_file() or target.is_dir())
    if not is_stream:
        target.parent.mkdir(parents=True, exist_ok=True)
    beside = None if is_stream else target.parent
    with tempfile.TemporaryDirectory(dir=beside, prefix=".kerasgx-") as folder:
        draft = Path(folder, name)
        try:
            yield draft
        except OSError as error:
            # A failed write names no file, or only a temporary one.
            if error.errno in (errno.ENOSPC, errno.EFBIG):
                error.filename = str(target.parent)
            raise
        interrupts.check()
        if is_stream:
            with draft.open("rb") as content, Path(path).open("wb") as stream:
                shutil.copyfileobj(content, stream)
            return
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
