"""Kill runs at seeded moments, and print for each whether a rerun gave a clean run's bytes.

It forks after the imports, so that every kill falls within the work. This process does no work
itself, since polars hangs in a fork of a process that has used it.
"""

import os
import random
import shutil
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

from phenocli.cli.app import main
from phenocli.nightly import measure
from tests.nightly.networks import outputs_of

config, earlier = map(Path, sys.argv[1:])
results = config.parent / "results"
measure._FRAMES_PER_COMMIT = 5
for module in ("api.nightly", "nightly.run", "seasons.greenness"):
    import_module(f"phenocli.{module}")


def start_again():
    shutil.rmtree(results, ignore_errors=True)
    shutil.copytree(earlier, results)


def work(kill_after_s=None):
    if not (child := os.fork()):
        os._exit(main(["run", str(config), "--quiet", "--workers", "1"]))
    if kill_after_s is not None:
        time.sleep(kill_after_s)
        os.kill(child, signal.SIGKILL)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def store_in(folder):
    return (folder / "lime/store.sqlite").read_bytes()


start_again()
start = time.perf_counter()
work()
duration = time.perf_counter() - start
clean, before = outputs_of(results), outputs_of(earlier)
assert clean != before
moments = random.Random(0)
for _ in range(20):
    start_again()
    killed_midway = work(moments.random() * duration) and store_in(results) != store_in(earlier)
    left = {name: data for name, data in outputs_of(results).items() if name in clean}
    whole = all(data in (clean[name], before.get(name)) for name, data in left.items())
    work()
    print(killed_midway, whole and outputs_of(results) == clean, flush=True)
