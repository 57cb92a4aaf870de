"""Shapes that nothing was tuned on, to find where gpuknn does worst."""

from .harness import Bench, embeddings, gaussian
from .race import COLUMNS, race, warm_up

# (rows, columns, queries)
_SHAPES = [
    (300, 8192, 1000),
    (1000, 2, 100_000), (1000, 40, 100_000), (1000, 4096, 1000), (3000, 700, 100),
    (10_000, 6, 10_000), (10_000, 100, 1000), (30_000, 2048, 1), (30_000, 2048, 300),
    (50_000, 24, 20_000), (100_000, 12, 100), (100_000, 300, 10), (100_000, 300, 100),
    (300_000, 50, 1000), (1_000_000, 5, 100_000), (1_000_000, 96, 1), (1_000_000, 96, 100),
    (2_000_000, 2, 1000), (2_000_000, 32, 2000), (240_000, 4096, 200),
]  # fmt: skip


def run(bench: Bench) -> None:
    warm_up()
    bench.table("Sweep, k = 10, float32 (below 100 queries, predict alone)", *COLUMNS)
    for shape in _SHAPES:
        for kind, generate in (("Gaussian", gaussian), ("clustered", embeddings)):
            # Generating clustered rows takes a product and a second copy of them.
            is_affordable = kind == "Gaussian" or 2 < shape[1] < 4096
            if is_affordable and bench.wants(f"{kind} {'x'.join(map(str, shape))}"):
                race(bench, kind, generate(*shape))
