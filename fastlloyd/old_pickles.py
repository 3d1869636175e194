"""Pickles of versions 0.2.0 and 0.3.0, which name each class by the private module that held it.

Later pickles name only public paths, so this list never grows.
"""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from .hierarchical.hierarchy import Hierarchy
from .model.base import are_unit
from .results import KMeansResult

_WORKFLOWS = "batched choose_k hierarchy line minibatch quantizers restarts result scaling"
#: Those that are gone, and their packages. ``pickle`` imports fastlloyd before it looks for one.
_OLD_MODULES = (
    "interfaces",
    "interfaces.estimators",
    "seeding.hierarchical",
    "seeding.hierarchical.tree",
    "workflows",
    *(f"workflows.{name}" for name in _WORKFLOWS.split()),
)


def _become(old: Any, cls: type, state: dict[str, Any]) -> None:
    vars(old).update(state)
    old.__class__ = cls


class _OldResult:
    def __setstate__(self, state: dict[str, Any]) -> None:
        _become(self, KMeansResult, state | {"metric": state["settings"]["metric"]})


class _OldHierarchy:
    def __setstate__(self, state: dict[str, Any]) -> None:
        # It did not record its metric. Cosine gave it unit vectors, and among those a row has the
        # same nearest one by either metric.
        *upper, (centers, parents) = state.pop("levels")
        metric = "cosine" if are_unit(centers) else "euclidean"
        own = {"centers": centers, "_parents": parents, "_upper": upper, "metric": metric}
        _become(self, Hierarchy, state | own)


class _Moved(ModuleType):
    """Every old module. A class that has not changed is found under its public name."""

    KMeansResult, Hierarchy = _OldResult, _OldHierarchy
    MiniBatch = SimpleNamespace  # 0.2.0's MiniBatchKMeans takes its state out of one

    def __getattr__(self, name: str) -> Any:
        if not name[:1].isupper():
            raise AttributeError(f"fastlloyd's private modules have moved, and {name} with them")
        return getattr(sys.modules["fastlloyd"], name)


def register_old_modules() -> None:
    sys.modules.update({f"fastlloyd.{name}": _Moved(f"fastlloyd.{name}") for name in _OLD_MODULES})
