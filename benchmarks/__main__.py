"""Run benchmark suites: every module here that defines `run(bench)`."""

import argparse
import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

# Some machines pin OpenBLAS to an old kernel, which would slow NumPy and flatter our ratios.
_SLOW_BLAS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_SUPPORT = ("__main__", "chart", "harness", "peers", "race")


def main() -> int:
    if any(name in os.environ for name in _SLOW_BLAS):
        env = {name: value for name, value in os.environ.items() if name not in _SLOW_BLAS}
        return subprocess.call([sys.executable, "-m", "benchmarks", *sys.argv[1:]], env=env)
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    suites = [module.name for module in found if module.name not in _SUPPORT]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=["search"], help=f"from {', '.join(suites)}")
    parser.add_argument("--data", type=Path, help="a folder of .npz files with X, y and n_train")
    parser.add_argument("--only", default="", help="run the cases whose name matches this regex")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"no suite named {', '.join(sorted(unknown))}; choose from {suites}")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")

    from .harness import Bench

    bench = Bench(arguments.data, arguments.only)
    for name in arguments.suites:
        import_module(f"benchmarks.{name}").run(bench)
    return 1 if bench.n_wrong else 0


if __name__ == "__main__":
    sys.exit(main())
