"""A fit for callers who want only its centres."""

from dataclasses import replace

from ..arrays import Array
from ..loop.iterate import Rules
from ..options import Options
from ..protocols import Source
from .restarts import Opener
from .training import fit_source


class _CentersOnly(Options):
    @property
    def rules(self) -> Rules:
        # A run counts its clusters by their latest labels, so it needs to have made some.
        return replace(super().rules, score=False, label=self.max_iter == 0)


def fit_centers(source: Source, options: Options, opener: Opener) -> Array:
    """:func:`fit_source` for one start, without the passes that label and score its outcome."""
    return fit_source(source, _CentersOnly.among(vars(options), n_init=1), opener=opener).centers
