"""Compiles the CPU kernels into the wheel, so that the first search after an install is fast.

They suit the machine that builds the wheel. Any other ignores them, and compiles its own.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_NOT_NEEDED_TO_COMPILE = ("pandas", "pyarrow", "python-calamine", "scikit-learn")


class KernelsHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        needed = self.metadata.core.dependencies
        return [each for each in needed if not each.startswith(_NOT_NEEDED_TO_COMPILE)]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # Its source is about to change.
            return
        self._folder = TemporaryDirectory()
        env = os.environ | {"GPUKNN_CACHE_DIR": self._folder.name, "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-m", "gpuknn", "compile"]
        if subprocess.run(command, cwd=self.root, env=env).returncode:
            self.app.display_warning("The CPU kernels are left to be compiled at run time.")
            return
        for path in Path(self._folder.name).iterdir():
            build_data["force_include"][str(path)] = (
                f"gpuknn/search/engines/cpu/native/built/{path.name}"
            )

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._folder.cleanup()
