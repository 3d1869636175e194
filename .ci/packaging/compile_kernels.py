"""Compile kernels into a folder of cache entries, on all cores. None of them is run."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from fastlloyd.compiling import every_kernel
from fastlloyd.kernels.runtime.cpu import CLASSES, CPU
from fastlloyd.kernels.runtime.threads import default_threads

#: Each process lowers the shared routines again, and holds a compiler in memory.
MOST_PROCESSES = 8


def compile_kernel(name):
    every_kernel()[name].compile()


def compile_for(cpu, folder):
    """The package reads these settings as it loads, so it takes new processes."""
    os.environ.update(
        NUMBA_CACHE_DIR=str(folder), NUMBA_CPU_NAME=cpu.model, NUMBA_CPU_FEATURES=cpu.features
    )
    processes = min(default_threads(), MOST_PROCESSES)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(compile_kernel, every_kernel()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--release", action="store_true", help="for all classes of CPU")
    args = parser.parse_args()
    for cpu in CLASSES.values() if args.release else [CPU]:
        compile_for(cpu, args.folder.resolve())


if __name__ == "__main__":
    main()
