"""Writing outputs so that a failure never damages what was there before."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block ends without an error."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".kerasgx-") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
