"""From a user's files to the examples for training and for the test."""

import json

import numpy as np
import pandas as pd
import pytest

from kerasgx.runs.inputs.preparing import prepare_table, prepare_texts
from kerasgx.runs.inputs.preparing_graphs import prepare_nodes
from kerasgx.runs.inputs.reading import Files

RNG = np.random.default_rng(0)
ORDERS = pd.DataFrame(
    {
        "customer": RNG.integers(40, size=200),
        "ordered": pd.Timestamp("2025") + pd.to_timedelta(RNG.integers(90, size=200), "D"),
        "amount": RNG.uniform(1, 99, 200).round(2),
        "label": RNG.choice(["late", "fine"], 200),
    }
)


def written(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return tmp_path / name


def test_unusable_rows_are_counted_by_line(tmp_path):
    good = "".join(
        f"text {i},{label}\n"
        for i, label in enumerate(["Positive", "positive ", "Positive", "1", "1.0"] * 4)
    )
    path = written(tmp_path, f'text,label\n"two\nlines",\n,1\na,b,1\n\n{good}text,label\n')
    data = prepare_texts(Files(path), "text")
    assert set(data.train[1]) == set(data.test[1]) == {"Positive", "1"}
    assert len(data.train[0]) + len(data.test[0]) == 20
    assert sorted(note.removeprefix("a.csv: 1 row not used: ") for note in data.notes()[1:]) == [
        "more than 2 cells; is a quote missing? (line 5)",
        "no label (line 2)",
        "no text (line 4)",
        "the header again (line 27)",
    ]


def test_identical_texts_never_land_on_both_sides(tmp_path):
    rows = [{"sentence": f"Text {i % 20}{' ' * (i % 3)}", "label": i % 2} for i in range(60)]
    path = written(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl")
    for test in (None, written(tmp_path, "sentence,label\ntext 3,1\nnew,0\n")):
        data = prepare_texts(Files(path, test=test), "sentence")
        train, held = (
            {text.lower().strip() for text in part[0]} for part in (data.train, data.test)
        )
        assert not train & held
        assert len(train) == (19 if test else 16)


@pytest.mark.parametrize("edges", ["from,to\n猫,NA\n007,7\nx,7\n", "猫 NA\n007 7.0\nx 7\n"])
def test_node_ids_are_any_strings(tmp_path, edges):
    nodes = written(tmp_path, "id,kind,label\n猫,a,p\nNA,b,p\n007,a,p\n7,,q\nlone,b,\n猫,a,q\n")
    data = prepare_nodes(Files(nodes), written(tmp_path, edges, "edges.txt"), "id", [], True)
    [graph] = data.train
    assert graph.node_ids == ("猫", "NA", "007", "7", "lone")
    assert graph.edges.tolist() == [[0, 1], [2, 3]]
    assert graph.labels.tolist() == ["p", "p", "p", "q", None]
    assert graph.features.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]]
    assert [note.split(": ")[-1][:21] for note in data.notes() if "not used" in note] == [
        "an id that an earlier",
        "an id that no node ha",
    ]


def test_a_table_loses_its_row_numbers_and_keeps_a_row_with_a_typo(tmp_path):
    sizes = ["1O", *RNG.integers(9, size=29)]
    table = pd.DataFrame(
        {"size": sizes, "name": [f"n{i}" for i in range(30)], "y": list("ab") * 15}
    )
    data = prepare_table(Files(written(tmp_path, table.to_csv()), ["y"]))
    assert data.options["schema"].left_out == {"1": "identifier", "name": "identifier"}
    both = pd.concat([data.train[0], data.test[0]])["size"]
    assert (len(both), both.index[both.isna()].tolist()) == (30, [2])
    assert data.notes()[1:] == [
        "a.csv: column 'size': 1 cell read as missing, being no number like the others, "
        "such as '1O' (line 2)"
    ]


