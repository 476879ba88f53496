"""Whole jobs: test a model, set it beside a baseline, and write it all to a folder."""

from kerasgx.runs.folder import write_run
from kerasgx.runs.metrics import text_baseline

__all__ = ["text_baseline", "write_run"]
