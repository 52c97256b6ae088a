import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from phenocli.errors import InputError
from phenocli.forecasting.baselines import Forest, Linear, Null
from phenocli.forecasting.data import DRIVERS, PRECIP, TMEAN, Dataset, Target, Windows
from phenocli.forecasting.methods import FitSettings
from phenocli.forecasting.tree_growing import TreeGrower
from phenocli.models.trees import Trees
from phenocli.seasons.calendar import DAYS

FORESTS = ["rf-daily", "rf-monthly", "gbm-daily", "gbm-monthly"]
MODELS = {"null": Null, "linear": Linear} | dict.fromkeys(FORESTS, Forest)
MARCH_TO_MAY = slice(161, 253)
SPRING_MONTH_LENGTHS = [10, 31, 30, 31, 31, 28, 31, 30, 31, 30, 31, 31, 20]  # from 21 September


def observations(count, seed=0):
    """Dates of the first of two targets, from weather with temperature and precipitation."""
    generator = np.random.default_rng(seed)
    weather = np.full((count, len(DRIVERS), DAYS), np.nan)
    weather[:, TMEAN] = generator.normal(8, 3, (count, DAYS)) + generator.normal(0, 2, (count, 1))
    weather[:, PRECIP] = generator.exponential(3, (count, DAYS))
    days = 150 - 4 * weather[:, TMEAN, MARCH_TO_MAY].mean(axis=1) + generator.normal(0, 2, count)
    rows, zeros = np.arange(count), np.zeros(count)
    windows = Windows("spring", weather, np.full(count, "a"), 1900 + rows, zeros, zeros, zeros)
    targets = [Target("oak", "leaf"), Target("ash", "leaf")]
    return Dataset(windows, targets, 2, rows, np.zeros(count, np.intp), days)


def fit(method, train, **settings):
    return MODELS[method].fit(method, train, None, FitSettings(**settings))


def monthly_means(windows):
    months = np.split(windows.weather[:, [TMEAN, PRECIP]], np.cumsum(SPRING_MONTH_LENGTHS)[:-1], 2)
    return np.hstack([month.mean(axis=2) for month in months])


def test_linear_is_least_squares_on_march_to_may():
    train, later = observations(20), observations(5, seed=1).windows
    warmth = [w.weather[:, [TMEAN], MARCH_TO_MAY].mean(axis=2) for w in (train.windows, later)]
    expected = LinearRegression().fit(warmth[0], train.day).predict(warmth[1])
    assert fit("linear", train).predict(later)[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "count"), [("null", 9), ("linear", 2), *((method, 1) for method in MODELS)]
)
def test_the_mean_is_predicted_when_nothing_else_is_known(method, count):
    train = observations(count)
    predicted = fit(method, train).predict(observations(3, seed=1).windows)
    assert predicted[:, 0] == pytest.approx([train.day.mean()] * 3)
    assert np.isnan(predicted[:, 1]).all()


@given(st.integers(0, 9999), st.integers(2, 60), st.sampled_from([1, 2, 4, None]))
def test_a_tree_fits_as_scikit_learn_does(seed, count, depth):
    generator = np.random.default_rng(seed)
    features = generator.integers(0, 4, (count, 3)).astype(np.float32)  # ties and repeated rows
    features = np.hstack([features, 2 * features[:, :1], np.ones((count, 1), np.float32)])
    values, weights = generator.normal(size=count), generator.integers(0, 3, count).astype(float)
    weights[0] = 1
    tree, fitted = TreeGrower(features, generator).grow(values, weights, max_depth=depth)
    expected = DecisionTreeRegressor(max_depth=depth).fit(features, values, weights)
    used = weights > 0
    assert fitted[used] == pytest.approx(expected.predict(features[used]))
    assert Trees.join([tree], 5).predict(features[used]) == pytest.approx(fitted[used], abs=1e-6)


def test_a_value_halfway_between_two_goes_where_scikit_learn_sends_it():
    generator = np.random.default_rng(0)
    features, values = np.arange(9, dtype=np.float32)[:, None], generator.normal(size=9)
    tree, _ = TreeGrower(features, generator).grow(values, np.ones(9))
    between = np.arange(-1, 10, 0.25, dtype=np.float32)[:, None]
    expected = DecisionTreeRegressor().fit(features, values).predict(between)
    assert Trees.join([tree], 1).predict(between) == pytest.approx(expected)


def test_equally_good_features_are_drawn_by_lot():
    grower = TreeGrower(np.float32([[0, 0, 5], [1, 7, 4]]), np.random.default_rng(0))
    drawn = [grower.grow(np.array([0.0, 1]), np.ones(2))[0].feature[0] for _ in range(600)]
    assert np.bincount(drawn) == pytest.approx([200] * 3, abs=40)


def test_boosting_equals_scikit_learn():
    # On the training rows, where the lots drawn between equally good features do not show.
    train = observations(120)
    features = monthly_means(train.windows)
    expected = GradientBoostingRegressor(random_state=0).fit(features, train.day).predict(features)
    predicted = fit("gbm-monthly", train).predict(train.windows)[:, 0]
    assert predicted == pytest.approx(expected, abs=1e-3)


def test_a_forest_is_as_near_to_scikit_learns_as_another_seed_is():
    train, later = observations(80), observations(200, seed=1).windows
    first, second = (
        RandomForestRegressor(random_state=seed)
        .fit(monthly_means(train.windows), train.day)
        .predict(monthly_means(later))
        for seed in (0, 1)
    )
    ours = fit("rf-monthly", train).predict(later)[:, 0]
    assert np.abs(ours - first).mean() < 1.5 * np.abs(second - first).mean()


def test_the_seed_and_not_the_workers_decides_a_forest():
    train = replace(observations(20), target_of=np.arange(20) % 2)
    one, same, other = (
        fit("rf-monthly", train, seed=seed, workers=workers).predict(train.windows)
        for seed, workers in [(0, 1), (0, 2), (1, 1)]
    )
    assert (one == same).all()
    assert (one != other).any()


@pytest.mark.parametrize("method", MODELS)
def test_a_saved_model_predicts_the_same(method):
    model, later = fit(method, observations(12)), observations(4, seed=1).windows
    values, arrays = model.state()
    restored = MODELS[method].restore(
        method,
        json.loads(json.dumps(values)),
        safetensors.numpy.load(safetensors.numpy.save(arrays)),
    )
    np.testing.assert_array_equal(restored.predict(later), model.predict(later))
    assert restored.predict(later.take(np.arange(0))).shape == (0, 2)


@pytest.mark.parametrize(
    ("array", "number"), [("children", 0), ("children", 10**6), ("feature", 26), ("roots", -1)]
)
def test_damaged_trees_are_refused(array, number):
    values, arrays = fit("rf-monthly", observations(6)).state()
    arrays[f"0.{array}"][:] = number
    with pytest.raises(ValueError, match="leads nowhere"):
        Forest.restore("rf-monthly", values, arrays)


def test_a_forest_names_the_driver_that_it_misses():
    train = observations(6)
    model = fit("gbm-daily", train)
    assert model.drivers == ["tmean", "precip"]
    train.windows.weather[:, PRECIP] = np.nan
    with pytest.raises(InputError, match="fitted with precip, which"):
        model.predict(train.windows)


def test_heavy_packages_wait_until_they_are_needed():
    modules = ["forecasting.baselines", "api.forecasting"]
    code = f"import sys, phenocli.{', phenocli.'.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "numba", "matplotlib", "scipy"} & set(loaded)
