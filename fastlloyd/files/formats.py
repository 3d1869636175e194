"""The formats of the input files, by their names."""

from pathlib import Path

VECTORS = {".fvecs": "<f4", ".bvecs": "u1"}
ARRAYS = (".npy", ".npz", *VECTORS)
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", ".txt", *PARQUET)


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET


def are_tables(paths: list[Path]) -> bool:
    for path in paths:
        if not path.is_file():
            raise ValueError(f"{path} is not a file, nor a folder with files of data")
        if path.suffix.lower() not in ARRAYS + TABLES:
            raise ValueError(
                f"cannot tell the format of {path}: its name should end in one of "
                f"{', '.join(ARRAYS + TABLES)}"
            )
    tabular = {path.suffix.lower() in TABLES for path in paths}
    if len(tabular) > 1:
        raise ValueError("tables and arrays cannot be mixed in one data set")
    return tabular.pop()
