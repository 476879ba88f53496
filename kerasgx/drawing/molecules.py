"""A molecule as a chemist draws it, with its atoms and bonds coloured by their scores."""

import io
from typing import Any

import numpy as np

from kerasgx.drawing import fonts, style
from kerasgx.drawing.rendered import Rendered, printable

_BOND, _MARGIN, _LEAST_WIDTH, _WIDEST = 34, 50, 480, 1200
_LINE = 17
_BITMAP_SCALE = 3


def molecule(
    smiles: str,
    atom_scores: np.ndarray,
    bonds: np.ndarray,
    bond_scores: np.ndarray,
    legend: style.Legend,
) -> Structure:
    """Draws a molecule. `bonds` has a row of two atoms for each bond, in one direction only."""
    from kerasgx.graphs.molecules import read_molecule

    return Structure(read_molecule(smiles), atom_scores, bonds, bond_scores, legend)


class Structure(Rendered):
    """A drawing of a molecule, which shows inline in Jupyter."""

    formats = ("svg", "png", "pdf")

    def __init__(
        self,
        molecule: Any,
        atom_scores: np.ndarray,
        bonds: np.ndarray,
        bond_scores: np.ndarray,
        legend: style.Legend,
    ) -> None:
        from rdkit.Chem import rdDepictor

        rdDepictor.Compute2DCoords(molecule)
        self._molecule, self._legend = molecule, legend
        numbers = [molecule.GetBondBetweenAtoms(*pair).GetIdx() for pair in bonds.tolist()]
        self._atoms = dict(enumerate(self._colors(atom_scores)))
        self._bonds = dict(zip(numbers, self._colors(bond_scores), strict=True))
        # RDKit's bonds are 1.5 long.
        extent = np.ptp(molecule.GetConformer().GetPositions()[:, :2], axis=0) * _BOND / 1.5
        extent *= min(1, _WIDEST / max(extent.max(), 1))
        self._size = int(max(extent[0] + 2 * _MARGIN, _LEAST_WIDTH)), int(extent[1] + 2 * _MARGIN)

    def _colors(self, scores: np.ndarray) -> list[tuple[float, ...]]:
        signed = self._legend.caption.signed
        pairs = zip(scores, style.strengths(scores), strict=True)
        codes = [style.on_white(style.color(score, 0.85 * size, signed)) for score, size in pairs]
        return [tuple(byte / 255 for byte in bytes.fromhex(code[1:])) for code in codes]

    def _drawn(self, as_bitmap: bool) -> Any:
        from rdkit.Chem.Draw import rdMolDraw2D

        scale = _BITMAP_SCALE if as_bitmap else 1
        kind: Any = rdMolDraw2D.MolDraw2DCairo if as_bitmap else rdMolDraw2D.MolDraw2DSVG
        canvas = kind(*(scale * side for side in self._size))
        options = canvas.drawOptions()
        # The elements' usual colours are red and blue too.
        options.useBWAtomPalette()
        options.fixedBondLength, options.bondLineWidth = scale * _BOND / 1.5, 1.5 * scale
        options.maxFontSize, options.highlightRadius = 16 * scale, 0.42
        rdMolDraw2D.PrepareAndDrawMolecule(
            canvas,
            self._molecule,
            "",
            list(self._atoms),
            list(self._bonds),
            self._atoms,
            self._bonds,
        )
        canvas.FinishDrawing()
        return canvas.GetDrawingText()

    def _rows(self) -> list[tuple[int, list[tuple[str, str]]]]:
        """Each line of text: its size, and its parts with their colours."""
        caption = self._legend.caption
        key = [part for color, text in caption.key for part in ((color, " ■"), ("black", text))]
        rows = [(16, [("black", caption.title)]), (12, key)]
        rows += [(11, [("#555555", note)]) for note in self._legend.notes]
        rows += [] if caption.converged else [(12, [("#b2182b", caption.warning)])]
        return rows + [
            (12, [(style.color(score)[:7], " ■"), ("black", f"{caption.score(score)}  {text}")])
            for text, score in self._legend.reasons
        ]

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _render(self, file_format: str) -> bytes:
        texts = []
        for row, (size, parts) in enumerate(self._rows(), 1):
            left = 10.0
            for color, text in parts:
                texts.append((left, row * _LINE + 4, size, color, printable(text.strip())))
                left += size * (fonts.width(text.strip()) + 0.6)
        top = texts[-1][1] + 6
        right = max(x + size * fonts.width(text) + 10 for x, _, size, _, text in texts)
        width, height = max(self._size[0], round(right)), self._size[1] + top
        if file_format == "svg":
            inner = self._drawn(as_bitmap=False)
            structure = inner[inner.index("<svg") :]
            values = {"texts": texts, "top": top, "width": width, "height": height}
            template = style.templates.get_template("molecule.svg")
            return template.render(values, structure=structure, font=fonts.FAMILY).encode()

        from matplotlib.image import imread

        from kerasgx.drawing.chart import Chart

        chart = Chart(figsize=(width / 72, height / 72))
        axes = chart.add_axes((0, 0, self._size[0] / width, self._size[1] / height))
        axes.imshow(imread(io.BytesIO(self._drawn(as_bitmap=True))))
        axes.set_axis_off()
        for x, y, size, color, text in texts:
            chart.text(x / width, 1 - y / height, text, color=color, size=size)
        return chart.literal().to_bytes(file_format)