@pytest.mark.parametrize(
    ("cells", "classes", "unlabelled"),
    [
        (["1,000", "1", "1.0"], {"1,000", "1"}, 0),
        (["01234", "1234"], {"01234", "1234"}, 0),
        (["yes", "no", "None", "NA", "?"], {"yes", "no", "None"}, 20),
    ],
)
def test_labels(tmp_path, cells, classes, unlabelled):
    table = pd.DataFrame({"label": cells * 10}).assign(x=lambda rows: RNG.random(len(rows)))
    data = prepare_table(Files(written(tmp_path, table.to_csv(index=False))))
    assert (data.task.name, set(data.task.names)) == ("classification", classes)
    assert len(data.sheets[0].noted_lines().get("not used: no label", [])) == unlabelled


def test_a_test_file_is_read_in_the_notation_of_training(tmp_path):
    rows = "".join(f"{i}.342,22;{i}.000,5\n" for i in range(1, 30))
    files = (
        written(tmp_path, "x;label\n" + rows),
        written(tmp_path, "x,label\n9.000,2.000\n", "b.csv"),
    )
    data = prepare_table(Files(files[0], test=files[1]))
    assert (data.test[0].x.tolist(), data.test[1]) == ([9000], [2000])


def customers(examples):
    return set(ORDERS.customer[examples[0].index - 2])


@pytest.mark.parametrize("count", [40, 3])
def test_a_group_stays_on_one_side(tmp_path, count):
    orders = ORDERS.assign(customer=ORDERS.customer % count)
    data = prepare_table(Files(written(tmp_path, orders.to_csv(index=False)), group="Customer"))
    train, test = (orders.customer[part[0].index - 2] for part in (data.train, data.test))
    assert set(train).isdisjoint(test)
    assert (len(train) + len(test), 20 < len(test) < 80) == (200, True)
    assert data.groups == train.astype(str).tolist()
    assert "customer" not in data.train[0]


def test_the_latest_rows_are_the_test(tmp_path):
    path = written(tmp_path, ORDERS.to_csv(index=False, date_format="%d/%m/%Y") + "1,,5,late\n")
    data = prepare_table(Files(path, time="ordered"))
    assert data.train[0].ordered.max() < data.test[0].ordered.min()
    assert (len(data.train[0]) + len(data.test[0]), abs(len(data.test[0]) - 40) < 4) == (200, True)
    assert "not used: it has no 'ordered'" in data.notes()[-1]
    both = prepare_table(Files(path, time="ordered", group="customer"))
    assert customers(both.train).isdisjoint(customers(both.test))
    with pytest.raises(ValueError, match="--time needs dates or numbers"):
        prepare_table(Files(path, ["amount"], time="label"))


EDGES = pd.DataFrame({"source": (np.arange(12) * 5 + 3) % 12, "target": (np.arange(12) + 7) % 12})


@pytest.mark.parametrize(
    "text",
    [
        EDGES.to_csv(),
        EDGES.to_csv(header=False),
        EDGES.set_axis(["u", "v"], axis=1).to_csv(),
        EDGES.set_axis([0, 1], axis=1).to_csv(),
        EDGES.assign(weight=1)[["weight", "target", "source"]].to_csv(index=False),
        EDGES.assign(start_date="2025-01-01")[["start_date", "source", "target"]].to_csv(
            index=False
        ),
        "Friends\n\n" + EDGES.set_axis(["From", "To"], axis=1).iloc[:, ::-1].to_csv(index=False),
    ],
    ids=range(7),
)
def test_the_ends_of_edges_are_found_by_name_and_an_index_is_passed_over(tmp_path, text):
    nodes = pd.DataFrame({"id": range(12), "label": list("ab") * 6})
    files = Files(written(tmp_path, nodes.to_csv(index=False)))
    data = prepare_nodes(files, written(tmp_path, text, "edges.csv"), "id", directed=True)
    assert sorted(data.train[0].edges.tolist()) == sorted(EDGES.to_numpy().tolist())
    assert not data.sheets[-1].notes()


def test_the_columns_of_nodes_are_read_as_a_tables_are(tmp_path):
    nodes = ORDERS.assign(amount=[f"${1000 * x:,.2f}" for x in ORDERS.amount], id=range(200))
    files = Files(written(tmp_path, nodes.to_csv(index=False)), types={"customer": "category"})
    data = prepare_nodes(files, written(tmp_path, EDGES.to_csv(), "edges.csv"), "id")
    assert data.options == {"normalize": "standard"}
    np.testing.assert_allclose(data.train[0].features[:, -1], 1000 * ORDERS.amount, 1e-6)
