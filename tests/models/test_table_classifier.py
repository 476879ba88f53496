import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import kerasgx as gx
from kerasgx.models import TableClassifier

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "年齢": RNG.normal(1.7e9, 10, 400),
        "colour": RNG.choice(["red", "NA", None], 400),
        "size": pd.Categorical(RNG.choice(["S", "M", "L"], 400), ["S", "M", "L"], ordered=True),
        "gaps": np.where(RNG.random(400) < 0.3, np.nan, RNG.random(400)),
        "flag": RNG.random(400) < 0.5,
        "constant": 1,
    }
)
LABELS = np.where((TABLE["年齢"] > 1.7e9) & (TABLE.colour != "red"), "yes", "no")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    model = TableClassifier.from_data(TABLE[:300], LABELS[:300])
    model.fit(TABLE[:300], LABELS[:300], epochs=60, verbose=0)
    return model


def test_it_learns_from_raw_columns_in_any_order(model):
    assert model.evaluate(TABLE[300:], LABELS[300:])[1] > 0.9
    shuffled = TABLE.iloc[:5, ::-1].assign(other="x").astype({"size": str, "gaps": object})
    assert_array_equal(model.predict(shuffled), model.predict(TABLE[:5]))
    assert model.predict(TABLE[:0]).shape == (0, 2)


def test_features_are_centred_on_the_training_rows(model):
    rows = TABLE[:300]
    colours = pd.get_dummies(rows.colour, dtype=float).where(rows.colour.notna())
    expected = pd.DataFrame(
        {
            "年齢": rows["年齢"] / rows["年齢"].std(ddof=0),
            "colour = NA": colours.NA,
            "colour = red": colours.red,
            "colour missing": rows.colour.isna(),
            "size ≥ M": rows["size"] >= "M",
            "size ≥ L": rows["size"] >= "L",
            "gaps": rows.gaps / rows.gaps.std(ddof=0),
            "gaps missing": rows.gaps.isna(),
            "flag = False": ~rows.flag,
            "flag = True": rows.flag,
            "constant": 0,
        }
    ).astype(float)
    assert model.feature_names == list(expected)
    assert_allclose(model.encode(rows), (expected - expected.mean()).fillna(0), atol=1e-5)


def test_a_new_value_counts_as_average_and_is_named(model):
    with pytest.warns(UserWarning, match=r"'size' has values .* \['XL'\]"):
        why = gx.explain(model, TABLE.iloc[0].to_dict() | {"size": "XL"})
    assert why.to_frame().set_index("column").weight["size"] == 0
    with pytest.warns(UserWarning, match=r"'年齢' has values .*missing"):
        assert np.isfinite(model.predict(TABLE[:1].assign(年齢=None))).all()


def test_explanations_are_by_column_against_the_average_row(model):
    explanations = gx.explain(model, TABLE, "yes")
    rule, rows = model.calibration.rule(), np.vstack([np.zeros((1, 11)), model.encode(TABLE)])
    start, *odds = np.diff(model.network.stack(rows) * rule["shares"] + rule["shift"])[:, 0]
    odds = np.array(odds)
    totals, met = np.array([(why.scores.sum(), why.converged) for why in explanations]).T
    assert_allclose(totals[met > 0], (odds - start)[met > 0], 0.011, 2e-4)
    # Large scores that nearly cancel can need more steps than the limit.
    assert (np.abs(odds - start)[met == 0] < 0.05).all()
    assert_allclose(totals, odds - start, 0.011, 2e-3)
    assert logit(explanations[0].probability) == pytest.approx(odds[0], abs=1e-3)
    sizes = np.abs([why.scores for why in explanations]).mean(axis=0)
    assert set(TABLE.columns[np.argsort(-sizes)[:2]]) == {"年齢", "colour"}
    assert "colour = red" in gx.overview(gx.explain(model, TABLE), 2).name.tolist()
    why = gx.explain(model, TABLE.iloc[0], "yes")
    widths = [bar.get_width() for bar in why.draw().axes[0].patches]
    assert_allclose(widths, sorted(explanations[0].scores, key=abs, reverse=True), atol=1e-5)


def test_its_drawing_is_labelled_by_itself(model):
    svg = gx.draw_dense(model).to_svg()
    assert all(f">{label}<" in svg for label in ("年齢", "size ≥ M", "yes"))
    assert list(gx.weight_paths(model, TABLE[:20]).gradients) == ["no", "yes"]


def test_l1_drives_weights_to_zero():
    def small_share(l1):
        keras.utils.set_random_seed(0)
        model = TableClassifier.from_data(TABLE, LABELS, units=8, l1=l1, learning_rate=0.02)
        model.fit(TABLE, LABELS, epochs=15, verbose=0)
        return np.mean(np.abs(model.network.stack.layers[0].kernel) < 0.02)

    assert small_share(0.01) > 0.6 > 0.2 > small_share(0)


def test_balanced_weights_give_each_class_the_same_total(model):
    weights = model.task.example_weights(np.array([0, 0, 0, 1]), "balanced")
    assert_allclose(weights, [2 / 3, 2 / 3, 2 / 3, 2])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="gaps"), r"lacks the columns \['gaps'\]"),
        (TABLE.assign(gaps="many"), "'gaps' must hold numbers.*many"),
        (TABLE.assign(gaps=np.inf), "'gaps' is infinite"),
        (TABLE.rename(columns={"flag": "gaps"}), r"twice: \['gaps'\]"),
    ],
)
def test_bad_tables_are_named(model, table, message):
    with pytest.raises(ValueError, match=message):
        model.predict(table)


def test_ids_and_the_labels_themselves_are_refused():
    table = pd.DataFrame({"id": [f"r{i}" for i in range(1200)], "y": [0, 1] * 600})
    with pytest.raises(ValueError, match="'id' has 1,200 different values"):
        TableClassifier.from_data(table[["id"]], table.y)
    with pytest.raises(ValueError, match="still holds the labels"):
        TableClassifier.from_data(table[["y"]], table.y)


def test_car(real_data):
    data = gx.datasets.load("car")
    assert data.labels.value_counts().tolist() == [1210, 384, 69, 65]
    assert data.table.persons.cat.categories.tolist() == ["2", "4", "more"]
    assert data.test[1].value_counts().tolist() == [242, 77, 14, 13]
