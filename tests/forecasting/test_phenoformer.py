import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.phenoformer_step import PlainPhenoFormer
from phenocli.errors import InputError
from phenocli.forecasting.data import DRIVERS, PRECIP, TMEAN, Dataset, Target, Windows
from phenocli.forecasting.methods import FitSettings
from phenocli.forecasting.phenoformer import training
from phenocli.forecasting.phenoformer.coding import ExportedPhenoFormer, mean_days
from phenocli.forecasting.phenoformer.model import VARIANTS, PhenoFormer, export_onnx
from phenocli.forecasting.phenoformer.network import WIDTH, Parts, Transformer, position_encoding
from phenocli.forecasting.phenoformer.training import Stepper, loss_weights
from phenocli.models.records import DATES, new_record
from phenocli.models.sessions import Runner, Session
from phenocli.seasons.calendar import DAYS

CPU = torch.device("cpu")
BRIEF = FitSettings(epochs=2, workers=1, device="cpu")
TARGETS = [Target("beech", "fall"), Target("larch", "fall"), Target("beech", "fruit")]
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def synthetic(count, seed=0):
    """Two wanted targets and a helper, all of which follow the year's warmth."""
    random = np.random.default_rng(seed)
    warmth = random.normal(size=count)
    weather = random.normal(size=(count, len(DRIVERS), DAYS))
    weather[:, TMEAN] += 10 + 2 * warmth[:, None]
    windows = Windows(
        "autumn",
        weather,
        sites=np.full(count, "plot"),
        years=2000 + np.arange(count) % 20,
        latitude=np.full(count, 46.9),
        longitude=np.full(count, np.nan),
        elevation=random.uniform(300, 1500, count),
        spring_days={"beech": np.where(np.arange(count) % 3, 110 - 4 * warmth, np.nan)},
    )
    window_of, target_of = np.divmod(np.arange(3 * count), 3)
    days = (
        np.array([280, 300, 250])[target_of] + np.array([8, -6, 5])[target_of] * warmth[window_of]
    )
    return Dataset(windows, TARGETS, 2, window_of, target_of, days)


def as_vector(plain, read):
    """Lay torch's parameters, or their gradients, out as ours."""
    layer, attention = plain.layer, plain.layer.self_attn
    query, key, value = read(attention.in_proj_weight).split(WIDTH)
    query_bias, _, value_bias = read(attention.in_proj_bias).split(WIDTH)

    def linear(module):
        return read(module.weight).t(), read(module.bias)

    parts = Parts(
        *linear(plain.embedding),
        read(plain.tokens),
        *(query.T, query_bias, key.T, value.T, value_bias),
        *linear(attention.out_proj),
        *linear(layer.norm1),
        *linear(layer.linear1),
        *linear(layer.linear2),
        *linear(layer.norm2),
        *(read(plain.readout.weight), read(plain.readout.bias)),
    )
    return torch.cat([part.flatten() for part in parts])


def random_case(inputs, tokens):
    torch.manual_seed(0)
    plain = PlainPhenoFormer(inputs, tokens, -101).eval()
    for parameter in plain.parameters():  # so that no bias is 0 and no gain 1
        parameter.data += 0.1 * torch.randn_like(parameter)
    days = torch.randn(3, tokens)
    batch = torch.randn(3, inputs, DAYS), days, loss_weights(days > -1)
    return plain, as_vector(plain, torch.Tensor.detach), *batch


@pytest.mark.parametrize(("inputs", "tokens"), [(7, 1), (8, 9), (10, 20)])
def test_outputs_and_gradients_equal_those_of_torchs_encoder_layer(inputs, tokens):
    plain, parameters, weather, days, weights = random_case(inputs, tokens)
    expected = plain(weather)
    (weights * (expected - days) ** 2).sum().backward()
    network = Transformer(inputs, tokens, -101)
    sequences = network.sequences(weather)
    torch.testing.assert_close(network.outputs(parameters, sequences), expected)
    gradient = network.gradient(parameters, sequences, days, weights, torch.ones)
    torch.testing.assert_close(gradient, as_vector(plain, lambda x: x.grad), atol=2e-5, rtol=1e-4)


def test_attention_equals_that_of_torchs_encoder_layer():
    plain, parameters, weather, _, _ = random_case(7, 2)
    _, expected = plain.layer.self_attn(*[plain.sequence(weather)] * 3)
    network = Transformer(7, 2, -101)
    weights = network.attention(parameters, network.sequences(weather))
    torch.testing.assert_close(weights.mean(dim=2), expected[:, :2, 2:])


