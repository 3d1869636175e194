from unittest import mock

import numpy as np
import oracle
import plain_hierarchy
import pytest
from scipy.sparse import csr_array
from support import AWKWARD, assert_same, awkward, blobs
from unkind import FAMILIES, unkind, with_copies, zipf

import fastlloyd
from fastlloyd.backends import dense, local_source
from fastlloyd.fit.starts import resolve_init
from fastlloyd.hierarchical import build, cooling, neighbours, starved, stretch, stuck, swaps, tree
from fastlloyd.hierarchical import size_max as capping
from fastlloyd.hierarchical.steps import Clusters
from fastlloyd.kernels.runtime.threads import Team

SMALL = plain_hierarchy.Sizes(
    flat=3, branching=4, sample=6, neighbours=5, region=12, stretches=((2, 3), (3, 5)), hubs=(8, 3)
)

pytestmark = pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")


@pytest.fixture
def small(monkeypatch):
    """Numbers under which 40 clusters have three levels, samples, regions and short lists."""
    monkeypatch.setattr(tree, "FLAT_CLUSTERS", SMALL.flat)
    monkeypatch.setattr(tree, "BRANCHING", SMALL.branching)
    monkeypatch.setattr(tree, "SAMPLE_ROWS", SMALL.sample)
    monkeypatch.setattr(neighbours, "NEIGHBOURS", SMALL.neighbours)
    monkeypatch.setattr(neighbours, "REGION", SMALL.region)
    monkeypatch.setattr(swaps, "BATCH_VALUES", 0)
    monkeypatch.setattr(stuck, "STRETCHES", SMALL.stretches)
    monkeypatch.setattr(stretch, "HUB_CLUSTERS", SMALL.hubs[0])
    monkeypatch.setattr(stretch, "HUB_COLUMNS", SMALL.hubs[1])


def check_against_twin(X, k, passes, sizes=SMALL, weights=None, metric="euclidean", seed=0):
    found = fastlloyd.hierarchy(
        X, k, passes=passes, sample_weight=weights, metric=metric, random_state=seed, n_threads=3
    )
    own_seed = np.random.RandomState(seed).randint(2**32, dtype=np.uint32)
    plain = plain_hierarchy.hierarchy(X, k, own_seed, passes, weights, metric == "cosine", sizes)
    for level, (centers, parents) in zip(found.levels, plain.levels, strict=True):
        np.testing.assert_array_equal(level.centers, centers)
        np.testing.assert_array_equal(level.parents, parents)
    np.testing.assert_array_equal(found.labels, plain.labels)
    return plain


@pytest.mark.parametrize("kind", AWKWARD)
def test_it_follows_the_rules(small, kind, screen_kind):
    check_against_twin(awkward(kind, 200, 3), 40, 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_weights_cosine_and_swaps_follow_them(small, dtype, metric):
    random = np.random.default_rng(1)
    weights = random.random(250) ** 4 * (random.random(250) > 0.2)
    X = blobs(250, 4, clusters=30, dtype=dtype, spread=9)
    assert check_against_twin(X, 30, "auto", weights=weights, metric=metric).swaps > 0


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("family", ["one-hot pairs", "copies by Zipf's law", "two blobs a cluster"])
@pytest.mark.parametrize("weighted", [False, True])
def test_stuck_rows_are_freed_by_them(small, family, metric, weighted):
    X = unkind(family, 240, 16, 30)
    weights = np.random.default_rng(1).random(240) ** 2 if weighted else None
    plain = check_against_twin(X, 30, "auto", weights=weights, metric=metric)
    assert plain.reseeded and plain.swaps
    if weighted:
        check_cooling_against_twin(X, 30, weights, metric)


def check_cooling_against_twin(X, k, weights=None, metric="euclidean", aim="lloyd"):
    aims = {"lloyd": build.FOR_LLOYD, "labels": build.FOR_LABELS}
    plan = build.plan_hierarchy(k, None, np.random.RandomState(0), aims[aim])
    found = plan(local_source(X, weights, metric, Team(3)), lambda: None)
    seed = np.random.RandomState(0).randint(2**32, dtype=np.uint32)
    plain = plain_hierarchy.hierarchy(X, k, seed, "auto", weights, metric == "cosine", SMALL, aim)
    np.testing.assert_array_equal(found.levels[-1].centers, plain.levels[-1][0])
    np.testing.assert_array_equal(found.labels, plain.labels)
    return found


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("aim", ["lloyd", "labels"])
def test_hartigans_passes_follow_them(small, kind, aim):
    check_cooling_against_twin(awkward(kind, 100, 6), 12, aim=aim)


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "dtype"), [("euclidean", "f8"), ("cosine", "f4")])
def test_weighted_rows_are_cooled_and_refined_by_them(small, metric, dtype):
    random = np.random.default_rng(1)
    weights = random.random(150) ** 4 * (random.random(150) > 0.2)
    X = blobs(150, 12, clusters=40, dtype=dtype, spread=1)
    check_cooling_against_twin(X, 20, weights, metric)
    options = {"sample_weight": weights, "metric": metric, "init": "random", "n_init": 1}
    fit = fastlloyd.kmeans(X, 20, random_state=0, **options)
    source, centers = local_source(X, weights, metric, Team(3)), fit.centers.astype(float)
    found = build.refine_by_swaps(source, centers, fit.labels, 7, lambda: None)
    plain = plain_hierarchy.refined(X, centers, fit.labels, 7, weights, metric == "cosine", SMALL)
    np.testing.assert_array_equal(found.levels[-1].centers, plain.levels[-1][0])
    np.testing.assert_array_equal(found.labels, plain.labels)
    assert plain.swaps


