"""Compiles the kernel for poker into the wheel. Without a compiler, it notes why there is none."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class KernelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        made = runpy.run_path(str(Path(self.root, "jaxgames/poker/kernel/cpu/build.py")))["build"]()
        build_data["artifacts"].append(made.relative_to(self.root).as_posix())
        if made.suffix == ".so":
            # The library does not use Python's interface, so one wheel serves every version.
            build_data.update(pure_python=False, tag=f"py3-none-{next(iter(platform_tags()))}")
        else:
            self.app.display_warning(f"flops will be solved slowly: {made.read_text('utf-8')}")
