"""Run the three real quadrat photos through ViT-B/14 at 518 px, and report the peak memory.

Usage: python benchmarks/survey_real.py SHARED_FOLDER WORK_FOLDER

The checkpoint has the PlantCLEF file's structure, DINOv2's own weights and a random head, so the
cost is real and the species mean nothing.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from speed import PHENOCLI, cost


def write_checkpoint(target):
    import timm
    import torch

    name = "vit_base_patch14_reg4_dinov2.lvd142m"
    state = timm.create_model(name, pretrained=True, num_classes=7806).state_dict()
    torch.save({"state_dict_ema": state, "args": argparse.Namespace(model=name)}, target)


def main(shared, work):
    data, checkpoint, model = shared / "data/quadrats", work / "best.pth.tar", work / "plantclef"
    if not model.exists():
        # In its own process, since a child's peak memory starts at its parent's.
        subprocess.run([sys.executable, __file__, checkpoint], check=True)
        tables = "--class-mapping", data / "class_mapping.txt"
        tables += "--names", data / "species_id_to_name.txt"
        cost(*PHENOCLI, "import-checkpoint", checkpoint, *tables, "--out", model, repeats=1)
    outputs = "--overlay", work / "overlays", "--out", work / "real.csv"
    flags = "--model", model, "--workers", 1, "--no-cache", *outputs
    run = cost(*PHENOCLI, "survey", data / "images", *flags, repeats=1)
    print(f"3 photos of 41 tiles: {run.cpu_s:.0f} CPU s, {run.peak_mb:.0f} MB")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if sys.argv[2:] else write_checkpoint(sys.argv[1])
