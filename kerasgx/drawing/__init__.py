"""Plain data in; HTML, SVG or a figure out."""

from kerasgx.drawing.curves import learning_curves
from kerasgx.drawing.highlights import highlight
from kerasgx.drawing.picture import Picture
from kerasgx.drawing.style import Caption
from kerasgx.drawing.tokens import token_graph

__all__ = ["Caption", "Picture", "highlight", "learning_curves", "token_graph"]
