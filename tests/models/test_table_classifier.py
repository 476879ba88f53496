import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit, ndtr, softmax

import kerasgx as gx
from kerasgx.encoders.column_embeddings import find_knots
from kerasgx.models import TableClassifier
from kerasgx.training.labelled import split_for_training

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


@pytest.fixture(scope="module", params=["ensemble", "mlp"])
def model(request):
    keras.utils.set_random_seed(0)
    model = TableClassifier.from_data(TABLE[:300], LABELS[:300], architecture=request.param)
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
    with pytest.warns(UserWarning, match=r"'size' has cells .* \['XL'\]"):
        why = gx.explain(model, TABLE.iloc[0].to_dict() | {"size": "XL"})
    assert why.to_frame().set_index("column").weight["size"] == 0
    with pytest.warns(UserWarning, match=r"'年齢' has cells left empty"):
        assert np.isfinite(model.predict(TABLE[:1].assign(年齢=None))).all()


def test_explanations_are_by_column_against_the_average_row(model):
    explanations = gx.explain(model, TABLE, "yes")
    network, inputs, _ = model.network_at(TABLE)
    assert_allclose(inputs[:300].mean(axis=0), 0, atol=1e-4)
    rule, rows = model.calibration.rule(), np.vstack([0 * inputs[:1], inputs])
    start, *odds = np.diff(network(rows) * rule["shares"] + rule["shift"])[:, 0]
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
    assert ("One of 8 members" in svg) == (model.get_config()["settings"]["architecture"] != "mlp")
    gradients = gx.weight_paths(model, TABLE[:50]).gradients
    towards_yes = gradients["yes"] - gradients["no"]
    assert towards_yes["年齢"] > 1 > -1 > towards_yes["colour = red"]


def test_the_ensemble_is_its_formula():
    table = TABLE[["gaps", "colour"]].dropna()
    model = TableClassifier.from_data(table, LABELS[table.index], pieces=5, members=3)
    encoder, network = model.encoder, model.network
    encoder.ramps.assign(RNG.normal(size=encoder.ramps.shape))
    x, knots = table.gaps.to_numpy()[:, None], encoder.knots.numpy()[0]
    assert_allclose(knots, np.quantile(x, np.linspace(0, 1, 6)), atol=0.02)
    ramps = np.clip((x - knots[:-1]) / np.diff(knots), 0, 1)
    numbers = ramps @ encoder.ramps.numpy()[0] + x / x.std() * encoder.lines.numpy()
    colours = (encoder.vectors.numpy() * encoder.trust.numpy())[
        1 + (table.colour == "red").to_numpy()
    ]
    vectors = np.hstack([numbers, colours])
    states = (vectors - vectors.mean(axis=0))[:, None] * network.scales.numpy()
    for layer in network.hidden:
        states = states @ layer.kernel.numpy() + layer.bias.numpy()
        states = states * ndtr(states)
    logits = np.einsum("bmu,muo->bo", states, network.heads.numpy()) / 3 + network.bias.numpy()
    assert_allclose(model.predict(table), softmax(logits, axis=1), atol=1e-5)


def test_the_drawn_member_is_exact_where_the_curves_are_straight():
    model = TableClassifier.from_data(TABLE, LABELS, members=1)
    network, inputs, _ = model.network_at(TABLE)
    assert_allclose(model.dense_stack()[0](model.encode(TABLE)), network(inputs), atol=1e-4)


def test_a_column_that_is_mostly_zeros_keeps_pieces_for_its_amounts():
    assert len(find_knots(np.append(np.zeros(9500), np.arange(1, 501)), 20)) > 15


@pytest.mark.filterwarnings("ignore:Column")
def test_dates_an_outlier_and_thousands_of_categories_are_learned_from():
    rng, count = np.random.default_rng(0), 12_000
    days = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(730, size=count), "D")
    shops, amounts = rng.integers(1500, size=count), rng.integers(1, 100, count)
    truth = {
        "late": days > "2025",
        "weekend": days.day_of_week > 4,
        "odd": shops % 2,
        "big": amounts > 50,
    }
    table = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "shop_id": shops, "amount": amounts})
    table.loc[0, "amount"] = 999_999
    flags = pd.DataFrame(truth).astype(int)
    keras.utils.set_random_seed(0)
    model = TableClassifier.from_data(table[:-1000], flags[:-1000])
    model.fit(table[:-1000], flags[:-1000], epochs=8, verbose=0)
    assert (((model.predict(table[-1000:]) > 0.5) == flags[-1000:]).mean() > 0.97).all()
    why = gx.explain(model, {"day": "2025年6月1日", "shop_id": "8", "amount": "$7"}, "late")
    assert (why.names[why.scores.argmax()], why.converged) == ("day = 2025-06-01", True)
    assert why.to_frame().value.tolist() == ["2025-06-01", "8", 7]


def test_a_group_is_validated_on_or_trained_on(model):
    groups = np.arange(400) // 10
    split = split_for_training(model, (TABLE, LABELS, None), groups=groups)
    assert len(split.validation) in (30, 40, 50)
    assert set(groups[split.training.rows]).isdisjoint(groups[split.validation.rows])
    for fold in split.folds(model.task):
        assert set(groups[split.training.rows[fold]]).isdisjoint(groups[split.training.rows[~fold]])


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


@pytest.mark.filterwarnings("ignore:Left out")
def test_ids_and_the_labels_themselves_are_refused():
    table = pd.DataFrame({"id": [f"r{i}" for i in range(1200)], "y": [0, 1] * 600})
    with pytest.raises(ValueError, match="'id' is taken for identifier"):
        TableClassifier.from_data(table[["id"]], table.y)
    with pytest.raises(ValueError, match="still holds the labels"):
        TableClassifier.from_data(table[["y"]], table.y)


def test_car(real_data):
    data = gx.datasets.load("car")
    assert data.labels.value_counts().tolist() == [1210, 384, 69, 65]
    assert data.table.persons.cat.categories.tolist() == ["2", "4", "more"]
    assert data.test[1].value_counts().tolist() == [242, 77, 14, 13]


def test_options_are_taken_from_numpy_and_none_is_passed_over():
    table, labels = pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5]}), [0, 0, 1, 1]
    model = gx.models.TableClassifier.from_data(table, labels, units=np.int64(4), members=2)
    assert model.network.members == 2
    with pytest.raises(ValueError, match="for the ensemble"):
        gx.models.TableClassifier.from_data(table, labels, architecture="mlp", members=2)
