"""``fastlloyd example``."""

import csv
import io
from argparse import Namespace

from ..extras import require
from .console import Answer
from .publish import OutputError


def run(args: Namespace) -> Answer:
    """Write a small real table to try: 178 wines (Forina et al., UCI), from scikit-learn."""
    wines = require("sklearn.datasets", "sklearn").load_wine()
    rows = [
        ["wine", *wines.feature_names],
        *([f"W{i + 1:03}", *row] for i, row in enumerate(wines.data.tolist())),
    ]
    csv.writer(text := io.StringIO()).writerows(rows)
    try:
        if not args.file.exists() or args.file.read_bytes() != text.getvalue().encode():
            with args.file.open("x", newline="") as file:
                file.write(text.getvalue())
    except OSError as error:
        raise OutputError(f"cannot write {args.file}: {error.strerror}") from None
    return {
        "file": str(args.file),
        "rows": len(wines.data),
    }, f"Wrote {len(wines.data)} wines to {args.file}"
