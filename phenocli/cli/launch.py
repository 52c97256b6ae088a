"""Starting the program with UTF-8 file names, whatever the locale of cron or of the shell."""

import os
import sys

_TEXT_FLAGS = ("--camera", "--classes", "--otherwise", "--phase", "--site", "--species")


def launch() -> int:
    # Tables are UTF-8, so a path in one only names its file if Python spells paths that way too.
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        _restart_in_utf8_mode()
    if sys.stdout:  # on Windows a redirected stream has a code page, which lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from phenocli.cli.app import main

    return main()


def _restart_in_utf8_mode() -> None:
    if (encoding := sys.getfilesystemencoding()) != "ascii":
        os.environ.setdefault("PYTHONIOENCODING", encoding)  # messages still suit the terminal
    words: list[str | bytes] = []
    flag = ""
    for word in sys.argv[1:]:
        flag = word.partition("=")[0] if word.startswith("--") else flag
        is_typed_text = flag in _TEXT_FLAGS and not os.path.lexists(word)
        words.append(_as_utf8(word) if is_typed_text else os.fsencode(word))
    start = sys.orig_argv[1 : len(sys.orig_argv) - len(words)]  # the script, or `-m phenocli`
    os.execv(sys.executable, [sys.executable, "-X", "utf8", *start, *words])


def _as_utf8(word: str) -> bytes:
    """Keep bytes that are UTF-8 already, as in a crontab, and convert those of the locale."""
    try:
        return os.fsencode(word).decode().encode()
    except UnicodeDecodeError:
        return word.encode("utf-8", "surrogateescape")
