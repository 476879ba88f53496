"""The colours, caption and templates that all drawings share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

from kerasgx.files import PathLike
from kerasgx.tasks.regression import significant
from kerasgx.wording import fill, say

# The ends of ColorBrewer's red-blue scale, which colour-blind readers can tell apart.
POSITIVE, NEGATIVE = "#d6604d", "#4393c3"
NEUTRAL = "#e69f00"
# From Paul Tol's muted scheme, without the red, blue and orange that stand for scores.
SERIES = ["#117733", "#aa4499", "#333333", "#999933", "#44aa99", "#882255", "#bbbbbb"]


def figure(value: float, sign: str = "") -> str:
    """A number of any size, with the few digits that a reader can use."""
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.2f}" if abs(value) >= 0.1 or not value else f"{value:{sign}.2g}"


templates = jinja2.Environment(
    loader=jinja2.PackageLoader("kerasgx.drawing"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {"figure": figure, "say": say, "significant": significant}
templates.globals |= {"POSITIVE": POSITIVE, "NEGATIVE": NEGATIVE, "fill": fill}


@dataclass(frozen=True)
class Caption:
    """What a drawing of scores says about them."""

    label: str
    answer: float | str
    """A probability, or any answer in words."""
    check: str
    converged: bool
    signed: bool = True
    """Whether the scores have a direction. Attention says how much, but not which way."""
    sides: tuple[str, str] | None = None
    """What a positive and a negative score mean. By default they are for and against `label`."""
    decimals: int = 2
    strongest: float = 0
    """The score that gets the full colour, if one in another part of the example is the largest."""
    reference: str = ""
    """What the example is compared with."""
    is_probability: bool = True

    @property
    def title(self) -> str:
        """The answer. Quotation marks keep a class that is a number apart from its figure."""
        if self.is_probability:
            return say(t"Probability of “{self.label}”: {self.worded}")
        return f"{self.label}: {self.worded}"

    @property
    def notes(self) -> list[str]:
        """The lines below the title."""
        return list(filter(None, [self.reference, self.check]))

    @property
    def warning(self) -> str:
        """What is said if the scores have not converged."""
        return say(t"Not converged: the scores do not add up. Do not trust them.")

    @property
    def worded(self) -> str:
        """The answer as it is shown."""
        return self.answer if isinstance(self.answer, str) else f"{self.answer:.1%}"

    @property
    def key(self) -> list[tuple[str, str]]:
        """Each colour, with its meaning."""
        if not self.signed:
            return [(NEUTRAL, say(t"weight"))]
        positive, negative = self.sides or (say(t"for “{self.label}”"), say(t"against"))
        return [(POSITIVE, positive), (NEGATIVE, negative)]

    def score(self, value: float, more: int = 0) -> str:
        """A score with its sign, and with `more` decimals than are usually shown."""
        return f"{value:+,.{self.decimals + more}f}"


@dataclass(frozen=True)
class Legend:
    """All the words around a picture of a graph."""

    caption: Caption
    notes: Sequence[str]
    reasons: Sequence[tuple[str, float]]
    """The deciding features, each with its score."""


def shortened(text: str, most: int) -> str:
    """Cuts a long text in the middle. The end stays, as in "column = value" it is what differs."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def method_name(method: str) -> str:
    """A method of explaining, as a reader sees it."""
    names = {
        "integrated_gradients": t"integrated gradients",
        "occlusion": t"occlusion",
        "gradient_x_input": t"gradient x input",
        "attention": t"attention",
        "attention_output": t"attention output",
        "random": t"random",
    }
    return say(names[method]) if method in names else method.replace("grad_cam", "Grad-CAM")


def fragment(template: str, **values: Any) -> str:
    """Renders the HTML template of this name with these values."""
    return templates.get_template(f"{template}.html").render(values)


def strengths(scores: np.ndarray, strongest: float = 0) -> np.ndarray:
    """Magnitudes, scaled so that the largest, or else a larger `strongest`, is 1."""
    magnitudes = np.abs(np.asarray(scores, float))
    return magnitudes / (magnitudes.max(initial=strongest) or 1)


def color(score: float, opacity: float = 1, signed: bool = True) -> str:
    """A score's colour as #rrggbbaa: red or blue by its sign, or orange if signs mean nothing."""
    hue = NEUTRAL if not signed else POSITIVE if score >= 0 else NEGATIVE
    return f"{hue}{round(255 * opacity):02x}"


def on_white(translucent: str) -> str:
    """The opaque colour that #rrggbbaa looks like on white."""
    *channels, alpha = bytes.fromhex(translucent[1:])
    return "#" + bytes(round(255 - (255 - value) * alpha / 255) for value in channels).hex()


def saved[Drawing: Any](drawing: Drawing, path: PathLike | None) -> Drawing:
    """Saves a drawing if there is a path, and returns it."""
    if path is not None:
        drawing.save(path)
    return drawing


def check_count(name: str, given: int, needed: int, things: str = "scores") -> None:
    """Refuses the argument `name` unless it has one entry for each of the `things`."""
    if given != needed:
        raise ValueError(
            f"`{name}` must have one entry for each of the {things}. "
            f"Received: {given} for {needed} {things}"
        )
