import os
import pickle
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import spektral
from numpy.testing import assert_array_equal

import kerasgx as gx
from kerasgx.datasets import planetoid, tu
from kerasgx.datasets.for_spektral import Citation


@pytest.fixture
def data_folder(real_data):
    return Path(os.environ["KERASGX_DATA"]).resolve()


@pytest.mark.parametrize(
    ("name", "nodes", "links", "features", "classes", "unlabelled"),
    [
        ("cora", 2708, 5278, 1433, 7, 0),
        ("citeseer", 3327, 4552, 3703, 6, 15),
        ("pubmed", 19717, 44324, 500, 3, 0),
    ],
)
def test_citation_graphs(real_data, name, nodes, links, features, classes, unlabelled):
    graph = gx.datasets.load(name)
    assert scipy.sparse.issparse(graph.features)
    assert (graph.features.shape, len(graph.edges)) == ((nodes, features), 2 * links)
    assert Counter(graph.labels[graph.train_mask]) == dict.fromkeys(range(classes), 20)
    assert (graph.validation_mask.sum(), graph.test_mask.sum()) == (500, 1000)
    assert (~graph.labelled).sum() == unlabelled


def test_cora_agrees_with_the_raw_files(data_folder):
    """Each paper's words, degree and class, which a wrong row order would mix up."""
    rows = [line.split() for line in (data_folder / "linqs/cora/cora.content").open()]
    links = {frozenset(line.split()) for line in (data_folder / "linqs/cora/cora.cites").open()}
    degrees, sizes = Counter(p for link in links for p in link), Counter(row[-1] for row in rows)
    expected = Counter((row[1:-1].count("1"), degrees[row[0]], sizes[row[-1]]) for row in rows)
    graph = gx.datasets.load("cora")
    sizes = Counter(graph.labels)
    found = graph.features.sum(axis=1), graph.to_scipy().sum(axis=1), map(sizes.get, graph.labels)
    assert Counter(zip(*found, strict=True)) == expected


def test_random_splits_are_seeded(real_data):
    first, again, other = (gx.datasets.load("citeseer", split="random", seed=s) for s in (1, 1, 2))
    assert Counter(first.labels[first.validation_mask]) == dict.fromkeys(range(6), 30)
    assert_array_equal(first.train_mask + first.validation_mask + first.test_mask, first.labelled)
    assert_array_equal(first.train_mask, again.train_mask)
    assert not np.array_equal(first.train_mask, other.train_mask)


def test_a_pickle_that_names_anything_else_is_refused(tmp_path, monkeypatch):
    (tmp_path / "planetoid").mkdir()
    for suffix in Citation.suffixes:
        (tmp_path / f"planetoid/ind.cora.{suffix}").write_bytes(
            b"cos\nmkdir\n(V" + os.fsencode(tmp_path / "ran") + b"\ntR."
        )
    monkeypatch.setenv("KERASGX_DATA", str(tmp_path))
    with pytest.raises(pickle.UnpicklingError, match=r"ind\.cora\.x.*os\.mkdir"):
        gx.datasets.load("cora")
    assert not (tmp_path / "ran").exists()


def test_downloads_are_verified(data_folder, server, monkeypatch):
    folder, url = server
    monkeypatch.setattr(planetoid, "_URL", f"{url}/")
    for file in (data_folder / "planetoid").glob("ind.cora.*"):
        shutil.copyfile(file, folder / file.name)
    shutil.copyfile(folder / "ind.cora.y", folder / "ind.citeseer.x")
    dataset = Citation("cora")
    assert isinstance(dataset, spektral.datasets.Citation)
    assert (dataset.n_nodes, dataset.n_node_features, dataset.n_labels) == (2708, 1433, 7)
    with pytest.raises(ValueError, match="SHA256"):
        gx.datasets.load("citeseer")


@pytest.mark.parametrize(
    ("name", "mutagens", "others", "nodes", "edges"),
    [("MUTAG", 125, 63, 3371, 7442), ("mutagenicity", 2401, 1936, 131488, 266894)],
)
def test_molecules(real_data, name, mutagens, others, nodes, edges):
    graphs = gx.datasets.load(name)
    assert Counter(graph.label for graph in graphs) == {"mutagen": mutagens, "non-mutagen": others}
    assert np.sum([(g.num_nodes, len(g.edges)) for g in graphs], axis=0).tolist() == [nodes, edges]


@pytest.fixture
def tu_folder(tmp_path):
    files = {
        "A": "4.0, 3e0\r\n1, 2\r\n\r\n",
        "graph_indicator": "\ufeff1\n1\n2\n2\n2\n3",
        "graph_labels": "1\n-1\n1\n",
        "node_labels": "7\n9\n7\n7\n7\n9\n",
    }
    (folder := tmp_path / "MUTAG").mkdir()
    for part, text in files.items():
        (folder / f"MUTAG_{part}.txt").write_bytes(text.encode())
    return folder


def test_a_tu_folder_with_isolated_nodes(tu_folder):
    graphs = gx.datasets.read_tu(tu_folder)
    found = [(graph.num_nodes, graph.edges.tolist(), graph.label) for graph in graphs]
    assert found == [(2, [[0, 1]], 1), (3, [[1, 0]], -1), (1, [], 1)]
    assert graphs[0].features.tolist() == [[1, 0], [0, 1]]


def test_a_tu_archive_is_read_in_place(tu_folder, server, monkeypatch):
    shutil.make_archive(server[0] / "MUTAG", "zip", tu_folder.parent, "MUTAG")
    monkeypatch.setattr(tu, "MUTAG", replace(tu.MUTAG, url=f"{server[1]}/MUTAG.zip"))
    assert [graph.label for graph in gx.datasets.load("mutag")] == [
        "mutagen",
        "non-mutagen",
        "mutagen",
    ]


@pytest.mark.parametrize(
    ("part", "text", "message"),
    [
        ("A", "1, 3", "two nodes of one graph"),
        ("A", "0, 1", "two nodes of one graph"),
        ("A", "1, 2\n#N/A, 1", "MUTAG_A.txt.*#N/A"),
        ("graph_labels", "1\n0.5\n1", "whole numbers"),
        ("A", "1; 2", "MUTAG_A.txt"),
        ("graph_labels", "1", "must have 3 rows"),
        ("graph_indicator", "1\n2\n1", "in order"),
    ],
)
def test_a_broken_tu_folder_is_named(tu_folder, part, text, message):
    (tu_folder / f"MUTAG_{part}.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        gx.datasets.read_tu(tu_folder)


def test_marked_mutagen_edges(real_data):
    graphs, marks = gx.datasets.load("mutagenicity"), gx.datasets.mutagen_edges()
    assert sum(map(len, marks)) == 7352
    marked = [(graph, edges) for graph, edges in zip(graphs, marks, strict=True) if len(edges)]
    assert sum(graph.label == "mutagen" for graph, _ in marked) == 1015
    assert all(graph.adjacency()[*edges.T].all() for graph, edges in marked)
