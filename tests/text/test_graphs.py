import networkx as nx
import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from kerasgx.text import get_parser, to_graphs

VECTORS = dict(zip("abcde", np.random.default_rng(0).normal(size=(5, 4)), strict=True))
NLP = spacy.blank("en")
for word, vector in VECTORS.items():
    NLP.vocab.set_vector(word, vector.astype("float32"))
PARSER = get_parser(NLP)


def pairs(graph):
    return sorted(map(tuple, graph.edges.tolist()))


def test_a_repeated_word_is_two_nodes_of_a_tree():
    graph = to_graphs("猫が猫を見た", "ja")[0]
    exported = graph.to_networkx()
    assert [node for node, token in exported.nodes(data="token") if token == "猫"] == [0, 2]
    assert (exported[4][0]["relation"], exported[0][4]["relation"]) == ("nsubj", "~nsubj")
    assert nx.is_arborescence(nx.DiGraph([link[:2] for link in graph.links()]))
    assert (graph.adjacency() == nx.to_numpy_array(exported).T).all()


@given(length=st.integers(0, 8), count=st.integers(1, 10))
def test_static_links_come_from_the_preceding_tokens(length, count):
    graph = to_graphs("a " * length, PARSER, "static", count)[0]
    expected = [(j, i) for j in range(length) for i in range(length) if 0 < i - j <= count]
    assert pairs(graph) == expected
    assert not np.triu(graph.adjacency()).any()


@given(words=st.lists(st.sampled_from("abcdez"), max_size=9), count=st.integers(1, 4))
def test_similarity_links_come_from_the_nearest_tokens(words, count):
    unit = {i: VECTORS[w] / np.linalg.norm(VECTORS[w]) for i, w in enumerate(words) if w != "z"}
    expected = [
        (j, i)
        for i in unit
        for j in sorted(sorted(unit.keys() - {i}), key=lambda j: -unit[i] @ unit[j])[:count]
    ]
    assert pairs(to_graphs(" ".join(words), PARSER, "similarity", count)[0]) == sorted(expected)


@pytest.mark.parametrize(
    ("language", "rule", "message"),
    [
        (NLP, "dependency", "with a parser"),
        (spacy.blank("en"), "similarity", "with word vectors"),
        (NLP, "tree", "`graph` must be one of"),
        ("jp", "static", "`language` must be a code"),
    ],
)
def test_what_a_rule_lacks_is_named(language, rule, message):
    with pytest.raises(ValueError, match=message):
        to_graphs(["a b"], language, rule)
