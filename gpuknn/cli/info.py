"""`gpuknn info`."""

import click

from .. import __version__
from ..backend import get_config

_PACKAGES = ("numpy", "scikit-learn", "numba", "pandas", "pyarrow", "triton", "dask", "matplotlib")


@click.command()
def info() -> None:
    """Show the versions, devices, engines and settings in use."""
    import platform

    from ..backend import HOST, cuda_status, thread_count
    from ..search import describe_engines

    n_gpus, problem = cuda_status()
    lines = {
        "gpuknn": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "packages": ", ".join(_installed_versions()),
        "cpu": f"{thread_count(HOST, None)} thread(s)",
        "cuda": f"{n_gpus} GPU(s)" if n_gpus else f"unavailable: {problem}",
        **describe_engines(),
        "settings": ", ".join(f"{name}={value}" for name, value in get_config().items()),
    }
    width = max(map(len, lines))
    for name, text in lines.items():
        click.echo(f"{name:<{width}}  {text}")


def _installed_versions() -> list[str]:
    from contextlib import suppress
    from importlib.metadata import PackageNotFoundError, version

    found = []
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return found
