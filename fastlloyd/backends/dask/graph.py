"""Tasks that go to the scheduler in one message, each with a worker that it should run on."""

import threading
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from ...extras import require

dask, distributed, highlevelgraph, task_spec = (
    require(name, "dask")
    for name in ("dask", "distributed", "dask.highlevelgraph", "dask.task_spec")
)

#: Dask's settings are global: two threads would restore each other's.
_SETTINGS = threading.Lock()


class Graph:
    def __init__(self) -> None:
        self._name = f"fastlloyd-{uuid.uuid4().hex}"
        self._tasks: dict[Any, Any] = {}
        self._homes: dict[Any, list[str]] = {}

    def add(self, function: Callable[..., Any], *args: Any, home: str | None = None) -> Any:
        """A reference to the result. References and futures may be arguments, alone or in lists."""
        key = self._name, len(self._tasks)
        args = tuple(task_spec.List(*arg) if isinstance(arg, list) else arg for arg in args)
        self._tasks[key] = task_spec.Task(key, function, *args)
        self._homes[key] = [home] if home else []
        return task_spec.TaskRef(key)

    def start(self, client: Any, wanted: list[Any]) -> list[Any]:
        """The futures of some references."""
        places = {"workers": self._homes.get, "allow_other_workers": True}
        layer = highlevelgraph.MaterializedLayer(self._tasks, annotations=places)
        graph = highlevelgraph.HighLevelGraph({self._name: layer}, {self._name: set()})
        with _SETTINGS, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return client.get(graph, [task.key for task in wanted], sync=False)


def live_workers(client: Any) -> dict[str, int]:
    """Each worker's threads, once there is any worker."""
    while not (workers := client.nthreads()):
        client.wait_for_workers(1)
    return workers


def finish(client: Any, futures: list[Any]) -> None:
    """Wait for results without fetching them, and raise if any failed."""
    distributed.wait(futures)
    client.gather([future for future in futures if future.status == "error"])


def release(futures: Iterable[Any]) -> None:
    """Free results now, as a traceback may keep their futures alive for long."""
    for future in futures:
        future.release()
