"""Writing files whole or not at all, and telling whether a file or a setting has changed."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phenocli.errors import InputError

_SQLITE_START = b"SQLite format 3\0"


def check_writable(target: Path) -> None:
    """Fail now, and not after the work, if the file `target` cannot be written."""
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file to write.")
    _check_no_store(target)
    if not _is_stream(target):
        check_folder_writable(target.resolve().parent, for_target=target)


def check_folder(folder: Path) -> None:
    """Fail now, and not after the work, if `folder` cannot be made or written to."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, where a folder is needed.")
    check_folder_writable(existing, for_target=folder)


def check_folder_writable(folder: Path, *, for_target: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"Cannot write {for_target}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {for_target}: the folder {folder} is read-only.")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `target` once the block has succeeded."""
    if _is_stream(target):
        yield target
        return
    _check_no_store(target)
    real = target.resolve()
    draft = real.with_name(f".{real.name[:60]}.{secrets.token_hex(4)}.part")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def write_file(target: Path, data: bytes) -> None:
    with replacing(target) as draft:
        draft.write_bytes(data)


def write_if_changed(target: Path, data: bytes) -> None:
    if not target.is_file() or target.read_bytes() != data:
        write_file(target, data)


def remove_drafts(folder: Path, *, recursive: bool = False) -> None:
    """Remove what killed writers left. Only for a folder that no other process writes to."""
    find = folder.rglob if recursive else folder.glob
    for draft in list(find(f".*.{'[0-9a-f]' * 8}.part")):
        draft.unlink()


def digest(*parts: object) -> str:
    """Return a short hash of values as JSON spells them. Stores and regions files hold these."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def file_stamp(path: str | Path) -> list[int] | None:
    """Return a file's size and modification time, or None if it is not there."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _check_no_store(target: Path) -> None:
    """Refuse a database under any name: a camera's store may be all that is left of its frames."""
    if target.is_file() and os.access(target, os.R_OK):
        with target.open("rb") as stream:
            if stream.read(len(_SQLITE_START)) == _SQLITE_START:
                raise InputError(f"{target} is a store, and would be lost. Name another file.")


def _is_stream(target: Path) -> bool:
    """Tell a pipe or a device such as /dev/null, which a rename would destroy."""
    return target.exists() and not target.is_file() and not target.is_dir()
