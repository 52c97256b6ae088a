"""Starting the program with UTF-8 file names, whatever the locale of cron or of the shell."""

import gc
import os
import sys


def launch() -> int:
    if sys.stderr is None:  # after `2>&-`, print would send messages to standard output
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    # Tables are UTF-8, so a path in one only names its file if Python spells paths that way too.
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if sys.stdout:  # on Windows a redirected stream has a code page, which lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from phenocli.cli.app import main

    status = main()
    gc.freeze()  # spares the collector a last walk through all that was imported
    return status
