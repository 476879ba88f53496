"""Sets of graphs in the TU format (Morris et al., 2020).

Spektral's `TUDataset` cannot be used: it looks names up on the web, and its reader fails on
current scikit-learn.
"""

from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from kerasgx.datasets.sources import Source
from kerasgx.files import PathLike
from kerasgx.graphs import Graph

MUTAG = Source("tu/MUTAG", "https://www.chrsmrrs.com/graphkerneldatasets/MUTAG.zip", folder="MUTAG")
MUTAGENICITY = Source(
    "tu/Mutagenicity",
    "https://github.com/flyingdoog/PGExplainer/raw/"
    "51edc7b3000e980635f68618af027ae24297f6e5/dataset/Mutagenicity.zip",
    "20c0134bad28fa23a1dd928c6cf5afa6b6f1db10758d8622cfac7245207a95ca",
)


def load_mutag(bonds: bool = False) -> list[Graph]:
    return _read(MUTAG.open(), "MUTAG", {1: "mutagen", -1: "non-mutagen"}, bonds)


def load_mutagenicity(bonds: bool = False) -> list[Graph]:
    return _read(MUTAGENICITY.open(), "Mutagenicity", {0: "mutagen", 1: "non-mutagen"}, bonds)


def mutagen_edges() -> list[np.ndarray]:
    """For each graph of Mutagenicity, the edges of its NO2 and NH2 groups (Luo et al., 2020).

    Returns:
        One `(E, 2)` array for each graph, in the order of `load("mutagenicity")`.

    Raises:
        OSError: If the download fails.

    Example:
        >>> len(gx.datasets.mutagen_edges())
        4337
    """
    return [
        graph.edges for graph in _read(MUTAGENICITY.open(), "Mutagenicity", {}, False, "edge_gt")
    ]


def read_tu(folder: PathLike) -> list[Graph]:
    """The graphs in a folder of `NAME_A.txt` and its companions.

    A node's features are its attributes and its one-hot label, or a constant if it has neither.
    An edge's are found in the same way.

    Args:
        folder: A classification data set in the TU format.

    Returns:
        The graphs, each with its `label`.

    Raises:
        FileNotFoundError: If the folder has no such files.

    Example:
        >>> from pathlib import Path
        >>> files = {"A": "1, 2", "graph_indicator": "1\\n1", "graph_labels": "0"}
        >>> _ = [Path(f"X_{name}.txt").write_text(text) for name, text in files.items()]
        >>> gx.datasets.read_tu(".")
        [<Graph of 2 nodes, 1 edges and 1 features>]
    """
    found = list(Path(folder).glob("*_A.txt"))
    if len(found) != 1:
        raise FileNotFoundError(f"{folder} must hold one file NAME_A.txt. Found: {len(found)}")
    return _read(Path(folder), found[0].name.removesuffix("_A.txt"), {}, True)


def _read(
    folder: Traversable,
    name: str,
    class_names: dict[int, str],
    with_edge_data: bool,
    only: str | None = None,
) -> list[Graph]:
    """Reads the graphs of a data set. `only` names a file that marks the edges to keep."""

    def table(part: str, dtype: type = int, rows: int | None = None) -> np.ndarray:
        file = folder / f"{name}_{part}.txt"
        try:
            lines = [line for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
            values = np.loadtxt(lines, delimiter=",", comments=None, ndmin=2)
        except ValueError as error:
            raise ValueError(f"{file.name}: {error}") from error
        if rows not in (None, len(values)):
            raise ValueError(f"{file.name} must have {rows} rows. Found: {len(values)}")
        if dtype is int and len(odd := values[values % 1 != 0]):
            raise ValueError(f"{file.name} must hold whole numbers. Found: {odd[0]}")
        return values.astype(dtype)

    def has(part: str) -> bool:
        return (folder / f"{name}_{part}.txt").is_file()

    owners, edges = table("graph_indicator")[:, 0] - 1, table("A") - 1
    if owners[0] != 0 or not np.isin(np.diff(owners), (0, 1)).all():
        raise ValueError(f"{name}_graph_indicator.txt must number the graphs from 1, in order.")
    in_range = edges.shape[1] == 2 and edges.min() >= 0 and edges.max() < len(owners)
    if not in_range or np.ptp(owners[edges], axis=1).any():
        raise ValueError(f"Each row of {name}_A.txt must name two nodes of one graph, from 1.")
    labels = table("graph_labels", rows=owners[-1] + 1)[:, 0].tolist()

    def features_of(kind: str, count: int) -> np.ndarray | None:
        numbers, kinds = f"{kind}_attributes", f"{kind}_labels"
        columns = [table(numbers, float, count)] if has(numbers) else []
        for codes in table(kinds, rows=count).T if has(kinds) else []:
            columns.append(codes[:, None] == np.unique(codes))
        return np.hstack(columns) if columns else None

    features = features_of("node", len(owners))
    features = np.ones((len(owners), 1)) if features is None else features
    of_edges = features_of("edge", len(edges)) if with_edge_data else None
    rows = np.argsort(edges[:, 0], kind="stable")
    if only is not None:
        rows = rows[table(only, rows=len(edges))[rows, 0] > 0]
    starts = np.searchsorted(owners, np.arange(len(labels) + 1))
    own_rows = np.split(rows, np.searchsorted(edges[rows, 0], starts[1:-1]))
    return [
        Graph(
            features[start:end],
            edges[own] - start,
            label=class_names.get(label, label),
            edge_features=None if of_edges is None else of_edges[own],
        )
        for start, end, own, label in zip(starts[:-1], starts[1:], own_rows, labels, strict=True)
    ]
