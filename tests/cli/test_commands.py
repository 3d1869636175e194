import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import blobs, run_python, start_python

import fastlloyd

X = blobs(600, 4, clusters=30)


@pytest.fixture(autouse=True)
def rows(cli):
    np.save("x.npy", X)


def files(folder="o"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_options_reach_the_library(cli):
    np.save("w.npy", weights := np.linspace(0, 1, 600))
    summary = cli(
        "fit x.npy -k 9 --out o --seed 4 --cosine --weights w.npy --train-size 300 --refine "
        "--verify --n-init 2 --init random"
    ).json
    expected = fastlloyd.kmeans(
        X,
        9,
        random_state=4,
        metric="cosine",
        sample_weight=weights,
        train_size=300,
        refine=True,
        n_init=2,
        init="random",
    )
    assert (summary["inertia"], summary["settings"]["random_state"]) == (expected.inertia, 4)
    np.testing.assert_array_equal(fastlloyd.load("o/model.npz").predict(X), np.load("o/labels.npy"))
    summary = cli("fit x.npy -k 9 --out p --mini-batch 50 --report").json
    assert (
        summary["inertia"]
        == fastlloyd.MiniBatchKMeans(9, batch_size=50, random_state=0).fit(X).inertia_
    )


def test_earlier_results_and_other_files_are_kept(cli):
    cli("fit x.npy -k 3 --out o --report")
    Path("o/notes.txt").write_text("mine")
    before = files()
    assert "--force" in cli("fit x.npy -k 4 --out o", expect=3).errors
    assert "replace the input" in cli("fit o/centers.npy -k 2 --out o --force", expect=3).errors
    cli("fit x.npy -k 601 --out o --force", expect=2)
    assert files() == before
    cli("fit x.npy -k 4 --out o --force")
    assert files().keys() == before.keys() - {"report.html"} and len(np.load("o/centers.npy")) == 4


def test_an_unwritable_folder_is_found_before_the_data_is_read(cli):
    assert "cannot write to x.npy/o" in cli("fit missing.npy -k 3 --out x.npy/o", expect=3).errors


KILLED = """
import os, signal, sys
from fastlloyd.cli import main
from fastlloyd.fit.checkpoint import Checkpoint
write, count = Checkpoint.write, iter(range(int(sys.argv[1]), 0, -1))
def write_and_die(self):
    write(self)
    if next(count) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
Checkpoint.write = write_and_die
main(sys.argv[2:] + ["--checkpoint-every", "0"])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
@pytest.mark.parametrize(
    ("options", "writes"), [("", 3), ("--n-init 3 --cosine --train-size 400 --refine", 15)]
)
def test_resuming_after_a_kill(cli, options, writes):
    command = f"fit x.npy -k 20 {options} --out"
    unbroken = cli(f"{command} whole").json
    process = start_python(KILLED, writes, *command.split(), "o")
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert [path.name for path in Path("o").glob("[!.]*")] == ["checkpoint.npz"]
    assert "--resume" in cli(f"{command} o", expect=3).errors
    assert "different random_state" in cli(f"{command} o --resume --seed 1", expect=2).errors
    np.save("x.npy", X + 1e-9)
    assert "different data" in cli(f"{command} o --resume", expect=2).errors
    np.save("x.npy", X)
    resumed = cli(f"{command} o --resume --algorithm cohort")
    assert f"Resuming after {writes} iterations" in resumed.errors
    assert (resumed.json["inertia"], resumed.json["n_iter"]) == (
        unbroken["inertia"],
        unbroken["n_iter"],
    )
    assert files().keys() == files("whole").keys()
    assert all(
        files()[name] == files("whole")[name]
        for name in ("centers.npy", "labels.npy", "distances.npy")
    )


def test_compare_and_demo(cli):
    for command in ("compare x.npy -k 20", "demo"):
        summary = cli(command).json
        assert summary["identical"] and {row["algorithm"] for row in summary["algorithms"]} >= {
            "lloyd",
            "elkan",
            "hamerly",
        }


def test_the_readmes_example(cli):
    cli("example wine.csv")
    assert sorted(
        cli("fit wine.csv -k 3 --id-column wine --standardize --out o").json["sizes"]
    ) == [51, 62, 65]
    assert cli("choose-k wine.csv -k 2-4 --standardize --no-refine").json["best"] == 3
    cli("example wine.csv")
    cli("example x.npy", expect=3)


def test_compiling_is_announced_once(tmp_path):
    code = "import sys; from fastlloyd.cli import main; sys.stderr = sys.stdout; main(sys.argv[1:])"
    fastlloyd.kmeans(X, 2).save("m.npz")
    np.save("few.npy", X[:2])
    for notices in (1, 0):
        out = run_python(
            code,
            "assign",
            "m.npz",
            "few.npy",
            "--out",
            "o",
            "--force",
            NUMBA_CACHE_DIR=tmp_path / "cache",
        )
        assert out.count("Compiling kernels") == notices and "2 rows labelled" in out


PAUSED = """
import sys
from fastlloyd.cli import main
from fastlloyd.fit.checkpoint import Checkpoint
write = Checkpoint.write
def write_and_wait(self):
    write(self)
    print("waiting", flush=True)
    import time; time.sleep(600)
Checkpoint.write = write_and_wait
main(sys.argv[1:] + ["--checkpoint-every", "0"])
"""


def test_a_folder_in_use_is_refused_and_a_killed_runs_drafts_are_cleared(cli):
    np.savetxt("x.csv", X, delimiter=",", header="a,b,c,d", comments="")
    command = "fit x.csv -k 20 --out o"
    process = start_python(PAUSED, *command.split())
    try:
        assert process.stdout.readline() == "waiting\n"
        work = set(Path("o").rglob("*"))
        for second in (f"{command} --force", f"{command} --resume"):
            assert "another run is writing to o" in cli(second, expect=3).errors
        assert set(Path("o").rglob("*")) == work and len(work) > 2
    finally:
        process.kill()
        process.communicate()
    Path("o/.checkpoint.npz.0123abcd").write_bytes(b"half")
    assert "Resuming" in cli(f"{command} --resume").errors
    assert not list(Path("o").glob(".*"))


LIMITED = """
import resource, sys
from fastlloyd.cli import main
assert main([*sys.argv[1:], "--out", "unlimited"]) == 0
for size in (100, 3000, 20_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    print("exit", main([*sys.argv[1:], "--out", "o"]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="resource limits")
@pytest.mark.parametrize("name", ["wide.npy", "wide.csv"])
def test_a_limit_on_file_size_is_an_output_error(name):
    wide = blobs(400, 30)
    np.save("wide.npy", wide)
    np.savetxt("wide.csv", wide, delimiter=",")
    out, errors = start_python(LIMITED, "fit", name, "-k", "99", "--no-report").communicate()
    assert out.count("exit 3") == errors.count("cannot write to o: File too large") == 3
    assert "Traceback" not in errors and not Path("o").exists()


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
@pytest.mark.parametrize("words", ["fit x.npy -k 2 --out o --no-report --json", "--help"])
def test_a_full_standard_output(words):
    fastlloyd.precompile()  # so that the command has nothing to compile and announce
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "fastlloyd", *words.split()]
        ran = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert ran.returncode == 3
    assert ran.stderr.startswith("fastlloyd: error: cannot write to standard output")
    assert ran.stderr.count("\n") == 1


FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("name", "options"),
    [("plain", ""), ("scaled", "--standardize --init start.npy --weights w.npy --n-init 2")],
)
def test_checkpoints_of_the_first_release_resume(cli, name, options):
    """They were written by 0.2.0 for these commands, after two iterations."""
    np.save("x.npy", rows := np.arange(3000.0).reshape(-1, 3) ** 2 % 1009)
    np.save("start.npy", rows[:9].astype(np.float32))
    np.save("w.npy", np.arange(1000) % 3)
    Path("o").mkdir()
    shutil.copy(FIXTURES / f"checkpoint-0.2.0-{name}.npz", "o/checkpoint.npz")
    assert "Resuming after 2" in cli(f"fit x.npy -k 9 {options} --out o --resume").errors
    cli(f"fit x.npy -k 9 --init k-means++ {options} --out whole")
    assert files()["centers.npy"] == files("whole")["centers.npy"]


def test_a_resumed_fit_keeps_its_seeding_unless_another_is_named(cli):
    start_python(
        KILLED, 2, "fit", "x.npy", "-k", 20, "--init", "random", "--out", "o"
    ).communicate()
    command = "fit x.npy -k 20 --out o --resume"
    assert "different init" in cli(f"{command} --init k-means++", expect=2).errors
    expected = fastlloyd.kmeans(X, 20, init="random", n_init=1, random_state=0)
    assert cli(command).json["inertia"] == expected.inertia


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"standardize": True}])
def test_assign_gives_the_labels_of_predict(cli, options):
    model = fastlloyd.kmeans(X.astype(np.float32), 9, random_state=0, **options)
    model.centers = np.asfortranarray(model.centers * np.arange(1, 10)[:, None] ** 0.1)
    model.save("m.npz")
    cli("assign m.npz x.npy --out o")
    np.testing.assert_array_equal(np.load("o/labels.npy"), model.predict(X))


