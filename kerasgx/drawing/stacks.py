"""Several charts as one."""

import io
from collections.abc import Sequence

from matplotlib.image import imread

from kerasgx.drawing.chart import Chart


def stacked(charts: Sequence[Chart]) -> Chart:
    """Puts charts one below the other, as bitmaps, because figures do not nest."""
    width, top = max(x.get_figwidth() for x in charts), sum(x.get_figheight() for x in charts)
    whole, height = Chart(figsize=(width, top)), top
    for chart in charts:
        top -= chart.get_figheight()
        box = (0, top / height, chart.get_figwidth() / width, chart.get_figheight() / height)
        axes = whole.add_axes(box)
        axes.imshow(imread(io.BytesIO(chart._repr_png_())), aspect="auto")
        axes.set_axis_off()
    return whole
