"""The driver's side of the shards: placing them, and asking all of them one question."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...extras import require
from ...kernels.memory import Array
from .layout import Layout
from .messages import STALE, Stamp, Whole, merge_answers
from .shard import Shard, serve_all

dask, distributed = require("dask", "dask"), require("distributed", "dask")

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

    def submit(self, function: Callable[..., Any], *args: Any, home: str | None = None) -> Any:
        return submit(self.client, function, *args, home=home)

    def when_ready(self) -> "Cluster":
        try:
            distributed.wait(self.shards)
            for shard in self.shards:
                if shard.status == "error":
                    shard.result()
        except BaseException:
            self.close()
            raise
        return self

    def close(self) -> None:
        """Free what is on the workers, as a traceback may keep the futures alive for long."""
        for future in (*self.shards, *self._answers):
            future.release()

    def _place(self) -> None:
        """Share the shards out evenly when the workers change, moving as few as possible."""
        workers = live_workers(self.client)
        if workers == self._workers:
            return
        self._workers, holders = workers, self.client.who_has(self.shards)
        fair, load = -(-len(self.shards) // len(workers)), dict.fromkeys(workers, 0)
        self._homes = {}
        for number, shard in enumerate(self.shards):
            for home in [w for w in holders.get(shard.key, ()) if load.get(w, fair) < fair][:1]:
                self._homes[number], load[home] = home, load[home] + 1
        for number in set(range(len(self.shards))) - self._homes.keys():
            home = self._homes[number] = min(load, key=load.__getitem__)
            load[home] += 1

    def _serve(self, numbers: list[int], own: list[Any], merge: Any, name: str, args: Any) -> Any:
        home = self._homes[numbers[0]]
        shards, threads = (
            [self.shards[number] for number in numbers],
            self._threads or self._workers[home],
        )
        return self.submit(
            serve_all, shards, own, self.whole, threads, merge, name, *args, home=home
        )

    def _ask_once(
        self, name: str, args: Any, own: Mapping[int, tuple[Any, ...]], merge: Any
    ) -> Any:
        self._place()
        args = [
            self.submit(np.asarray, a)
            if getattr(a, "nbytes", 0) > _SHARED_BYTES and len(self._workers) > 2
            else a
            for a in args
        ]
        groups = defaultdict(list)
        for number in own:
            groups[self._homes[number]].append(number)
        futures = [
            self._serve(numbers, [own[n] for n in numbers], merge, name, args)
            for numbers in groups.values()
        ]
        while merge and len(futures) > FAN_IN:
            futures = [
                self.submit(merge_answers, merge, futures[i : i + FAN_IN])
                for i in range(0, len(futures), FAN_IN)
            ]
        # Only now are the last answers freed. The client pauses 10 ms after each batch of
        # messages, so freeing them first would hold up this request.
        self._answers = futures
        answers = self.client.gather(futures)

        def in_order(parts: list[list[Any]]) -> list[Any]:
            found = {
                n: answer
                for numbers, part in zip(groups.values(), parts, strict=True)
                for n, answer in zip(numbers, part, strict=True)
            }
            return [found[number] for number in own]

        return merge_answers(merge or in_order, answers)

    def ask(
        self,
        name: str,
        *args: Any,
        own: Mapping[int, tuple[Any, ...]] | None = None,
        merge: Callable[[list[Any]], Any] | None = None,
    ) -> Any:
        """Call a method of every shard, or of those with ``own`` arguments.

        The answers are listed, or merged in a tree. A stamp's means of restoring its state is
        sent only if some shard turns out to need it.
        """
        own = dict.fromkeys(range(len(self.shards)), ()) if own is None else own
        light = [arg._replace(restore=None) if isinstance(arg, Stamp) else arg for arg in args]
        if (answer := self._ask_once(name, light, own, merge)) is STALE:
            answer = self._ask_once(name, args, own, merge)
        return answer

    def leave(self, name: str, *args: Any) -> list[Any]:
        """Like :meth:`ask`, but each shard's answer stays on the cluster, as a future."""
        self._place()
        futures = [
            self._serve([number], [()], _only, name, args) for number in range(len(self.shards))
        ]
        distributed.wait(futures)
        return futures

    def subset(self, positions: Array) -> "Cluster":
        layout = self.layout.subset(positions)
        shards = [
            self.submit(
                Shard.subset, self.shards[old], positions[at], layout.edges[layout.pieces_of(new)]
            )
            for new, (old, at) in enumerate(self.layout.split(positions).items())
        ]
        whole = self.whole._replace(n=len(positions))
        return Cluster(self.client, shards, layout, whole, self._threads).when_ready()


def live_workers(client: Any) -> dict[str, int]:
    """Each worker's threads, once there is any worker."""
    while not (workers := client.nthreads()):
        client.wait_for_workers(1)
    return workers


def _only(answers: list[Any]) -> Any:
    return answers[0]


def submit(client: Any, function: Callable[..., Any], *args: Any, home: str | None = None) -> Any:
    place = {"workers": [home], "allow_other_workers": True} if home else {}
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        return client.submit(function, *args, key=f"fastlloyd-{uuid.uuid4().hex}", **place)
