"""An on-disk cache of compiled kernels that is never stale and never in the way.

Numba's own cache notices only edits to the file that defines a function, raises where nothing
is writable, and numbers its files through an index that two processes can race on. Here each
entry is one file, written atomically and named by a hash of all that shaped the code.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import config
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

PACKAGE = Path(__file__).resolve().parents[2]


@functools.cache
def _build() -> str:
    """A hash of the tool chain and of every source file that holds compiled code."""
    digest = hashlib.sha256(repr((sys.version, numba.__version__, llvmlite.__version__)).encode())
    digest.update(repr((config.OPT, config.BOUNDSCHECK, config.DEBUGINFO_DEFAULT)).encode())
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_bytes()
        if {"kernels", "arrays.py"} & {*path.parts[-3:]} or b"runtime.compiler import" in source:
            digest.update(source)
    return digest.hexdigest()[:20]


def _folders() -> list[Path]:
    """Where entries are looked for. New ones go to the first that is writable."""
    if config.CACHE_DIR:
        roots = [Path(config.CACHE_DIR)]
    else:
        roots = [PACKAGE / "__pycache__", Path(user_cache_dir("numba", False))]
    return [root / f"fastlloyd-{_build()}" for root in roots if root.is_absolute()]


class KernelCache(NullCache):
    """Stands in for a dispatcher's cache."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = repr((self._name, str(signature), codegen.magic_tuple()))
        return f"{self._name.rpartition('.')[2]}-{hashlib.sha256(key.encode()).hexdigest()[:20]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        for folder in _folders():
            try:
                payload = pickle.loads((folder / name).read_bytes())
            except (OSError, EOFError, pickle.UnpicklingError):
                continue
            return CompileResult._rebuild(context, *payload)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        name = self._file_name(signature, compiled.codegen)
        payload = dumps(compiled._reduce())
        for folder in _folders():
            draft = folder / f".{uuid.uuid4().hex}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(payload)
                os.replace(draft, folder / name)
                return
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()
