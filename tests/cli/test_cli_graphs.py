"""Edge data, molecules and links, from a file to answers."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kerasgx.runs.inputs.link_files import LinkOptions, prepare_links
from kerasgx.runs.inputs.preparing_graphs import prepare_molecules, prepare_nodes
from kerasgx.runs.inputs.reading import Files

RNG = np.random.default_rng(0)
RINGS = ["c1ccccc1", "C1CCCC1", "c1ccncc1", "C1CC1", "c1ccoc1", "C1CCNCC1", "C1CCC1", "c1ccsc1"]
SMILES = [f"{end}{'C' * length}{ring}" for ring in RINGS for length in (1, 2, 3) for end in "OC"]
PAIRS = pd.DataFrame([(u, i) for u in range(1, 13) for i in range(1, 25) if (u + i) % 3 == 0])


def table(printed):
    return pd.read_csv(io.StringIO(printed.out), dtype=str, keep_default_na=False)


def written(text, name="file.csv"):
    Path(name).write_text(text, "utf-8")
    return Path(name)


def test_a_spreadsheet_of_smiles_becomes_a_report_and_answers(command):
    rows = pd.DataFrame({"構造": ["C1CC", *SMILES], "size": [0, *(len(x) + 0.5 for x in SMILES)]})
    rows.to_excel("assay.xlsx", index=False)
    printed = command("train molecule assay.xlsx --smiles 構造 --label size --epochs 2 --out run")
    assert "a SMILES that RDKit cannot read (line 2)" in printed.err
    assert "trees on fingerprints and descriptors" in printed.out
    written("s\nOCc1ccccc1\nnothing\nc1ccccc1CO\n")
    first, odd, same = table(command("predict run file.csv --smiles s")).prediction
    assert (odd, same) == ("", first)
    command("explain run file.csv --smiles s --limit 1 --out why.json")
    assert json.loads(Path("why.json").read_bytes())["scores"][0]["bond = single"] == 1


def test_no_scaffold_and_no_other_spelling_of_a_test_molecule_is_trained_on(command):
    rows = "".join(f"{x},{i % 2}\n" for i, x in enumerate(SMILES))
    data = prepare_molecules(Files(written(f"smiles,label\n{rows}")), "smiles", True)
    train, test = ({g.smiles.lstrip("OC") for g in side[0]} for side in (data.train, data.test))
    assert test
    assert train.isdisjoint(test)
    files = Files(Path("file.csv"), test=written("smiles,label\nc1ccccc1CO,1\n", "test.csv"))
    assert len(prepare_molecules(files, "smiles").train[0]) == len(SMILES) - 1
    assert (
        "must hold SMILES" in command("train molecule file.csv --smiles 2 --label 1 --out r", 1).err
    )


def test_the_columns_of_edges_are_read_as_a_tables_and_remembered(command):
    written(
        "id,age,label\n" + "".join(f"n{i},{i % 7},{'ab'[i % 2]}\n" for i in range(20)), "nodes.csv"
    )
    rows = [f'{i},n{i // 2},n{i // 2 + 1},"¥{3**i:,}",{"xy"[i % 2]},{i % 3},a\n' for i in range(24)]
    written(",from,to,amount,kind,weight,label\n" + "".join(rows), "edges.csv")
    [graph] = prepare_nodes(Files(Path("nodes.csv")), Path("edges.csv"), "id", [], True).train
    assert graph.edge_feature_names == ("amount", "kind = x", "kind = y")
    np.testing.assert_allclose(graph.edge_features[:, 0], 3.0 ** np.arange(24), 1e-6)
    assert graph.edge_weights.tolist() == [0, 1, 2] * 8

    command("train node nodes.csv --edges edges.csv --ignore kind --epochs 2 --out run")
    remembered = table(command("predict run nodes.csv"))
    assert remembered.equals(table(command("predict run nodes.csv --edges edges.csv")))
    written("n1,n2\n", "bare.csv")
    assert (
        "lacks the columns ['amount', 'weight']"
        in command("predict run nodes.csv --edges bare.csv", 1).err
    )
    assert (
        "no column 'knid'"
        in command("train node nodes.csv --edges edges.csv --ignore knid --out r", 1).err
    )


@pytest.mark.parametrize(
    ("text", "two_kinds"),
    [
        (PAIRS.to_csv(header=False, index=False, sep="\t"), True),
        (PAIRS.to_csv(header=["顧客ID", "商品ID"]), True),
        ("Purchases\n\n" + PAIRS[[1, 0]].to_csv(header=["movieId", "userId"], index=False), True),
        (PAIRS.add([0, 12]).map("n{}".format).to_csv(header=["who", "what"], index=False), True),
        (PAIRS.mul(7).to_csv(header=["follower", "followed"], index=False), False),
    ],
    ids=["bare", "indexed", "titled", "named", "one kind"],
)
def test_links_are_read_as_users_save_them(command, text, two_kinds):
    data = prepare_links(Files(written(text)), LinkOptions())
    [graph], items = data.train, data.options["items"]
    assert (graph.num_nodes, items is not None) == (36 if two_kinds else 24, two_kinds)
    assert not graph.has_edge_data
    if two_kinds:
        assert (len(items), len(data.test), len(graph.edges)) == (24, 19, 2 * 77)


def test_links_are_learned_scored_listed_and_explained(command):
    PAIRS.assign(day=np.arange(96) % 10).to_csv(
        "plays.csv", header=["user", "song", "day"], index=False
    )
    printed = command("train link plays.csv --time day --epochs 30 --out run")
    assert "recall at 20" in printed.out
    assert "whose 'day' is 8 or later" in printed.err
    written("user,song\n1,5\n1,6\n77,5\n")
    likely, unlikely, unknown = table(command("predict run file.csv")).probability
    assert (float(likely) > float(unlikely), unknown) == (True, "")
    written("user\n1\n")
    top = table(command("predict run file.csv --top 3"))
    assert top["rank"].tolist() == ["1", "2", "3"]
    assert all(int(song) % 3 != 2 for song in top.candidate)
    written("user,song\n1,6\n")
    assert json.loads(command("explain run file.csv --json").out)["pair"] == ["user 1", "item 6"]
