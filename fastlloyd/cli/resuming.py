"""A fit's identity: what must be unchanged for it to go on from a checkpoint.

Checkpoints on disk hold these names and digests, so they must stay as they are.
"""

import hashlib
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.blocks import block_rows, map_blocks
from ..data.checks import is_remote, is_sparse
from ..files.folders import CHECKPOINT
from ..fit.checkpoint import Checkpoint
from ..inputs import Inputs
from ..model.archive import read_archive, reporting_damage
from ..options import INITS, Options
from .console import say

#: In every checkpoint. Any other setting counts as None at its default, as in older checkpoints.
_ALWAYS = "n_init", "max_iter", "tol", "random_state", "metric", "empty", "train_size", "refine"
#: The algorithm changes no result, and the others are identified in their own ways.
_APART = "algorithm", "standardize", "n_clusters", "init"


def _digest(block: Any) -> bytes:
    digest = hashlib.sha256(repr((block.shape, block.dtype)).encode())
    for part in (block.indptr, block.indices, block.data) if is_sparse(block) else (block,):
        digest.update(np.ascontiguousarray(part).data)
    return digest.digest()


def _fingerprint(X: Any) -> str:
    """The same on one machine and on any cluster."""
    X = X.rechunk({0: block_rows(X)}) if is_remote(X) else X
    return hashlib.sha256(b"".join(map_blocks(_digest, X))).hexdigest()


def _identity(inputs: Inputs, options: Options) -> dict[str, Any]:
    settings = {name: getattr(options, name) for name in options.settings() if name not in _APART}
    init = options.init
    if options.given_centers:
        init = _fingerprint(inputs.scaling.apply(init) if inputs.scaling else init)
    return {
        **{
            name: value if name in _ALWAYS or value != getattr(Options, name) else None
            for name, value in settings.items()
        },
        "init": init,
        "k": options.n_clusters,
        "data": _fingerprint(inputs.X),
        "weights": None if inputs.weights is None else _fingerprint(inputs.weights[:, None]),
    }


def open_checkpoint(
    args: Namespace, inputs: Inputs, options: Options, resuming: bool
) -> tuple[Checkpoint, Options]:
    """Unless flags name them, a resumed fit keeps its seeding and search, whatever the default."""
    path = args.out / CHECKPOINT
    if resuming:
        header, _ = read_archive(path, "checkpoint")
        with reporting_damage(path, "checkpoint"):
            init, refine = header["identity"]["init"], header["identity"]["refine"]
        options = replace(options, init=init) if args.init is None and init in INITS else options
        options = replace(options, refine=bool(refine)) if args.refine is None else options
    checkpoint = Checkpoint(path, lambda: _identity(inputs, options), args.checkpoint_every)
    if resuming:
        checkpoint.load()
        done = sum(len(history) for _, history in checkpoint.runs.values())
        say(f"Resuming after {done} iterations.")
    return checkpoint, options