def test_hartigans_passes_end_lower_and_spare_lloyds_iterations():
    X = np.random.default_rng(0).standard_normal((8000, 48), np.float32)
    plain = fastlloyd.kmeans(X, 200, init=fastlloyd.hierarchy(X, 200, random_state=0).centers)
    cooled = fastlloyd.kmeans(X, 200, init="hierarchical", random_state=0)
    assert cooled.inertia < 0.99 * plain.inertia and cooled.n_iter < plain.n_iter


def test_an_index_reads_fewer_rows_than_with_the_centres_of_least_inertia():
    """Directions in topics that are tight or loose, as embeddings are."""
    random = np.random.default_rng(0)
    topics = random.integers(3000, size=21_000) ** 2 // 3000
    X = random.normal(size=(3000, 64))[topics]
    X += random.normal(size=X.shape) * random.uniform(0.2, 1.2, 3000)[topics, None]
    queries, X = np.split(X / np.linalg.norm(X, axis=1, keepdims=True), [1000])
    truth = fastlloyd.nearest(queries, X, 10)[0]

    def rows_read(centers):
        labels, probes = (
            fastlloyd.nearest(X, centers)[0],
            fastlloyd.nearest(queries, centers, 200)[0],
        )
        recalls = (labels[truth][:, :, None] == probes[:, None]).cumsum(axis=2).mean(axis=(0, 1))
        return np.interp(
            0.8, recalls, np.bincount(labels, minlength=200)[probes].cumsum(axis=1).mean(axis=0)
        )

    fit = fastlloyd.kmeans(X, 200, init="hierarchical", max_iter=0, random_state=0)
    index = fastlloyd.hierarchy(X, 200, random_state=0)
    assert rows_read(index.centers) < 0.95 * rows_read(fit.centers)
    assert fit.inertia < index.assign(X).inertia < 1.05 * fit.inertia


def test_clusters_that_stand_still_cost_hartigans_passes_nothing():
    X = np.repeat(np.eye(40) * 100, 50, axis=0) + np.random.default_rng(0).normal(size=(2000, 40))
    with mock.patch.object(
        Clusters, "take_turns", autospec=True, side_effect=Clusters.take_turns
    ) as turns:
        fastlloyd.kmeans(X, 40, init="hierarchical", random_state=0)
    assert 0 < turns.call_count <= len(cooling.FULL.optimisms)  # none after the swaps' own


@pytest.mark.parametrize(("n", "k"), [(1, 1), (50, 1), (50, 2), (40, 40), (300, 140)])
def test_the_real_numbers_and_the_ends_of_k(n, k):
    check_against_twin(blobs(n, 2), k, 3, plain_hierarchy.Sizes())


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_starved_centres_are_reseated_by_them(monkeypatch, metric):
    X = np.random.default_rng(0).normal(size=(1200, 48)).astype("f4")
    X *= np.random.default_rng(1).uniform(0.7, 1.3, (1200, 1))
    X[:, 0] += 5 * (metric == "cosine")
    check_against_twin(X, 30, 0, plain_hierarchy.Sizes(), metric=metric)

    def count_starved():
        found = fastlloyd.hierarchy(X, 30, passes=0, metric=metric, random_state=0)
        return np.count_nonzero(np.bincount(found.labels, minlength=30) < 10)

    reseated = count_starved()
    monkeypatch.setattr(starved, "PAYOFF", 1e9)
    assert reseated < count_starved()


