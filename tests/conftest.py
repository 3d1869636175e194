import os

os.environ["MPLBACKEND"] = "agg"
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # tests run side by side on few cores

import pytest
from support import EVERY_ALGORITHM

from fastlloyd.compiling import every_kernel
from fastlloyd.kernels.screening.screen import make_screen
from fastlloyd.kernels.simd.target import BYTE_DOT
from fastlloyd.search import screening


@pytest.fixture(scope="module", autouse=True)
def kernels_are_called_as_annotated():
    """A call with other types would compile, even from the wheel."""
    yield
    for name, kernel in every_kernel().items():
        assert set(kernel.dispatcher.signatures) <= set(kernel.signatures()), name


@pytest.fixture(params=EVERY_ALGORITHM)
def algorithm(request):
    return request.param


@pytest.fixture(params=["floats", "bytes"])
def screen_kind(request, monkeypatch):
    """Force one screen, however ill it suits the data."""
    if request.param == "bytes" and not BYTE_DOT:
        pytest.skip("this CPU has no byte dot product")

    def choose(data, k, centers, magnitude):
        return make_screen(data.sample(8).mean(axis=0), magnitude, request.param == "bytes")

    monkeypatch.setattr(screening, "_choose", choose)
    return request.param