def test_it_starts_as_torchs_layers_do():
    network = Transformer(7, 64, 1)
    torch.manual_seed(0)
    own = network.initial_parameters(torch.Generator().manual_seed(0))
    plain = as_vector(PlainPhenoFormer(7, 64, 1), torch.Tensor.detach)
    assert len(own) == 33_984 + 129 * 64 - WIDTH  # the published count, less the keys' bias
    for ours, torchs in zip(network.parts(own), network.parts(plain), strict=True):
        torch.testing.assert_close([*ours.aminmax()], [*torchs.aminmax()], rtol=0.15, atol=0.005)


def test_positions_are_day_numbers_on_a_base_of_1000():
    angle = -101 / 1000 ** (6 / 64)
    assert position_encoding(-101)[0, 6:8].tolist() == pytest.approx([np.sin(angle), np.cos(angle)])


def test_the_loss_is_the_mean_over_the_targets_present():
    errors = torch.tensor([[1, 2, np.nan], [3, np.nan, np.nan]])
    loss = (loss_weights(~errors.isnan()) * errors.nan_to_num() ** 2).sum()
    assert float(loss) == pytest.approx(((1 + 9) / 2 + 4) / 2)


def test_noise_falls_on_the_weather_only_and_a_tenth_is_dropped():
    seen = {}

    class Watched(Transformer):
        def gradient(self, parameters, sequences, days, weights, dropout):
            seen.update(noise=sequences, kept=dropout([100_000]))
            return torch.zeros_like(parameters)

    stepper = Stepper(Watched(3, 1, 1), 2, np.random.default_rng(0), CPU)
    stepper.step(torch.zeros(16, 3, 1 + DAYS), None, None)
    assert float(seen["noise"][:, :2, 1:].std()) == pytest.approx(0.05, rel=0.03)
    assert not seen["noise"][:, 2].any()
    assert not seen["noise"][..., 0].any()
    assert float((seen["kept"] == 0).float().mean()) == pytest.approx(0.1, abs=0.005)
    assert float(seen["kept"].mean()) == pytest.approx(1, abs=0.005)


def test_replicates_are_averaged():
    data = replace(
        synthetic(3),
        window_of=np.array([2, 2, 0, 1]),
        target_of=np.array([0, 0, 1, 2]),
        day=np.array([100.0, 104, 90, 80]),
    )
    rows, days = mean_days(data, [0, 1])
    assert rows.tolist() == [0, 2]
    np.testing.assert_array_equal(days, [[np.nan, 90], [102, np.nan]])


@pytest.mark.parametrize("validation", [synthetic(4, seed=1), None])
def test_training_stops_after_its_patience_and_keeps_the_best_epoch(validation, monkeypatch):
    def fitted(epochs):
        scores = iter([5, 4, 3, *[3.5] * training.PATIENCE, 1])
        monkeypatch.setattr(training.Trainer, "_rmse_days", lambda *_: next(scores))
        settings = replace(BRIEF, epochs=epochs)
        model = PhenoFormer.fit("phenoformer-b", synthetic(8), validation, settings)
        return model.state()[1]["parameters"], list(scores)

    parameters, unused_scores = fitted(300)
    assert unused_scores == [1]
    assert np.array_equal(parameters, fitted(3)[0])
    assert not np.array_equal(parameters, fitted(2)[0])


@pytest.mark.parametrize(
    ("method", "device"),
    [("a", "cpu"), ("e", "cpu"), pytest.param("e", "cuda", marks=NO_GPU)],
)
def test_it_learns_dates_from_weather(method, device):
    train, test = synthetic(160), synthetic(40, seed=2)
    train = train.where(np.random.default_rng(0).random(len(train)) < 0.8)
    settings = replace(BRIEF, epochs=25, device=device)
    model = PhenoFormer.fit(f"phenoformer-{method}", train, synthetic(16, seed=1), settings)
    truth = test.day.reshape(-1, 3)[:, :2]
    rmse = np.sqrt(((model.predict(test.windows) - truth) ** 2).mean(axis=0))
    assert (rmse < 0.4 * truth.std(axis=0)).all()
    assert model.device == device


@pytest.mark.parametrize(
    ("method", "networks", "targets", "site_data"),
    [
        ("a", 2, [0, 1], []),
        ("b", 1, [0, 1], []),
        ("c", 1, [0, 1, 2], []),
        ("d", 1, [0, 1], ["elevation"]),
        ("e", 1, [0, 1, 2], ["elevation"]),
        ("f", 2, [0, 1], []),
    ],
)
def test_variants_are_saved_and_restored(method, networks, targets, site_data):
    data = synthetic(20)
    model = PhenoFormer.fit(f"phenoformer-{method}", data, None, BRIEF)
    values, arrays = model.state()
    assert len(arrays["parameters"]) == networks
    assert (values["targets"], values["site_data"]) == (targets, site_data)
    values = json.loads(json.dumps(values, allow_nan=False))
    restored = PhenoFormer.restore(f"phenoformer-{method}", values, arrays)
    assert np.array_equal(restored.predict(data.windows), model.predict(data.windows))
    attention = restored.attention(data.windows)
    assert attention.shape == (2, DAYS)
    assert attention.sum(axis=1) == pytest.approx(0.95, abs=0.05)


