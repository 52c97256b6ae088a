"""Score `survey` on mosaics of pictures that training never saw.

Usage: python benchmarks/survey_accuracy.py SHARED_FOLDER WORK_FOLDER DATASET ARCH [COUNT] [PART]

DATASET is flowers17 or seedlings. PART `options` adds the table of what each option is worth, and
`unknown` scores a model that was trained without five of the species.
Models and mosaics stay in WORK_FOLDER, and are not made again.
"""

import csv
import io
import random
import subprocess
import sys
from pathlib import Path

from mosaics import LAYOUTS, write_csv, write_mosaics
from speed import PHENOCLI

MEAN = "--mean-species", "3.5"  # the mosaics' true mean, which a real survey does not know
POOLED, UNPOOLED = ("--pooling", "0.5"), ("--pooling", "0")
# The flags, and whether the model's threshold holds for them.
OPTIONS = {
    "the default": (POOLED, True),
    "`--pooling 0`": (UNPOOLED, False),
    "`--kernel`": (("--kernel",), False),
    "`--z-score`": (("--z-score",), False),
    "`--top-k 2`": (("--top-k", "2", *POOLED), True),
    "`--max-over-tiles`": (("--max-over-tiles", *POOLED), True),
    "`--max-species 6`": (("--max-species", "6", *POOLED), True),
    "no tiles: `--scales 1`": (("--scales", "1", *POOLED), True),
    "`--scales 4`": (("--scales", "4", *POOLED), True),
    "`--scales 4,5`": (("--scales", "4,5", *POOLED), True),
    "`--scales 4,5 --pooling 0`, the paper's recipe": (("--scales", "4,5", *UNPOOLED), False),
    "`--overlap 0.25`": (("--overlap", "0.25", *POOLED), True),
    "`--crop 0.08,0.1,0.12`": (("--crop", "0.08,0.1,0.12", *POOLED), True),
    "`--resize lanczos --jpeg-quality 85`": (
        ("--resize", "lanczos", "--jpeg-quality", "85", *POOLED),
        True,
    ),
}


def phenocli(*arguments, stdin=None):
    command = [*PHENOCLI, *map(str, arguments), "--quiet"]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def prepare(shared, work, dataset, arch, count, *flags):
    """Return the mosaics' folder, and the model's folder and ONNX file."""
    mosaics, folder = work / f"{dataset}-{count}", work / "".join((dataset, "-", arch, *flags))
    if not (mosaics / "truth.csv").exists():
        write_mosaics(shared, dataset, mosaics, count)
    exported = folder.with_name(f"{folder.name}.onnx")
    if not exported.exists():
        taxonomy = "--taxonomy", shared / "data/plants" / dataset / "taxonomy.csv"
        phenocli("train", mosaics / "train.csv", *taxonomy, "--arch", arch, *flags, "--out", folder)
        phenocli("export-onnx", folder, "--out", exported)
    return mosaics, folder, exported


def scores(mosaics, model, *flags, truth=None):
    lists = phenocli("survey", mosaics / "photos", "--model", model, *flags)
    table = phenocli("evaluate", "-", truth or mosaics / "truth.csv", stdin=lists).decode()
    return {row["metric"]: float(row["value"]) for row in csv.DictReader(io.StringIO(table))}


def without_heads(folder, *levels):
    from phenocli.models.networks import save_network
    from phenocli.quadrats.network import SpeciesNetwork, load_species_network

    network, record = load_species_network(folder)
    heads = {name: network.heads[name] for name in record["heads"] if name not in levels}
    fewer = SpeciesNetwork(network.embedder, heads, network.flora, network.heads["familiarity"])
    target = folder.with_name(f"{folder.name}-{levels[0]}")
    save_network(target, fewer, record | fewer.describe())
    phenocli("export-onnx", target, "--out", f"{target}.onnx")
    return f"{target}.onnx"


def print_unknown(shared, mosaics, folder, dataset, arch):
    """Precision counts every species that is listed, and recall only those that were learnt."""
    train, truth = (
        list(csv.reader((mosaics / name).open())) for name in ("train.csv", "truth.csv")
    )
    left_out = random.Random(0).sample(sorted({row[-1] for row in train[1:]}), 5)
    fewer = folder.with_name(f"{folder.name}-fewer")
    (fewer / "known").mkdir(parents=True, exist_ok=True)
    write_csv(fewer / "train.csv", [row for row in train if row[-1] not in left_out])
    write_csv(
        fewer / "truth.csv", [[*row[:2], "" if row[2] in left_out else row[2]] for row in truth]
    )
    taxonomy = "--taxonomy", shared / "data/plants" / dataset / "taxonomy.csv"
    phenocli("train", fewer / "train.csv", *taxonomy, "--arch", arch, "--out", fewer / "known")
    found = scores(mosaics, fewer / "known", truth=fewer / "truth.csv")
    print(f"without {left_out}: precision {found['precision']:.3f}, recall {found['recall']:.3f}")


def print_option(title, mosaics, model, flags, threshold_holds):
    own = f"{scores(mosaics, model, *flags)['f1']:.3f}" if threshold_holds else ""
    print(f"| {title} | {own} | {scores(mosaics, model, *flags, *MEAN)['f1']:.3f} |", flush=True)


def main(shared, work, dataset, arch, count="72", part=""):
    job = Path(shared), Path(work), dataset, arch, int(count)
    mosaics, folder, model = prepare(*job)
    found = scores(mosaics, model)
    names = ["f1", "precision", "recall", *(f"f1_transect:{layout}" for layout in LAYOUTS)]
    print(f"| pictures | network | mosaics | F1 | precision | recall | {' | '.join(LAYOUTS)} |")
    figures = " | ".join(f"{found[name]:.3f}" for name in names)
    print(f"| {dataset} | {arch} | {count} | {figures} |", flush=True)
    if part == "unknown":
        print_unknown(job[0], mosaics, folder, dataset, arch)
    if part != "options":
        return
    print(f"\n| setting | F1 at the model's threshold | F1 with `{' '.join(MEAN)}` |")
    for title, (flags, threshold_holds) in OPTIONS.items():
        print_option(title, mosaics, model, flags, threshold_holds)
    print_option("no fusion", mosaics, without_heads(folder, "genus", "family"), POOLED, False)
    plain = prepare(*job, "--views=0")[2]
    print_option("trained with `--views 0`", mosaics, plain, POOLED, True)


if __name__ == "__main__":
    main(*sys.argv[1:])
