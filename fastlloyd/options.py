"""The one record of a fit's options, behind ``kmeans``, the estimators and the command line.

To add an option, give it a line in :class:`Options`, and a keyword of the same name in each
interface that offers it. Its default, its check and its place in ``settings`` follow from that.
"""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal, Self, get_args

import numpy as np

from .algorithms import ALGORITHMS
from .backends import DEVICES, METRICS
from .compatibility import FULL_FIT_ONLY, refuse_conflicts
from .constraints.limits import Limit, Limits
from .constraints.partition import Steering
from .data.checks import as_choice, as_count
from .loop.iterate import Rules
from .randomness import RandomStateLike

#: Takes a value and its name. Returns the value in its plain form, or raises.
Check = Callable[[Any, str], Any]

Init = Literal["auto", "k-means++", "hierarchical", "k-means||", "random"]
Algorithm = Literal["auto", "plain", "lloyd", "elkan", "hamerly", "yinyang", "cohort", "boxes"]
Metric = Literal["euclidean", "cosine"]
Device = Literal["cpu", "cuda"]
Empty = Literal["relocate", "keep"]
CountOrAuto = int | Literal["auto"]
INITS = get_args(Init)

_MAY_CONFLICT = ("batch_size", "standardize", *FULL_FIT_ONLY)

#: For ``n_init="auto"``, where the start is a matter of luck.
AUTO_RESTARTS = 10
#: For ``tol=None``. Mini-batches then stop only when the inertia does not fall, as in scikit-learn.
LLOYD_TOLERANCE = 1e-4


def _one_of(*choices: str) -> Check:
    return partial(as_choice, choices=choices)


def _or_none(check: Check) -> Check:
    return lambda value, name: None if value is None else check(value, name)


def _checked_on_use(value: Any, name: str) -> Any:
    return value


def _as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_ | None):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _as_callable(value: Any, name: str) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {value!r}")
    return value


def _as_init(value: Any, name: str) -> Any:
    """Centres are checked once the data is known."""
    return as_choice(value, name, INITS) if isinstance(value, str) else value


def _as_count_or_auto(value: Any, name: str) -> int | str:
    return as_choice(value, name, ["auto"]) if isinstance(value, str) else as_count(value, name)


