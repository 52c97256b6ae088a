"""Kill runs at seeded moments, and print for each whether a rerun gave a clean run's bytes.

It forks after the imports, so that every kill falls within the work.
"""

import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

from phenocli.cli.app import main
from phenocli.nightly import measure
from tests.nightly.networks import outputs_of

config, earlier = map(Path, sys.argv[1:])
results = config.parent / "results"
measure._FRAMES_PER_COMMIT = 3


def start_again():
    shutil.rmtree(results, ignore_errors=True)
    shutil.copytree(earlier, results)


def work():
    return main(["run", str(config), "--quiet", "--workers", "1"])


for _ in range(2):  # the first has the imports in it
    start_again()
    start = time.perf_counter()
    work()
    duration = time.perf_counter() - start
clean, before = outputs_of(results), outputs_of(earlier)
moments = random.Random(0)
for _ in range(20):
    start_again()
    if not (child := os.fork()):
        os._exit(work())
    time.sleep(moments.random() * duration)
    os.kill(child, signal.SIGKILL)
    _, status = os.waitpid(child, 0)
    left = {name: data for name, data in outputs_of(results).items() if name in clean}
    whole = all(data in (clean[name], before.get(name)) for name, data in left.items())
    work()
    print(os.WIFSIGNALED(status), whole and outputs_of(results) == clean, flush=True)