def test_a_small_far_cluster_keeps_its_centre_beside_a_heavy_tight_one():
    X = np.r_[np.zeros((2000, 8)), np.repeat(np.eye(8) * 50, 2, axis=0)]
    X += np.random.default_rng(0).normal(size=X.shape) * 1e-4
    found = fastlloyd.hierarchy(X, 24, passes=0, random_state=0)
    assert np.abs(found.centers[found.labels] - X).max() < 1


def test_levels_grow_with_k():
    assert [tree.level_sizes(k) for k in (32, 33, 16_384, 262_144)] == [
        [32],
        [8, 33],
        [181, 16_384],
        [80, 6501, 262_144],
    ]


def test_one_answer_for_any_threads_type_and_place(tmp_path):
    X = np.random.default_rng(0).integers(256, size=(6000, 40), dtype=np.uint8)
    np.save(tmp_path / "x.npy", X)
    forms = (X, 1), (X.astype("f4"), 2), (np.load(tmp_path / "x.npy", mmap_mode="r"), 7)
    trees = [fastlloyd.hierarchy(rows, 300, random_state=0, n_threads=t) for rows, t in forms]
    assert len({(t.centers.tobytes(), t.labels.tobytes(), t.passes) for t in trees}) == 1


def test_it_starts_exact_lloyd(algorithm):
    X = blobs(3000, 20, clusters=150, dtype=np.float32)

    def start_for(aim):
        plan = build.plan_hierarchy(200, None, np.random.RandomState(5), aim)
        return plan(local_source(X, None, "euclidean", Team(1)), lambda: None).levels[-1].centers

    start, cooled = start_for(build.FOR_LABELS).astype("f4"), start_for(build.FOR_LLOYD)
    options = {"init": "hierarchical", "random_state": 5, "algorithm": algorithm}
    labelled = fastlloyd.kmeans(X, 200, max_iter=0, **options)
    np.testing.assert_array_equal(labelled.centers, start, strict=True)
    np.testing.assert_array_equal(labelled.labels, oracle.distances(X, start).argmin(axis=1))
    assert_same(fastlloyd.kmeans(X, 200, **options), fastlloyd.kmeans(X, 200, init=cooled))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("family", ["one-hot pairs", "copies by Zipf's law"])
def test_merged_copies_give_the_bits_of_all_the_rows(family, metric):
    X, options = unkind(family, 16_384, 32, 300), {"metric": metric, "random_state": 0}
    with mock.patch.object(dense, "DistinctRows", wraps=dense.DistinctRows) as merged:
        start = fastlloyd.kmeans(X, 300, init="hierarchical", max_iter=0, **options)
    assert merged.called
    options |= {"init": "hierarchical"}
    assert_same(start, fastlloyd.kmeans(X, 300, algorithm="lloyd", max_iter=0, **options))
    options |= {"refine": True}
    unmerged = fastlloyd.kmeans(X, 300, algorithm="lloyd", **options)
    assert_same(fastlloyd.kmeans(X, 300, **options), unmerged)


@pytest.mark.parametrize("passes", [0, 1, "auto"])
@pytest.mark.parametrize("distinct", [1024, 5000])
def test_enough_distinct_rows_leave_no_cluster_empty(distinct, passes):
    X = with_copies(np.random.default_rng(0), blobs(distinct, 16), 60_000, zipf(distinct))
    found = fastlloyd.hierarchy(X, 1024, passes=passes, random_state=0)
    assert len(np.unique(found.labels)) == len(np.unique(found.centers, axis=0)) == 1024


@pytest.mark.parametrize("passes", [0, "auto"])
def test_fewer_distinct_rows_than_clusters_give_a_warning(passes):
    X = np.tile(blobs(200, 3), (20, 1))
    with pytest.warns(fastlloyd.EmptyClusterWarning, match="only 200 of the 470 clusters") as told:
        found = fastlloyd.hierarchy(X, 470, passes=passes, random_state=0)
    assert told[0].filename == __file__
    assert len(found.centers) == 470 and (found.centers[found.labels] == X).all()


@pytest.mark.parametrize("options", [{"passes": 0}, {"passes": 3}, {"size_max": 25}])
@pytest.mark.parametrize("copies", [False, True])
def test_cosine_centres_have_unit_length(options, copies):
    X = blobs(20_480, 16, clusters=1024, dtype=np.float32, spread=30)
    X = np.tile(X[:640], (32, 1)) if copies else X
    for level in fastlloyd.hierarchy(X, 1024, metric="cosine", random_state=0, **options).levels:
        np.testing.assert_allclose(np.linalg.norm(level.centers, axis=1), 1, atol=1e-6)


