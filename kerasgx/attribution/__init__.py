"""Why a model answered as it did, with a check of that answer."""

from kerasgx.attribution.explain_text import explain
from kerasgx.attribution.explanation import Explanation
from kerasgx.attribution.gradients import integrated_gradients
from kerasgx.attribution.path_integral import Attributions

__all__ = ["Attributions", "Explanation", "explain", "integrated_gradients"]
