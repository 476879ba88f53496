"""A user's list of links, and any table of nodes, as a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from kerasgx.files.cells import plain
from kerasgx.files.sheet import Sheet
from kerasgx.graphs import Graph, links
from kerasgx.runs.folder import EDGES, NODES
from kerasgx.runs.inputs import graph_files, holdout, user_files
from kerasgx.runs.inputs.edge_files import ITEMS, USERS, EdgeRows, read_links
from kerasgx.runs.inputs.graph_files import EdgeColumns
from kerasgx.runs.inputs.reading import Files, Prepared
from kerasgx.tables.graph_columns import NodeFeatures
from kerasgx.tables.schema import TableSchema
from kerasgx.tasks.links import Linking
from kerasgx.wording import Phrase

_TEST_SHARE, _FEWEST_LINKS = 0.2, 10
_FILLED, _LONGER = 0.95, 1.25


@dataclass(frozen=True)
class LinkColumns:
    """How a job's files become a graph. It is kept in run.json."""

    ends: Sequence[str]
    prefixes: Sequence[str]
    """What tells a user from an item that has the same id."""
    of_nodes: NodeFeatures
    of_edges: EdgeColumns

    def node_ids(self, ids: pd.DataFrame) -> pd.DataFrame:
        """The graph's names for the ids in one or both of the columns of ends."""
        return pd.concat(
            [x + ids[name] for x, name in zip(self.prefixes, ids, strict=False)], axis=1
        )

    def graph(
        self, sheet: Sheet, ids: pd.DataFrame, cells: pd.DataFrame, nodes: pd.DataFrame | None
    ) -> tuple[Graph, EdgeRows]:
        """`nodes` are typed rows by id. Without them, the nodes are those that the links name."""
        names = self.node_ids(ids)
        known = pd.Index(pd.unique(names.to_numpy().T.ravel()) if nodes is None else nodes.index)
        pairs = np.stack([known.get_indexer(own) for _, own in names.items()], axis=1)
        for is_odd, why in (
            ((pairs < 0).any(axis=1), t"an id that no node has"),
            ((pairs[:, 0] == pairs[:, 1]) & (pairs[:, 0] >= 0), t"it links a node to itself"),
        ):
            sheet.note_unused(why, ids.index[is_odd])
        is_link = (pairs >= 0).all(axis=1) & (pairs[:, 0] != pairs[:, 1])
        if not is_link.any():
            raise ValueError(f"No row of {sheet.name} joins two of the nodes.")
        rows = EdgeRows(pairs[is_link], cells[is_link])
        features = self.of_nodes(known.to_frame() if nodes is None else nodes, None)
        arguments = self.of_edges(sheet, rows)
        arguments["feature_names"] = self.of_nodes.names
        return Graph(features, directed=False, node_ids=known.tolist(), **arguments), rows

    def get_config(self) -> dict[str, Any]:
        """Plain values for run.json."""
        return {
            "ends": self.ends,
            "prefixes": self.prefixes,
            "features": self.of_nodes.get_config(),
            "edge_columns": self.of_edges.get_config(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """The columns that `get_config` gave these values for."""
        of_edges = EdgeColumns.from_config(config["edge_columns"])
        features = NodeFeatures.from_config(config["features"])
        return cls(config["ends"], config["prefixes"], features, of_edges)


def saved_graph(folder: Path, settings: dict[str, Any], edges: Sheet | None = None) -> Graph:
    """The graph of a run's nodes, with these edges or else with those of its training."""
    columns, nodes = LinkColumns.from_config(settings), None
    if settings["id"] is not None:
        sheet = Sheet(folder / NODES, [settings["id"]], "utf-8", named=True)
        nodes = columns.of_nodes.schema.typed(sheet.read().set_index(sheet.wanted[0]), None)
    edges = edges or Sheet(folder / EDGES, columns.ends, "utf-8", named=True)
    return columns.graph(edges, *read_links(edges), nodes)[0]


@dataclass(frozen=True)
class LinkOptions:
    """What `kerasgx train link` is told besides what every training is."""

    nodes: Path | None = None
    node_id: str = "id"
    ends: Sequence[str] = ()
    two_kinds: bool | None = None
    ignore: Sequence[str] = ()


def prepare_links(files: Files, options: LinkOptions) -> Prepared:
    """A fifth of the links is the test, with every edge between their two nodes."""
    if files.test and files.time:
        raise ValueError("--time and --test both choose the test links. Give one of them.")
    sheet = Sheet(files.train, options.ends, files.encoding, worksheet=files.sheet)
    ids, cells = read_links(sheet)
    two_kinds, prefixes, remark = _kinds(ids, options)
    sheets, remarks, extra, nodes = [sheet], [remark], dict[str, str](), None
    of_nodes, unread = NodeFeatures(TableSchema([])), {plain(x) for x in options.ignore}
    named = set(map(plain, cells))
    if options.nodes:
        sheets.append(own := Sheet(options.nodes, [options.node_id], files.encoding))
        rows = graph_files.node_rows(own, own.read(), own.wanted[0]).set_index(
            own.wanted[0], drop=False
        )
        named |= set(map(plain, rows))
        used = [name for name in rows if name != own.wanted[0] and plain(name) not in unread]
        schema, nodes = user_files.find_schema(own, rows[used], files.types)
        of_nodes = NodeFeatures.of(schema, nodes)
        extra[NODES] = rows[[own.wanted[0], *(x.name for x in of_nodes.schema.columns)]].to_csv(
            index=False
        )
    for name in filter(None, [*options.ignore, *files.types, files.time]):
        if plain(name) not in named:
            raise ValueError(f"No file has a column {name!r}, besides those of ids.")
    read = cells[[x for x in cells if plain(x) not in unread | {plain(files.time or "")}]]
    columns = LinkColumns(
        list(ids), prefixes, of_nodes, EdgeColumns.of(sheet, read, None, files.types)
    )
    graph, edges = columns.graph(sheet, ids, cells, nodes)
    is_item = np.isin(np.arange(graph.num_nodes), edges.pairs[:, 1]) if two_kinds else None
    known = links.distinct_links(edges.pairs, graph, is_item)
    if len(known) < _FEWEST_LINKS:
        raise ValueError(f"{sheet.name} has {len(known)} links, and {_FEWEST_LINKS} are needed.")

    if files.test:
        sheets.append(own := Sheet(files.test, options.ends, files.encoding))
        test = _listed_links(own, columns, graph, is_item)
    elif files.time:
        [name] = [name for name in cells if plain(name) == plain(files.time)]
        times = holdout.read_times(sheet, edges.cells[name], files.types).reindex(edges.cells.index)
        keys = links.link_keys(edges.pairs, graph)
        # A link counts from its first row.
        firsts = times.groupby(keys).min().dropna()
        held, said = holdout.latest(firsts, t"links")
        test = edges.pairs[np.isin(keys, firsts.index[held])]
        remarks.append(said)
    else:
        test = known[links.drawn_by_name(known, graph, _TEST_SHARE, files.seed + 1)]
    names = np.array(graph.node_ids, object)
    table = pd.concat([ids.loc[edges.cells.index], edges.cells[columns.of_edges.columns]], axis=1)
    extra[EDGES] = table.to_csv(index=False)
    has_header = not all(name.isdecimal() for name in ids) or sheet.has_header
    summaries = [of_nodes.schema.summary(), columns.of_edges.summary()]
    return Prepared(
        Linking(),
        (links.without_links(graph, test),),
        names[test],
        columns.get_config()
        | {
            "id": sheets[1].wanted[0] if options.nodes else None,
            "header": has_header,
            "encoding": sheet.view.encoding,
        },
        sheets,
        remarks,
        {"items": None if is_item is None else names[is_item], "normalize": of_nodes.normalize},
        extra,
        split=(files.sheet, files.time, str(two_kinds)),
        summary="\n".join(filter(None, summaries)),
    )


def _listed_links(
    sheet: Sheet, columns: LinkColumns, graph: Graph, is_item: np.ndarray | None
) -> np.ndarray:
    names, known = columns.node_ids(read_links(sheet)[0]), pd.Index(graph.node_ids)
    pairs = np.stack([known.get_indexer(own) for _, own in names.items()], axis=1)
    is_known = (pairs >= 0).all(axis=1)
    if is_item is not None:
        is_known &= is_item[pairs].sum(axis=1) == 1
    sheet.note_unused(t"an id that training does not have", names.index[~is_known])
    if not is_known.any():
        raise ValueError(f"No row of {sheet.name} joins two of the nodes of training.")
    return pairs[is_known]


def _kinds(ids: pd.DataFrame, options: LinkOptions) -> tuple[bool, list[str], Phrase]:
    """Whether the columns hold users and items, a prefix for the ids of each, and a remark."""
    (first, firsts), (second, seconds) = ids.items()
    overlap = bool(firsts.isin(seconds).any())
    two_kinds = options.two_kinds
    if two_kinds is None:
        is_named = USERS.search(plain(first)) and ITEMS.search(plain(second))
        two_kinds = bool(not overlap or is_named or _count_apart(firsts, seconds))
    if not two_kinds:
        remark = (
            t"Columns {first!r} and {second!r} hold the ids of one kind of node. If they are users "
            t"and items, pass --two-kinds."
        )
        return False, ["", ""], remark
    if overlap and options.nodes:
        raise ValueError(
            f"{firsts[firsts.isin(seconds)].iloc[0]!r} is the id of a user and of an item, "
            "which --nodes cannot tell apart. Give them different ids, or pass --one-kind."
        )
    remark = t"Column {first!r} holds users, and {second!r} items. --one-kind overrules that."
    return True, ["user ", "item "] if overlap else ["", ""], remark


def _count_apart(*columns: pd.Series) -> bool:
    """Whether each column numbers things of its own from 0 or 1, one of them much further."""
    if not all(own.str.fullmatch(r"\d{1,15}").all() for own in columns):
        return False
    numbers = [own.drop_duplicates().astype(int) for own in columns]
    lengths = sorted(own.max() + 1 for own in numbers)
    are_filled = all(own.min() <= 1 and len(own) >= _FILLED * own.max() for own in numbers)
    return are_filled and lengths[1] >= _LONGER * lengths[0]
