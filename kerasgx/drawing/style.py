"""The colours, caption and templates that all drawings share."""

from dataclasses import dataclass

import jinja2
import numpy as np

# The ends of ColorBrewer's red-blue scale, which colour-blind readers can tell apart.
POSITIVE, NEGATIVE = "#d6604d", "#4393c3"
UNCONVERGED = "Not converged: the scores do not add up. Do not trust them."

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("kerasgx.drawing"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {"POSITIVE": POSITIVE, "NEGATIVE": NEGATIVE, "UNCONVERGED": UNCONVERGED}


@dataclass(frozen=True)
class Caption:
    """What a drawing of scores says about them."""

    label: str
    probability: float
    check: str
    converged: bool


def strengths(scores: np.ndarray) -> np.ndarray:
    """Magnitudes, scaled so that the largest is 1."""
    magnitudes = np.abs(np.asarray(scores, float))
    return magnitudes / (magnitudes.max(initial=0) or 1)


def color(score: float, opacity: float) -> str:
    return f"{POSITIVE if score >= 0 else NEGATIVE}{round(255 * opacity):02x}"


def check_one_each(name: str, count: int, scores: np.ndarray) -> None:
    if count != len(scores):
        raise ValueError(
            f"Each score needs one of `{name}`. Received: {count} for {len(scores)} scores"
        )
