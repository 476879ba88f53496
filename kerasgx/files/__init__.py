"""Users' files as rows of cells with their line numbers, and safe writing."""

from kerasgx.files.writing import PathLike, staged

__all__ = ["PathLike", "staged"]
