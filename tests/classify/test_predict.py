import shutil
import sys

import numpy as np
import onnx
import pytest
import torch

from tests.released.test_released import unpack
from tests.support import (
    POZNAN,
    ROOT,
    SAMPLES,
    TREE,
    modules_loaded_by,
    pixels_of,
    put,
    read_csv,
    run,
    run_process,
    save,
)


def test_tonights_frames(lime_onnx, tmp_path):
    alone = shutil.copy(lime_onnx, tmp_path)
    scored = run("score-exposure", "-", stdin=run("sunfilter", SAMPLES / "tonight", *POZNAN).out)
    rows = run("predict", "-", "--model", alone, stdin=scored.out).rows
    assert [row["predicted"] or row["reason"] for row in rows] == [
        *["not_flowering"] * 2,
        *["night", "bad_exposure"],
        *["flowering"] * 2,
    ]
    assert rows[0]["predicted_roi"] == "crown"
    assert list(rows[0])[-9:-3] == [
        *["predicted", "confidence", "unfamiliar", "otherwise"],
        *["p_flowering", "p_not_flowering"],
    ]
    assert rows[0]["confidence"] == rows[0]["p_not_flowering"]
    assert float(rows[0]["p_flowering"]) + float(rows[0]["confidence"]) == pytest.approx(
        1, abs=1e-5
    )


def test_onnx_agrees_with_torch(lime_onnx, lime_folder, season):
    exported, original = (
        [float(p) for p in run("predict", season, "--model", m).column("p_flowering").values() if p]
        for m in (lime_onnx, lime_folder)
    )
    assert len(exported) == 61
    assert exported == pytest.approx(original, abs=0.001)


def test_the_file_carries_its_region(lime_onnx, tmp_path):
    rgb, outside = pixels_of(TREE), pixels_of(SAMPLES / "ROI/crown.png") > 0
    save(tmp_path / "a.png", rgb)
    save(tmp_path / "b.png", np.where(outside, 255 - rgb, rgb))
    assert (
        len(set(run("predict", tmp_path, "--model", lime_onnx).column("confidence").values())) == 1
    )


def test_earlier_probabilities_are_replaced(lime_onnx):
    table = f"path,p_snow,predicted,plot\n{TREE},0.9,snow,7\n"
    first = run("predict", "-", "--model", lime_onnx, stdin=table)
    assert "p_snow" not in first.row
    assert (first.row["predicted"], first.row["plot"]) == ("not_flowering", "7")
    assert run("predict", "-", "--model", lime_onnx, stdin=first.out).out == first.out


def test_a_frame_that_exposure_could_not_read_waits_for_it(lime_onnx, tmp_path):
    late = put(tmp_path / "late.jpg")
    scored = run("score-exposure", late, TREE)
    put(late, TREE)
    reasons = run("predict", "-", "--model", lime_onnx, stdin=scored.out).column("reason")
    assert reasons["late.jpg"] == "unreadable"


def test_an_infrared_twin_gets_no_phase(lime_onnx, tmp_path):
    put(tmp_path / "a_IR_2022_06_14_120000.jpg", TREE)
    assert run("predict", tmp_path, "--model", lime_onnx).row["reason"] == "infrared"
    kept = run("score-exposure", tmp_path, "--keep-infrared")
    assert run("predict", "-", "--model", lime_onnx, stdin=kept.out).row["keep"] == "true"


def test_onnx_needs_no_torch_and_is_silent(lime_onnx):
    assert (
        modules_loaded_by("predict", TREE, "--model", lime_onnx) & {"torch", "timm", "sklearn"}
        == set()
    )
    result = run_process("predict", TREE, "--model", lime_onnx, "--quiet")
    assert (result.row["keep"], result.err) == ("true", "")


def test_the_device_that_ran_is_named(lime_onnx):
    assert "on cpu" in run("predict", TREE, "--model", lime_onnx, "--device", "cpu").err
    on_gpu = run("predict", TREE, "--model", lime_onnx, "--device", "cuda")
    assert "on cuda" in on_gpu.err if torch.cuda.is_available() else on_gpu.fails(1, "GPU")


def test_a_gpu_that_does_not_work_falls_back_without_spoiling_the_csv(lime_onnx, monkeypatch):
    monkeypatch.setattr("phenocli.models.sessions.has_nvidia_driver", lambda: True)
    assert run("predict", TREE, "--model", lime_onnx).row["predicted"] == "not_flowering"


