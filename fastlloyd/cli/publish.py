"""The output folder: checked before the work, held by one run, and filled with whole files."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from ..files.folders import CHECKPOINT
from ..files.wording import listed
from .console import say

#: A full disk, a quota, a limit on the size of files, or a disk that has become read-only.
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS
#: How a file system without locks, such as some NFS mounts, refuses one.
_NO_LOCKS = errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL
_STAGE, _LOCK = ".fastlloyd-", ".fastlloyd.lock"


class OutputError(OSError):
    pass


def _refuse_earlier(out: Path, names: Iterable[str]) -> None:
    if earlier := [name for name in names if os.path.lexists(out / name)]:
        resume = ", or --resume to go on from the checkpoint" * (CHECKPOINT in earlier)
        raise OutputError(
            f"{out} already holds {listed(earlier)}: give --force to replace earlier "
            f"results{resume}"
        )


def _lock(out: Path) -> Any:
    """None where there are no locks. The system releases one however the process ends."""
    try:
        return filelock.FileLock(out / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise OutputError(
            f"another run is writing to {out}: wait, or choose another --out"
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    say(f"{out} cannot be locked, so start no other run into it meanwhile.")
    return None


@contextlib.contextmanager
def _held(out: Path) -> Iterator[bool]:
    """Makes the folder, and says whether it is locked for this run alone."""
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    with (lock := _lock(out)) or contextlib.nullcontext():
        try:
            yield lock is not None
        finally:
            with contextlib.suppress(OSError):
                (out / _LOCK).unlink(missing_ok=True)  # while it is held, so no other run holds it
                if created:
                    out.rmdir()


@contextlib.contextmanager
def _stage(out: Path) -> Iterator[Path]:
    """Not from ``tempfile``: on Windows, files would keep that folder's owner-only permissions."""
    (stage := out / f"{_STAGE}{uuid.uuid4().hex[:8]}").mkdir()
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _clear_drafts(out: Path) -> None:
    """What a killed run left: its stage, with any copy of the input, and half a checkpoint."""
    for stage in out.glob(f"{_STAGE}*"):
        shutil.rmtree(stage, ignore_errors=True)
    for draft in out.glob(f".{CHECKPOINT}.{'[0-9a-f]' * 8}"):
        draft.unlink()


def _publish(stage: Path, out: Path, names: tuple[str, ...]) -> None:
    made = [name for name in names if (stage / name).exists()]
    for name in made:
        with (stage / name).open("rb+") as file:
            os.fsync(file.fileno())
    for name in reversed(names):  # so that old and new files never stand side by side
        if name != CHECKPOINT:
            (out / name).unlink(missing_ok=True)
    for name in made:
        os.replace(stage / name, out / name)
    if CHECKPOINT in names:
        (out / CHECKPOINT).unlink(missing_ok=True)


@contextlib.contextmanager
def staged(
    out: Path, names: tuple[str, ...], inputs: Iterable[Path], force: bool
) -> Iterator[Path]:
    """Gives a hidden folder in ``out``. If all goes well, its files replace those of ``names``."""
    targets = {(out / name).resolve() for name in names}
    for path in inputs:
        if path.resolve() in targets:
            raise OutputError(f"the results would replace the input {path}: choose another --out")
    working = False
    try:
        with _held(out) as alone:
            if not force:
                _refuse_earlier(out, names)
            for name in names:
                if (out / name).is_dir():
                    raise OutputError(f"cannot write to {out}: {name} is a folder")
            if alone:  # or they may be those of a run that is still going
                _clear_drafts(out)
            with _stage(out) as stage:
                working = True
                yield stage
                working = False
                if not (alone or force):
                    _refuse_earlier(out, (name for name in names if name != CHECKPOINT))
                _publish(stage, out, names)
    except OSError as error:
        # While the command works, other errors are about its input.
        if error.errno in NO_ROOM or (error.errno and not working):
            raise OutputError(f"cannot write to {out}: {os.strerror(error.errno)}") from None
        raise
