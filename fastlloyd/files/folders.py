"""Which files in a folder are data, and which are markers, notes or a command's results."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..extras import require
from ..model.archive import DAMAGE, MODEL_FILE
from .formats import ARRAYS, TABLES, is_parquet
from .wording import listed


def in_every_format(stem: str) -> tuple[str, ...]:
    return tuple(f"{stem}.{suffix}" for suffix in ("npy", "csv", "parquet"))


LABELS = (*in_every_format("labels"), "distances.npy", "outliers.npy", "second_labels.npy")
#: In the order in which they appear. The last says that the others are complete.
FIT_RESULTS = (*LABELS, "centers.npy", "centers.csv", "report.html", MODEL_FILE, "settings.json")
DUPLICATES, SAMPLE, SIMILARITIES = "representatives", "sample", "similarities.npy"
CURATED = (*in_every_format(DUPLICATES), *in_every_format(SAMPLE), SIMILARITIES)
INDEX, INDEX_IDS = "index.faiss", "ids"
CHECKPOINT = "checkpoint.npz"

_HIDDEN = re.compile(r"[._][^=]*")  # but for a partition, such as _year=2024
_IDS = re.compile(rf"(.*\.)?{INDEX_IDS}\.(csv|parquet)")
_NOTES = re.compile(r"(README|LICEN[CS]E)([^.]*|\.txt|.*\.(md|rst|html|pdf))")


def _is_archive(path: Path) -> bool:
    """Whether it is a model or a checkpoint."""
    with zipfile.ZipFile(path) as archive:
        return "header.npy" in archive.namelist()


def _holds_labels(path: Path) -> bool:
    """Whether it is laid out as the commands write theirs."""
    if is_parquet(path):
        names = require("pyarrow.parquet", "cli").read_schema(path).names
        return names[1:3] == ["cluster", "squared_distance"] or names[1:2] == ["faiss_id"]
    if path.suffix == ".csv":
        with path.open("rb") as file:
            return bool(re.search(rb",cluster,squared_distance|,faiss_id\b", file.readline()))
    if path.name in LABELS and not path.with_name("distances.npy").exists():
        return False
    rows = np.lib.format.open_memmap(path.with_stem("labels") if path.name in LABELS else path, "r")
    return rows.ndim == 1 and rows.dtype.kind == "i"


def _is_result(path: Path) -> bool:
    """A name alone does not tell: a user's own data may be called sample.csv."""
    try:
        if path.name in (CHECKPOINT, MODEL_FILE):
            return _is_archive(path)
        if path.name == SIMILARITIES:
            return _holds_labels(path.with_stem(DUPLICATES))
        if path.name in (*LABELS, *CURATED) or _IDS.fullmatch(path.name):
            return _holds_labels(path)
        if path.suffix == Path(INDEX).suffix:
            return True
        return path.name in FIT_RESULTS and _is_archive(path.with_name(MODEL_FILE))
    except (*DAMAGE, OSError):  # reading it as data will say what is wrong
        return False


def _counting_order(path: Path) -> list[str]:
    """Puts part-2 before part-10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _is_hidden(path: Path, folder: Path) -> bool:
    return any(map(_HIDDEN.fullmatch, path.relative_to(folder).parts))


def _files_below(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        if not _is_hidden(Path(error.filename), folder):
            raise ValueError(f"cannot read {error.filename}: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=refuse, followlinks=True):
        yield from (Path(parent, name) for name in names)


def find_files(paths: Iterable[Path]) -> tuple[list[Path], list[str]]:
    """The files that are named, and the data in and below the folders; and notes on the rest."""
    files, passed = list[Path](), dict[str, list[str]]()
    for given in paths:
        found = []
        for path in sorted(_files_below(given), key=_counting_order) if given.is_dir() else ():
            if _is_hidden(path, given) or _NOTES.fullmatch(path.name):
                if path.suffix.lower() in ARRAYS + TABLES:
                    passed.setdefault("hidden, or notes", []).append(str(path))
            elif _is_result(path):
                passed.setdefault("results of fastlloyd", []).append(str(path))
            else:
                found.append(path)
        files += found or [given]
    return files, [f"Passed over ({why}): {listed(names, 10)}." for why, names in passed.items()]