def test_a_model_of_the_wrong_kind_is_named(lime_onnx, lime_folder, tmp_path):
    cut = put(tmp_path / "cut.onnx", lime_onnx.read_bytes()[:99_999])
    for wrong in (unpack(tmp_path / "old") / "models/exposure.json", cut, tmp_path):
        assert run("predict", TREE, "--model", wrong).fails(1, wrong.name, "phase classifier")
    for wrong in (lime_onnx, lime_folder):
        assert run("score-exposure", TREE, "--model", wrong).fails(1, wrong.name, "exposure model")
    assert run("export-onnx", lime_onnx, "--out", tmp_path / "x.onnx").fails(1, "folder")


def test_damaged_weights_are_refused(lime_folder, tmp_path):
    copy = shutil.copytree(lime_folder, tmp_path / "copy")
    (weights,) = copy.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4096] + bytes(4096))
    assert run("export-onnx", copy, "--out", tmp_path / "x.onnx").fails(1, "damaged")


def test_an_export_names_no_folder_or_source_file_of_this_computer(lime_onnx):
    model = onnx.load(lime_onnx)
    for weights in model.graph.initializer:
        weights.ClearField("raw_data")
    private = ROOT, lime_onnx.parent, sys.prefix, "site-packages", ".py"
    assert [word for word in private if str(word) in str(model)] == []


def test_an_export_that_disagrees_is_not_written(lime_folder, lime_onnx, tmp_path, monkeypatch):
    monkeypatch.setattr("phenocli.models.exporting.trace", lambda *_, **__: lime_onnx.read_bytes())
    monkeypatch.setattr(
        "phenocli.models.sessions.Runner.outputs",
        lambda _, crops: [np.full((len(crops), 2), 0.5), np.zeros(len(crops))],
    )
    assert run("export-onnx", lime_folder, "--out", tmp_path / "x.onnx").fails(1, "differ")
    assert list(tmp_path.iterdir()) == []


def test_a_capital_p_is_the_users_unless_the_headers_were_recased(lime_onnx):
    own = run("predict", "-", "--model", lime_onnx, stdin=f"path,P_total\n{TREE},4.1\n")
    assert run("predict", "-", "--model", lime_onnx, stdin=own.out).row["P_total"] == "4.1"
    recased = f"PATH,PREDICTED,P_SNOW,P_FLOWERING\n{TREE},snow,0.9,0.1\n"
    row = run("predict", "-", "--model", lime_onnx, stdin=recased).row
    assert [name for name in row if name[:2].lower() == "p_"] == ["p_flowering", "p_not_flowering"]


def test_one_model_learns_and_answers_for_each_region(tmp_path):
    random, labels = np.random.default_rng(0), ["path,roi,label"]
    for day in range(1, 13):
        pixels = random.uniform(0.7, 1.2, (40, 80, 1)) * (50, 120, 40)
        blooms = {"oak": day <= 6, "ash": day > 8}
        for half, is_blooming in zip(np.split(pixels, 2, axis=1), blooms.values(), strict=True):
            half[::2] = (250, 240, 230) if is_blooming else half[::2]
        path = save(tmp_path / f"dump/c_2024_05_{day:02}_120000.png", pixels)
        labels += [f"{path},{n.upper()},{'flower' if b else 'none'}" for n, b in blooms.items()]
    flags = "--roi", "oak=0,0,40,40", "--roi", "ash=40,0,40,40", "--size", 32, "--mode", "probe"
    notes = (
        "start,end,label,roi\n2024-05-01,2024-05-06,flower,oak\n2024-05-09,2024-05-12,flower,ash"
    )
    by_periods = (
        tmp_path / "dump",
        "--periods",
        put(tmp_path / "n.csv", notes),
        "--otherwise",
        "none",
    )
    for labelled in (by_periods, [put(tmp_path / "labels.csv", "\n".join(labels))]):
        trained = run("train", *labelled, *flags, "--out", tmp_path / "m")
        assert "10 flower, 14 none" in trained.err
    listed = read_csv(tmp_path / "m/training-frames.csv")
    assert len({(row["path"], row["fold"]) for row in listed}) == 12
    rows = run("predict", tmp_path / "dump", "--model", tmp_path / "m").rows
    assert "".join(row["predicted_oak"][0] for row in rows) == "ffffffnnnnnn"
    assert "".join(row["predicted_ash"][0] for row in rows) == "nnnnnnnnffff"
    stray = put(tmp_path / "stray.csv", "\n".join(labels).replace("ASH", "elm"))
    assert run("train", stray, *flags, "--out", tmp_path / "m").fails(1, "line 3", "'elm'")
