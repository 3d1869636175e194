"""The container of models and checkpoints: a .npz file of plain arrays with a JSON header."""

import io
import json
import math
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from ..arrays import Array
from ..loop.iterate import Iteration
from ..protocols import Distances
from ..version import __version__

#: A path, or a binary file object.
File = str | os.PathLike[str] | IO[bytes]

FORMAT_VERSION = 2
#: The model's name in a folder of results.
MODEL_FILE = "model.npz"
#: What NumPy and zipfile raise on a damaged file.
DAMAGE = (
    ValueError,
    EOFError,
    KeyError,
    TypeError,
    OverflowError,
    SyntaxError,
    TokenError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
_DEFLATE_RATIO = 1032  # no deflate stream expands by more


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces ``path`` only once it is whole and on disk."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def read_npz(path: Path | io.BytesIO, skip_objects: bool = False) -> dict[str, Array]:
    """Every array of a .npz file. A claimed size is checked before anything is allocated."""
    arrays, size = {}, path.stat().st_size if isinstance(path, Path) else len(path.getbuffer())
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                shape, _, dtype = (
                    np.lib.format.read_array_header_1_0
                    if old
                    else np.lib.format.read_array_header_2_0
                )(file)
                if dtype.hasobject and skip_objects:  # they are pickles, which are never opened
                    continue
                ratio = 1 if member.compress_type == zipfile.ZIP_STORED else _DEFLATE_RATIO
                if (
                    not 0
                    <= math.prod(shape) * dtype.itemsize
                    <= min(member.file_size, size * ratio)
                ):
                    raise ValueError(
                        f"{member.filename} claims shape {shape}, more than the file holds"
                    )
                file.seek(0)
                arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(
                    file, allow_pickle=False
                )
    return arrays


def _name(file: File) -> str:
    return str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "the file"))


def write_archive(path: File, kind: str, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    header = {
        "format": f"fastlloyd {kind}",
        "version": FORMAT_VERSION,
        "package_version": __version__,
        **header,
    }
    members = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
    target = atomic_file(Path(path)) if isinstance(path, str | os.PathLike) else nullcontext(path)
    # Before NumPy 2.2, savez leaves its archive open if a write fails, and a traceback follows.
    with target as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(file: File, kind: str, *others: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """A file of this ``kind``, or of one of the ``others``."""
    path = _name(file)
    source = Path(file) if isinstance(file, str | os.PathLike) else io.BytesIO(file.read())
    try:
        arrays = read_npz(source)
        header = json.loads(arrays.pop("header").tobytes())
        found, newer = header["format"], header["version"] > FORMAT_VERSION
    except (*DAMAGE, OSError) as error:
        if isinstance(error, FileNotFoundError | PermissionError):
            raise
        raise ValueError(f"{path} is not a fastlloyd {kind}, or is damaged: {error}") from None
    if found not in [f"fastlloyd {name}" for name in (kind, *others)]:
        raise ValueError(f"{path} is a {found}, not a fastlloyd {kind}")
    if newer:
        raise ValueError(
            f"{path} has format version {header['version']}; upgrade fastlloyd to read it"
        )
    return header, arrays


@contextmanager
def reporting_damage(file: File, kind: str) -> Iterator[None]:
    """For making sense of what :func:`read_archive` found."""
    try:
        yield
    except (*DAMAGE, IndexError, AttributeError) as error:
        raise ValueError(f"{_name(file)} is a damaged fastlloyd {kind}: {error!r}") from None


def read_history(steps: list[dict[str, Any]]) -> list[Iteration]:
    return [Iteration(**{**step, "distances": Distances(**step["distances"])}) for step in steps]
