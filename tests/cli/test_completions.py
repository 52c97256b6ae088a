"""The completion files are current, and complete a typed line in each real shell."""

import os
import select
import shutil
import subprocess
import sys
import time

import pytest

from tests.support import ROOT

FOLDER = ROOT / "completions"
SHELLS = {
    "bash": (["--norc", "-i"], f"source '{FOLDER}/phenocli.bash'"),
    "zsh": (["-f", "-i"], f"fpath=('{FOLDER}' $fpath); autoload -U compinit; compinit -u -D"),
}
TYPED = {
    "phenocli sunf": "sunfilter",
    "phenocli sunfilter dump --min-e": "--min-elevation",
    "phenocli train x --mode fin": "finetune",
    "phenocli predict --model pyproj": "pyproject.toml",
}


def test_files_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/write_completions.py", tmp_path], check=True)
    fresh = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == fresh, "make completions"


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell):
    pty = pytest.importorskip("pty")
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    flags, setup = SHELLS[shell]
    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    environment = os.environ | {"TERM": "xterm", "HISTFILE": os.devnull}
    process = subprocess.Popen(
        [shell, *flags], cwd=ROOT, env=environment, start_new_session=True, **streams
    )

    def shows(keys, expected):
        os.write(terminal, keys.encode())
        screen, deadline = b"", time.monotonic() + 20
        while expected.encode() not in screen and time.monotonic() < deadline:
            if select.select([terminal], [], [], 0.1)[0]:
                screen += os.read(terminal, 4096)
        return expected.encode() in screen

    try:
        assert shows(f'{setup}; phenocli() {{ echo "<$*>"; }}; echo $((6 * 7))ready\n', "42ready")
        for typed, word in TYPED.items():
            assert shows(f"{typed}\t\n", f"{word}>"), typed
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(its_end)


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
@pytest.mark.parametrize(("typed", "word"), TYPED.items())
def test_fish_completes(typed, word):
    script = f"source '{FOLDER}/phenocli.fish'; complete --do-complete '{typed}'"
    offered = subprocess.run(["fish", "-N", "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert [line.split("\t")[0] for line in offered.stdout.splitlines()] == [word]
