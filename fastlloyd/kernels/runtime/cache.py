"""An on-disk cache of compiled kernels that is never stale and never in the way.

Each entry is one file, written atomically, named by a hash of all that shaped the code, and
opening with a checksum. Whatever is missing, damaged or in doubt is compiled again. The entries
that come with the package are found by the same names, so they cannot be stale either.
"""

import contextlib
import hashlib
import os
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import llvmlite
import numba
from numba import config

from .internals import user_cache_folder

PACKAGE = Path(__file__).resolve().parents[2]
#: Where the build puts entries. Nothing else writes there.
SHIPPED = PACKAGE / "compiled"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def shapes_compiled_code(path: Path) -> bool:
    """Whether a source file defines compiled functions, or constants that they may read."""
    top = path.relative_to(PACKAGE).parts[0]
    return top in ("kernels", "arrays.py") or b"runtime.compiler import" in path.read_bytes()


def kernel_sources() -> list[Path]:
    return sorted(filter(shapes_compiled_code, filter(Path.is_file, PACKAGE.rglob("*.py"))))


class _Source:
    """A file as it was when the package loaded."""

    def __init__(self, path: Path) -> None:
        self._path, status = path, path.stat()
        self._written, self._touched = (status.st_size, status.st_mtime_ns), status.st_ctime_ns
        self.digest = hashlib.sha256(path.read_bytes()).digest()

    def is_unchanged(self) -> bool:
        """A new hard link or owner touches a file too, and then only its contents can tell."""
        try:
            status = self._path.stat()
            if (status.st_size, status.st_mtime_ns) != self._written:
                return False
            return status.st_ctime_ns == self._touched or _Source(self._path).digest == self.digest
        except OSError:
            return False


def _checksum(file_name: str, payload: bytes) -> bytes:
    return hashlib.sha256(file_name.encode() + payload).digest()


def _file_name(name: str, key: str) -> str:
    return f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:20]}"


class KernelCache:
    """The entries for the source as it is when this is made, which is as the package loads."""

    def __init__(self) -> None:
        self._sources = list(map(_Source, kernel_sources()))
        # An extension's suffix names the system and the binary interface of this Python.
        tools = EXTENSION_SUFFIXES[0], numba.__version__, llvmlite.__version__
        options = config.OPT, config.BOUNDSCHECK, config.DEBUGINFO_DEFAULT
        digest = hashlib.sha256(repr((tools, options)).encode())
        for source in self._sources:
            digest.update(source.digest)
        self._folder_name = f"fastlloyd-{digest.hexdigest()[:20]}"

    def _folders(self, *roots: Path) -> list[Path]:
        """Those in ``roots``, and then the cache's own. New entries go to the first writable one.

        There is nowhere if the source cannot be read, or has changed: modules that load later
        may then hold other code than the hash stands for.
        """
        if not (self._sources and all(source.is_unchanged() for source in self._sources)):
            return []
        if config.CACHE_DIR:
            roots += (Path(config.CACHE_DIR),)
        else:
            roots += PACKAGE / "__pycache__", user_cache_folder()
        return [root / self._folder_name for root in roots if root.is_absolute()]

    def read(self, name: str, key: str) -> bytes | None:
        file_name = _file_name(name, key)
        for folder in self._folders(SHIPPED):
            with contextlib.suppress(OSError):
                entry = (folder / file_name).read_bytes()
                checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
                if checksum == _checksum(file_name, payload):
                    return payload
        return None

    def write(self, name: str, key: str, payload: bytes) -> None:
        file_name = _file_name(name, key)
        for folder in self._folders():
            draft = folder / f".{os.urandom(16).hex()}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(_checksum(file_name, payload) + payload)
                os.replace(draft, folder / file_name)
                return
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()
