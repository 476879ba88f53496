"""Writing outputs so that a failure never damages what was there before."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kerasgx import interrupts

PathLike = str | os.PathLike[str]


@contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block ends without an error."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".kerasgx-") as folder:
        draft = Path(folder, path.name)
        try:
            yield draft
            interrupts.check()
        except OSError as error:
            # A failed write names no file, or only a temporary one.
            if error.errno in (errno.ENOSPC, errno.EFBIG):
                error.filename = str(path.parent.absolute())
            raise
        draft.replace(path)