@pytest.mark.parametrize("damage", [{"targets": [0]}, {"drivers": ["wind"] * 7}, {"wanted": 0}])
def test_a_damaged_record_is_refused(damage):
    values, arrays = PhenoFormer.fit("phenoformer-b", synthetic(4), None, BRIEF).state()
    with pytest.raises(ValueError, match="add up"):
        PhenoFormer.restore("phenoformer-b", values | damage, arrays)


def test_the_seed_decides_the_model_and_the_workers_do_not():
    def parameters(**changes):
        model = PhenoFormer.fit("phenoformer-a", synthetic(20), None, replace(BRIEF, **changes))
        return model.state()[1]["parameters"]

    assert np.array_equal(parameters(), parameters(workers=2))
    assert not np.array_equal(parameters(), parameters(seed=1))


def test_scales_come_from_the_training_data_alone():
    data = synthetic(20)
    early = data.years < 2010
    values, _ = PhenoFormer.fit(
        "phenoformer-b", data.where(early), data.where(~early), BRIEF
    ).state()
    assert values["input_means"][TMEAN] == pytest.approx(data.windows.weather[:10, TMEAN].mean())
    assert values["day_means"][0] == pytest.approx(data.day[:30:3].mean())


def test_each_network_of_f_reads_its_own_spring_and_a_missing_one_is_the_mean():
    data = synthetic(12)
    model = PhenoFormer.fit("phenoformer-f", data, None, BRIEF)

    def predicted(**days):
        springs = {species: np.full(12, day) for species, day in days.items()}
        return model.predict(replace(data.windows, spring_days=springs))

    usual = np.nanmean(data.windows.spring_days["beech"])
    assert predicted() == pytest.approx(predicted(beech=usual, larch=120))  # larch's is unlearnt
    assert (predicted(beech=90) != predicted()).any(axis=0).tolist() == [True, False]


@pytest.mark.parametrize("method", VARIANTS)
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_handful_of_dates_is_enough_and_an_unseen_target_has_none(method, count):
    data = synthetic(count)
    data = replace(data, windows=replace(data.windows, years=np.full(count, 2020)))
    train, validation = data.where(data.target_of == 1), data.where(data.target_of == 0)
    model = PhenoFormer.fit(method, train, validation, BRIEF)
    predicted = model.predict(data.windows)
    assert np.isnan(predicted[:, 0]).all()
    assert predicted[:, 1] == pytest.approx(300, abs=20)
    assert model.predict(data.windows.take(np.arange(0))).shape == (0, 2)


def test_it_uses_the_drivers_that_there_are_and_then_needs_them():
    full, dry = synthetic(4), synthetic(4)
    dry.windows.weather[:, PRECIP] = np.nan
    model = PhenoFormer.fit("phenoformer-b", dry, None, BRIEF)
    assert model.coding.drivers == [name for name in DRIVERS if name != "precip"]
    assert np.array_equal(model.predict(full.windows), model.predict(dry.windows))
    with pytest.raises(InputError, match="trained with precip"):
        PhenoFormer.fit("phenoformer-b", full, None, BRIEF).predict(dry.windows)


@pytest.mark.parametrize("method", ["phenoformer-e", "phenoformer-f"])
def test_the_onnx_file_predicts_the_same(method, tmp_path):
    model, path = PhenoFormer.fit(method, synthetic(8), None, BRIEF), tmp_path / "model.onnx"
    assert export_onnx(model, new_record(DATES) | {"values": model.state()[0]}, path) < 0.001
    assert list(tmp_path.iterdir()) == [path]
    session = Session(path, DATES, "auto")
    exported = ExportedPhenoFormer(session, session.record["values"])
    windows = synthetic(65, seed=1).windows
    assert exported.predict(windows) == pytest.approx(model.predict(windows), abs=0.001)


def test_an_export_that_disagrees_is_not_written(tmp_path, monkeypatch):
    model = PhenoFormer.fit("phenoformer-b", synthetic(4), None, BRIEF)
    monkeypatch.setattr(Runner, "run", lambda _, inputs: np.zeros((len(inputs), 2)))
    with pytest.raises(InputError, match="differ"):
        export_onnx(model, new_record(DATES), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_an_exported_model_needs_neither_torch_nor_numba():
    script = (
        "import sys, phenocli.forecasting.phenoformer.coding\n"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