def _as_not_negative(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def _as_positive(value: Any, name: str) -> float:
    if not (number := _as_not_negative(value, name)):
        raise ValueError(f"{name} must be above 0")
    return number


def _for_each_cluster(check: Check) -> Check:
    """None, one value for all, or a list."""

    def check_all(value: Any, name: str) -> Any:
        if np.ndim(value) != 1:
            return check(value, name)
        return [check(own, f"each {name}") for own in np.asarray(value).tolist()]

    return _or_none(check_all)


def _as_trim(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < 1:
        raise ValueError(f"{name} must be a share in [0, 1), such as 0.01, not {value}")
    return float(value)


def as_count_or_share(value: Any, name: str) -> int | float:
    if not isinstance(value, float | np.floating):
        return as_count(value, name, least=0)
    if not 0 < value <= 1:
        raise ValueError(f"{name} must be a number of rows or a share in (0, 1], not {value}")
    return float(value)


def _option(default: Any, check: Check, recorded: bool = True) -> Any:
    return field(default=default, metadata={"check": check, "recorded": recorded})


@dataclass(frozen=True, eq=False)
class Options:
    """Checked options. :func:`fastlloyd.kmeans` says what each one means."""

    n_clusters: int = _option(8, as_count)
    init: Any = _option("auto", _as_init)
    n_init: CountOrAuto = _option("auto", _as_count_or_auto)
    max_iter: int = _option(300, partial(as_count, least=0))
    #: None gives the default of its kind of fit.
    tol: float = _option(None, _or_none(_as_not_negative))
    random_state: RandomStateLike = _option(None, _checked_on_use)
    algorithm: Algorithm = _option("auto", _one_of("auto", *ALGORITHMS))
    metric: Metric = _option("euclidean", _one_of(*METRICS))
    empty: Empty = _option("relocate", _one_of(*get_args(Empty)))
    refine: bool = _option(False, _as_flag)
    size_min: Limit = _option(None, _for_each_cluster(partial(as_count, least=0)))
    size_max: Limit = _option(None, _for_each_cluster(as_count))
    weight_min: Limit = _option(None, _for_each_cluster(_as_not_negative))
    weight_max: Limit = _option(None, _for_each_cluster(_as_positive))
    trim: float = _option(0.0, _as_trim)
    train_size: int | float | None = _option(None, _or_none(as_count_or_share))
    n_local_trials: int | None = _option(None, _or_none(as_count))
    standardize: bool = _option(False, _as_flag)
    batch_size: int | None = _option(None, _or_none(as_count))
    # Where a fit runs and what it shows are no part of its settings.
    verify: bool = _option(False, _as_flag, recorded=False)
    n_threads: int | None = _option(None, _or_none(as_count), recorded=False)
    device: Device = _option("cpu", _one_of(*DEVICES), recorded=False)
    progress: bool = _option(False, _as_flag, recorded=False)
    callback: Callable[[Any], object] | None = _option(None, _or_none(_as_callable), recorded=False)
    track_inertia: bool = _option(False, _as_flag, recorded=False)

    def __post_init__(self) -> None:
        for option in fields(self):
            value = option.metadata["check"](getattr(self, option.name), option.name)
            object.__setattr__(self, option.name, value)
        self.refuse_conflicts()
        if self.limits:
            self.limits.check_order()
        if self.tol is None:
            object.__setattr__(self, "tol", 0.0 if self.batch_size else LLOYD_TOLERANCE)
        if self.batch_size:
            as_count(self.max_iter, "max_iter of a mini-batch fit")
            if isinstance(self.init, str) and self.init == "auto":  # it seeds on a small sample
                object.__setattr__(self, "init", "k-means++")

    @classmethod
    def among(cls, values: Mapping[str, Any], **changes: Any) -> Self:
        """The options among some named values, such as a call's arguments."""
        named = {option.name for option in fields(cls)} & values.keys()
        return cls(**{name: values[name] for name in named} | changes)

    def refuse_conflicts(self, *calls: str, rows: Any = None) -> None:
        """Raise unless the options in use work with each other, these calls and the rows."""
        used = [
            name
            for name in _MAY_CONFLICT
            if (value := getattr(self, name)) and value != getattr(Options, name)
        ]
        if isinstance(self.init, str):
            used.append(f"init={self.init!r}")
        else:
            used.append("centres as init" if self.given_centers else "init as a function")
        refuse_conflicts(*calls, *used, rows=rows, device=self.device)

    @property
    def given_centers(self) -> bool:
        """Whether ``init`` holds the starting centres themselves, or the first of them."""
        return not (isinstance(self.init, str) or callable(self.init))

    def restarts(self, auto: int = AUTO_RESTARTS) -> int:
        """``n_init``, resolved."""
        if self.given_centers and np.shape(self.init)[:1] >= (self.n_clusters,):
            return 1
        if isinstance(self.n_init, int):
            return self.n_init
        by_luck = not self.given_centers and (callable(self.init) or self.init == "random")
        return auto if by_luck else 1

    @property
    def limits(self) -> Limits | None:
        for least, most, by_weight in (
            (self.size_min, self.size_max, False),
            (self.weight_min, self.weight_max, True),
        ):
            if least not in (None, 0) or most is not None:
                return Limits(least, most, by_weight)
        return None

    @property
    def steering(self) -> Steering | None:
        return Steering(self.limits, self.trim) if self.limits or self.trim else None

    @property
    def rules(self) -> Rules:
        may_cycle = bool(self.steering and self.steering.may_cycle)
        tracked = self.track_inertia or may_cycle
        return Rules(
            self.max_iter, self.tol, self.empty == "relocate", tracked, may_cycle=may_cycle
        )

    def settings(self, **resolved: Any) -> dict[str, Any]:
        """The keywords of ``kmeans`` that repeat a fit, given what the fit has ``resolved``."""
        unused = FULL_FIT_ONLY if self.batch_size else ()
        recorded = {
            option.name: getattr(self, option.name)
            for option in fields(self)
            if option.metadata["recorded"] and option.name not in unused
        }
        return recorded | {"n_init": self.restarts()} | resolved
