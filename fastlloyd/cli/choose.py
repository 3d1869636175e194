"""``fastlloyd choose-k``."""

import math
from argparse import Namespace
from contextlib import nullcontext

from ..compatibility import LIMITS
from ..files.folders import CHECKPOINT, FIT_RESULTS
from ..selection.choose_k import choose_k
from .console import Answer, say
from .flags import FLAGS, options_of
from .inputs import files_read, inputs_of, open_data
from .publish import staged
from .results import write_results

#: A start from a file and limits suit one k, and the criteria need full, local fits.
_NOT_TAKEN = "init", *LIMITS, "trim", "batch_size", "device"
OPTIONS = [name for name in FLAGS if name not in _NOT_TAKEN]


def run(args: Namespace) -> Answer:
    """Try several numbers of clusters, and show what each criterion picks."""
    options = options_of(args)
    keywords = {name: getattr(options, name) for name in (*OPTIONS, "progress")}
    del keywords["standardize"]  # done once, for all of the fits
    names = CHECKPOINT, *FIT_RESULTS
    with (
        staged(args.out, names, files_read(args), args.force)
        if args.out
        else nullcontext() as stage,
        open_data(args, stage) as data,
    ):
        inputs = inputs_of(data, args, stage)
        choice = choose_k(inputs.X, args.ks, sample_weight=data.weights, **keywords)
        repeat = f"-k K --{'no-' * (not options.refine)}refine --seed {options.random_state}"
        choice.repeat = f"To repeat any k, give fit the same files and options, and {repeat}"
        text = repr(choice)
        if stage:
            if choice.best is None:
                say(text)
                raise ValueError(f"no k is suggested, so nothing is saved in {args.out}: use fit")
            write_results(choice.results[choice.best], data, inputs.scaling, args, stage)
            text += f"\nThe results for k = {choice.best} are in {args.out}"
    table = {
        name: [value if math.isfinite(value) else None for value in values.tolist()]
        for name, values in choice.table.items()
    }
    verdict = {"best": choice.best, "picks": choice.picks, "notes": choice.notes}
    return {**data._describe(), **verdict, "table": table, "repeat": repeat}, text
