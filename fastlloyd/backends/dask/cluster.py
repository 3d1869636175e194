"""The driver's side of the shards: placing them, and asking all of them one question."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np

from ...arrays import Array, ceil_div
from .graph import Graph, distributed, finish, live_workers, release
from .layout import Layout
from .messages import STALE, Held, Merge, Method, Stamp, Whole, merge_answers
from .shard import Shard, serve_all

#: Answers merged by one task of the tree.
FAN_IN = 8
#: A larger argument is sent once and passed from worker to worker.
_SHARED_BYTES = 1 << 20


class Cluster:
    def __init__(
        self, client: Any, shards: list[Any], layout: Layout, whole: Whole, threads: int | None
    ) -> None:
        self.client, self.shards, self.layout = client, shards, layout
        self.whole, self._threads = whole, threads
        self._workers: dict[str, int] = {}
        self._homes: dict[int, str] = {}
        self._answers: list[Any] = []
        self._left: WeakSet[Any] = WeakSet()
        try:
            finish(client, shards)
            self._place()
        except BaseException:
            release(shards)
            raise

    def close(self, failed: bool) -> None:
        """What :meth:`leave` made stays for the user, unless the call has failed."""
        release([*self.shards, *self._answers, *(self._left if failed else ())])

    def _place(self) -> None:
        """Share the shards out evenly when the workers change, moving as few as possible."""
        workers = live_workers(self.client)
        if workers == self._workers:
            return
        self._workers, holders = workers, self.client.who_has(self.shards)
        fair, load = ceil_div(len(self.shards), len(workers)), dict.fromkeys(workers, 0)
        self._homes = {}
        for number, shard in enumerate(self.shards):
            for home in [w for w in holders.get(shard.key, ()) if load.get(w, fair) < fair][:1]:
                self._homes[number], load[home] = home, load[home] + 1
        for number in set(range(len(self.shards))) - self._homes.keys():
            home = self._homes[number] = min(load, key=load.__getitem__)
            load[home] += 1

    def _request(
        self,
        groups: list[Mapping[int, tuple[Any, ...]]],
        merge: Merge | None,
        method: Method,
        args: Any,
    ) -> tuple[Graph, list[Any]]:
        """A task for each group of shards that have one home."""
        graph, tasks = Graph(), []
        shared = len(self._workers) > 2
        held = [arg.futures or [None] * len(self.shards) for arg in args if isinstance(arg, Held)]
        args = [
            graph.add(np.asarray, a) if shared and getattr(a, "nbytes", 0) > _SHARED_BYTES else a
            for a in args[len(held) :]
        ]
        for own in groups:
            home = self._homes[min(own)]
            threads = self._threads or self._workers[home]
            serve = partial(serve_all, own, self.whole, threads, merge, method)
            parts = [part[n] for n in own for part in (self.shards, *held)]
            tasks.append(graph.add(serve, parts, *args, home=home))
        return graph, tasks

    def _ask_once(
        self, method: Method, args: Any, own: Mapping[int, tuple[Any, ...]], merge: Merge | None
    ) -> list[Any]:
        groups: dict[str, dict[int, tuple[Any, ...]]] = defaultdict(dict)
        for number in own:
            groups[self._homes[number]][number] = own[number]
        graph, tasks = self._request(list(groups.values()), merge, method, args)
        while merge and len(tasks) > FAN_IN:
            tasks = [
                graph.add(merge_answers, merge, tasks[i : i + FAN_IN])
                for i in range(0, len(tasks), FAN_IN)
            ]
        # All else waits until the workers are busy, even freeing the last answers: the client
        # pauses for 10 ms after each batch of messages.
        self._answers = graph.start(self.client, tasks)
        self._place()
        answers = [done[1] for done in distributed.as_completed(self._answers, with_results=True)]
        if any(future.cancelled() for future in self._answers):
            raise RuntimeError(
                "the cluster cancelled the work, or lost chunks of X that it cannot compute "
                "again, such as scattered ones"
            )
        return answers

    def collect(
        self,
        method: Method,
        *args: Any,
        merge: Merge | None,
        own: Mapping[int, tuple[Any, ...]] | None = None,
    ) -> list[Any]:
        """Call a method of every shard, or of those with ``own`` arguments.

        With ``merge``, the answers are merged in a tree, down to a few. A stamp's means of
        restoring its state is sent only if some shard turns out to need it.
        """
        own = dict.fromkeys(range(len(self.shards)), ()) if own is None else own
        light = [arg._replace(restore=None) if isinstance(arg, Stamp) else arg for arg in args]
        answers = self._ask_once(method, light, own, merge)
        if any(answer is STALE for answer in answers):
            answers = self._ask_once(method, args, own, merge)
        return answers

    def ask(self, method: Method, *args: Any, merge: Merge) -> Any:
        return merge(self.collect(method, *args, merge=merge))

    def ask_each(
        self, method: Method, *args: Any, own: Mapping[int, tuple[Any, ...]] | None = None
    ) -> list[Any]:
        """Each shard's answer, in the order of ``own``."""
        own = dict.fromkeys(range(len(self.shards)), ()) if own is None else own
        found = ChainMap(*self.collect(method, *args, merge=None, own=own))
        return [found[number] for number in own]

    def leave(self, method: Method, *args: Any) -> list[Any]:
        """Each shard's answer stays on the cluster, as a future."""
        graph, tasks = self._request(
            [{n: ()} for n in range(len(self.shards))], _only, method, args
        )
        self._left.update(futures := graph.start(self.client, tasks))
        finish(self.client, futures)
        return futures

    def apply(self, function: Callable[[Any], Any], futures: list[Any]) -> list[Any]:
        """A function of each answer that was left on the cluster."""
        self._left.update(results := self.client.map(function, futures, pure=False))
        return results

    def subset(self, positions: Array) -> "Cluster":
        layout, graph = self.layout.subset(positions), Graph()
        tasks = [
            graph.add(
                Shard.subset, self.shards[old], positions[at], layout.edges[layout.pieces_of(new)]
            )
            for new, (old, at) in enumerate(self.layout.split(positions).items())
        ]
        whole = self.whole._replace(n=len(positions))
        return Cluster(self.client, graph.start(self.client, tasks), layout, whole, self._threads)


def _only(answers: list[Any]) -> Any:
    return answers[0]