def test_assign_with_a_model_of_the_first_release(cli):
    model = fastlloyd.load(shutil.copy(FIXTURES / "model-v1.npz", "m.npz"))
    rows = pd.DataFrame(blobs(50, model.centers.shape[1]), columns=model.columns)
    rows.to_csv("t.csv", index=False, header=bool(model.columns))
    cli("assign m.npz t.csv --out o")
    assert pd.read_csv("o/labels.csv").cluster.tolist() == model.predict(rows).tolist()


def test_choose_k_saves_what_fit_would(cli):
    cli("example wine.csv")
    common = "wine.csv --id-column wine --standardize --no-report"
    choice = cli(f"choose-k {common} -k 2-4 --seed 5 --out o").json
    fitted = cli(f"fit {common} {choice['repeat'].replace('K', str(choice['best']))} --out p").json
    assert files().keys() == files("p").keys()
    assert all(files()[name] == files("p")[name] for name in ("labels.csv", "centers.csv"))
    saved, model = fastlloyd.load("o"), fastlloyd.load("p")
    assert (saved.settings, saved.reading) == (model.settings, model.reading)
    assert fitted["inertia"] in choice["table"]["inertia"]


def test_choose_k_without_a_suggestion_replaces_nothing(cli):
    cli("fit x.npy -k 3 --out o")
    before = files()
    np.save("flat.npy", np.random.default_rng(0).random((300, 2)))
    errors = cli("choose-k flat.npy -k 2-3 --no-refine --out o --force", expect=2).errors
    assert "nothing is saved" in errors and "silhouette" in errors and files() == before
