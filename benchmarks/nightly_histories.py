"""Play seeded random histories of a camera, and count those that end as a fresh run does.

Usage, from the project's root: python -m benchmarks.nightly_histories [COUNT [FIRST_SEED]]
"""

import sys
import tempfile
from pathlib import Path

from tests.nightly.histories import History


def main(count=200, first=0):
    same = 0
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            differences = History(Path(folder), seed).play()
        same += not differences
        if differences:
            print(f"seed {seed}:", *differences, sep="\n  ", flush=True)
    print(f"{same} of {count} histories equal a fresh run over every frame that there ever was.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
