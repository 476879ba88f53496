"""Telling a user's mistake from a fault of ours."""

import traceback
from pathlib import Path

PACKAGE = Path(__file__).parent


def is_a_refusal(error: BaseException) -> bool:
    """Whether one of our own checks raised the error, and not a library or a failed operation."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = Path(last.filename).is_relative_to(PACKAGE)
    is_raised = (last.line or "").startswith("raise")
    return is_ours and is_raised and isinstance(error, ValueError | TypeError | ImportError)