def test_size_max_packs_copies_without_searching_among_them():
    X = blobs(6000, 8, clusters=50)
    X[::3] = 0
    with mock.patch.object(capping, "spill", wraps=capping.spill) as spill:
        found = fastlloyd.hierarchy(X, 300, size_max=30, random_state=0)
    assert np.bincount(spill.call_args.args[2][::3]).max() == 30  # no copy is left to spill
    assert np.bincount(found.labels).max() == 30
    assert np.count_nonzero(~found.centers.any(axis=1)) >= 2000 // 30


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("n", "d", "k"), [(16_384, 16, 1024), (16_384, 64, 1024), (32_768, 128, 512)]
)
def test_the_default_start_is_as_good_as_k_means_plus_plus(family, n, d, k):
    X = unkind(family, n, d, k)
    ours, theirs = (
        fastlloyd.kmeans(X, k, init=init, random_state=0) for init in ("auto", "k-means++")
    )
    assert ours.settings["init"] == "hierarchical"
    assert ours.inertia <= 1.02 * theirs.inertia


@pytest.mark.parametrize("family", ["near copies", "barely k distinct rows", "two blobs a cluster"])
def test_so_it_is_where_rows_are_stuck_on_the_sphere(family):
    X, options = unkind(family, 16_384, 64, 1024), {"metric": "cosine", "random_state": 0}
    theirs = fastlloyd.kmeans(X, 1024, init="k-means++", **options)
    assert fastlloyd.kmeans(X, 1024, **options).inertia <= theirs.inertia


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["heavy_tails", "sentinel", "far_groups", "separate"])
def test_it_is_as_good_as_k_means_plus_plus_on_uneven_data(kind):
    X = blobs(8000, 8, clusters=300, spread=8) if kind == "separate" else awkward(kind, 8000, 8)
    ours, theirs = (
        np.mean([fastlloyd.kmeans(X, 300, init=init, random_state=s).inertia for s in range(8)])
        for init in ("hierarchical", "k-means++")
    )
    assert ours <= 1.003 * theirs


def test_a_cluster_of_many_far_off_rows_is_split_by_them(small):
    check_against_twin(np.r_[blobs(200, 24), 1e9 * np.eye(24)], 40, "auto")


def test_fill_values_get_their_centres_even_if_they_need_most_of_them():
    X = unkind("300 cells of 1e20", 20_000, 256, 256)
    ours, theirs = (
        fastlloyd.kmeans(X, 256, init=init, random_state=0).inertia
        for init in ("hierarchical", "k-means++")
    )
    assert ours <= 1.02 * theirs < 1e20


def test_auto_picks_by_shape_and_settings_record_it():
    X = blobs(20_000, 64, dtype=np.float32)
    for k, picked in ((8, "k-means++"), (1024, "hierarchical")):
        fit = fastlloyd.kmeans(X, k, max_iter=1, random_state=0)
        assert fit.settings["init"] == picked
        assert_same(fastlloyd.kmeans(X, **fit.settings), fit)
    assert fastlloyd.KMeans().init == "k-means++"
    assert fastlloyd.kmeans(X[:, :2], 1024, max_iter=0).settings["init"] == "k-means++"


@pytest.mark.parametrize(
    ("n", "d", "k", "picked"),
    [
        (60_000, 50, 1000, "hierarchical"),
        (65_536, 64, 256, "hierarchical"),
        (65_536, 63, 256, "k-means++"),
        (70_000, 128, 255, "k-means++"),
        (16_000, 50, 1000, "k-means++"),
        (40_000, 2, 4095, "k-means++"),
        (40_000, 2, 4096, "hierarchical"),
    ],
)
def test_the_edges_of_auto(n, d, k, picked):
    assert resolve_init("auto", mock.Mock(n=n, d=d), k) == picked


def test_sparse_rows_are_refused_by_name_and_auto_does_without():
    X = csr_array(blobs(20_000, 64))
    for fit in (fastlloyd.hierarchy, lambda *args: fastlloyd.kmeans(*args, init="hierarchical")):
        with pytest.raises(ValueError, match="hierarch.*sparse"):
            fit(X, 50)
    assert fastlloyd.kmeans(X, 1024, max_iter=0).settings["init"] == "k-means++"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"passes": -1}, "passes"), ({"passes": "all"}, "passes"), ({"n_clusters": 99}, "more than")],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fastlloyd.hierarchy(blobs(50, 2), **{"n_clusters": 5} | options)


def test_progress(capsys):
    fastlloyd.hierarchy(blobs(500, 2), 50, progress=True)
    assert "hierarchy" in capsys.readouterr().err
