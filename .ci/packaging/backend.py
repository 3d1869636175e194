"""Hatchling's build backend, and a hook that adds compiled kernels to the wheel.

With FASTLLOYD_RELEASE=1 they are for every class of CPU, and a failure stops the build. Otherwise
they are for this machine's class, and whatever fails is compiled on use instead.
"""

import email
import os
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def get_requires_for_build_wheel(config_settings=None):
    """Compiling imports the package. An editable install does neither."""
    return tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]["dependencies"]


def tag_of_numba():
    """The kernels link to nothing but Python and Numba, so they run wherever its wheel does."""
    tags = email.message_from_string(metadata.distribution("numba").read_text("WHEEL"))
    parts = zip(*(tag.split("-") for tag in tags.get_all("Tag")), strict=True)
    return "-".join(".".join(sorted(set(part))) for part in parts)


class KernelsHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self.folder = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        release = os.environ.get("FASTLLOYD_RELEASE") == "1"
        script = Path(self.root, ".ci/packaging/compile_kernels.py")
        command = [sys.executable, "-B", script, self.folder.name, *["--release"] * release]
        # With Numba's settings for debugging, a release would fit no user's.
        env = {k: v for k, v in os.environ.items() if not (release and k.startswith("NUMBA_"))}
        if subprocess.run(command, env=env, check=release).returncode:
            self.app.display_warning("Some kernels were not compiled. They will compile on use.")
        if any(Path(self.folder.name).iterdir()):
            build_data["force_include"][self.folder.name] = "fastlloyd/compiled"
            build_data["pure_python"] = False
            build_data |= {"tag": tag_of_numba()} if release else {"infer_tag": True}

    def finalize(self, version, build_data, artifact_path):
        self.folder.cleanup()
