"""Users' files as rows of cells with their line numbers, and safe writing."""

from kerasgx.files.writing import PathLike, format_suffix, staged

__all__ = ["PathLike", "format_suffix", "staged"]
