"""python -m benchmarks [PART ...]. With no part: race the peers, and draw the charts."""

import sys
from functools import partial

from . import (
    awkward,
    bounded,
    charts,
    cluster,
    codebooks,
    curation,
    features,
    first_run,
    gpu,
    index,
    large,
    paths,
    race,
    scale,
    serving,
    threads,
    tight,
    work,
)

PARTS = {
    "large": lambda: charts.draw_large(large.race()),
    "scale": large.scale,
    "index": index.coded_lists,
    "lists": index.flat_lists,
    "race": lambda: charts.draw_race(race.race()),
    "default-fit": partial(race.race, default=True),
    "savings": lambda: charts.draw_savings(work.savings()),
    "peak": work.peak,
    "paths": paths.paths,
    "algorithms": work.algorithms,
    "threads": threads.threads,
    "busy": threads.beside_a_busy_process,
    "memory": scale.memory,
    "mapped": scale.mapped,
    "cliffs": awkward.cliffs,
    "types": awkward.small_types,
    "near-duplicates": curation.near_duplicates,
    "serving": serving.serving,
    "auto": scale.auto,
    "first-run": first_run.first_run,
    "small": scale.small_fits,
    "command-line": scale.command_line,
    "mini-batch": features.mini_batch,
    "sparse": features.sparse,
    "cosine": features.cosine,
    "faiss": features.like_faiss,
    "refine": features.refine,
    "seeding": features.seeding,
    "1d": codebooks.line,
    "batched": codebooks.batched,
    "quantizers": codebooks.quantizers,
    "equal-sizes": bounded.equal_sizes,
    "tight-limits": tight.tight_limits,
    "size-max": bounded.at_scale,
    "size-max-index": bounded.in_an_index,
    "trim": bounded.with_noise,
    "dask": cluster.dask_cluster,
    "dask-ml": cluster.dask_ml,
    "gpu": gpu.gpu,
}

if __name__ == "__main__":
    chosen = sys.argv[1:] or ["large", "race", "default-fit", "savings", "peak"]
    if not set(chosen) <= PARTS.keys():
        sys.exit(f"{__doc__}\nParts: {', '.join(PARTS)}")
    for name in chosen:
        print(f"\n## {name}", flush=True)
        PARTS[name]()
