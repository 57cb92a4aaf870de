"""`gpuknn compile`."""

import click


@click.command("compile")
def compile_kernels() -> None:
    """Compile and check the CPU kernels now, as when building an image.

    They go into the installed package, for all its users, or else into your own cache. If
    GPUKNN_CACHE_DIR is set, they go there.
    """
    from concurrent.futures import ThreadPoolExecutor

    from ..backend import HOST, thread_count
    from ..search import LIBRARIES, Library

    with ThreadPoolExecutor(thread_count(HOST, None)) as pool:
        outcomes = list(pool.map(Library.compile_ahead, LIBRARIES.values()))
    problems = []
    for library, (path, problem) in zip(LIBRARIES.values(), outcomes, strict=True):
        if problem:
            problems.append(f"The {library.name} kernels cannot be used: {problem}.")
        else:
            click.echo(f"{library.name:<6}  checked, in {path}")
    if problems:
        raise RuntimeError(" ".join(problems))
