import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import blobs

import fastlloyd
from fastlloyd.data import blocks
from fastlloyd.files import arrays

X = (blobs(60, 5) * 8 + 100).round().astype(np.float32)


def save(name, rows=X):
    if name.endswith("vecs"):
        values = rows.astype("<f4" if name.endswith(".fvecs") else "u1")
        Path(name).write_bytes(
            b"".join(np.int32(len(row)).tobytes() + row.tobytes() for row in values)
        )
    elif name.endswith(".parquet"):
        pd.DataFrame(rows).add_prefix("x").to_parquet(name)
    elif name.startswith("sparse"):
        sp.save_npz(name, sp.csr_array(rows), compressed="zipped" in name)
    elif name.endswith(".npz"):
        np.savez_compressed(name, rows=rows, y=np.arange(len(rows)))
    else:
        np.save(name, np.asfortranarray(rows) if "fortran" in name else rows)
    return name


FORMATS = ["a.npy", "fortran.npy", "a.npz", "sparse.npz", "sparse_zipped.npz", "a.fvecs", "a.bvecs"]


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_formats_alone_and_in_parts(cli, name, monkeypatch):
    expected = fastlloyd.kmeans(X, 4, random_state=0, refine=True)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 35)
    for module in (blocks, arrays):
        monkeypatch.setattr(module, "IN_MEMORY_BYTES", 0)
    for files in (
        [save(name)],
        [save(name.replace(".", f"{i}."), part) for i, part in enumerate(np.split(X, [7]))],
    ):
        summary = cli("fit -k 4 --out o --force --report", *files).json
        np.testing.assert_array_equal(np.load("o/labels.npy"), expected.labels, strict=True)
        np.testing.assert_allclose(np.load("o/centers.npy"), expected.centers, rtol=1e-6)
        assert np.load("o/distances.npy").sum() == pytest.approx(summary["inertia"])
        cli("assign o", *files, "--out", "p", "--force")
        assert Path("p/labels.npy").read_bytes() == Path("o/labels.npy").read_bytes()


def test_assign_names_a_bad_row_in_a_later_block(cli, monkeypatch):
    cli(f"fit {save('a.npy')} -k 2 --out o")
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 35)
    save("b.npy", np.where(np.arange(60)[:, None] == 51, np.nan, X))
    assert "NaN in row 51" in cli("assign o b.npy --out p", expect=2).errors
    assert not Path("p").exists()


def test_an_absurd_header_allocates_nothing(cli):
    import zipfile

    with open("a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**3)}
        )
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.write("a.npy")
    Path("a.fvecs").write_bytes(np.int32([2**31 - 1, 0, 0]).tobytes())
    sp.save_npz("sparse.npz", sp.coo_array((10**12, 3)))
    tracemalloc.start()
    for name in ("a.npy", "a.npz", "a.fvecs", "sparse.npz"):
        assert "claims" in cli(f"fit {name} -k 1 --out o", expect=2).errors
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FORMATS, "a.parquet", "model.npz"])
def test_damaged_files_give_one_line_or_a_result(tmp_path, monkeypatch, capsys, name):
    from fastlloyd.cli import main

    monkeypatch.chdir(tmp_path)
    command = ["fit", name, "-k", "2", "--no-report"]
    if name == "model.npz":
        fastlloyd.kmeans(X, 2, random_state=0).save(name)
        command = ["assign", name, save("a.npy")]
    else:
        save(name)
    whole, random, codes = Path(name).read_bytes(), np.random.default_rng(0), set()
    for trial in range(80):
        damaged = np.frombuffer(whole, np.uint8).copy()
        places = random.integers(len(whole) if trial % 2 else 130, size=random.integers(1, 4))
        damaged[places] = random.integers(256, size=len(places))
        Path(name).write_bytes(
            damaged[: random.integers(len(whole))] if trial % 5 == 0 else damaged
        )
        codes.add(code := main([*command, "--out", "o", "--force"]))
        assert capsys.readouterr().err.count("fastlloyd: error:") == bool(code)
    assert codes <= {0, 2} and 2 in codes
