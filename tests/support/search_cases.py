"""Seeded searches on awkward data, each run under a plan that is drawn at random too.

A plan may change the time taken and nothing else, so even a foolish one must give exact answers.
`python -m tests.differential COUNT [FIRST_SEED]` runs many of them.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

import gpuknn
from gpuknn.backend.place import place_of
from gpuknn.search.engines.base import Plan
from gpuknn.search.planning import segments
from gpuknn.search.planning.pca import contracting, evened_out, principal_axes
from gpuknn.search.screening.transform import Transform, learn_transform
from tests.support import reference

METRICS = ["euclidean"] * 4 + ["cosine"] * 2 + ["sqeuclidean", "manhattan", "chebyshev"]


def awkward_rows(rng, n_rows, n_columns):
    """Rows with some of: low rank, ties, duplicates, constant columns, outliers, offset, scale."""
    rank = rng.integers(1, n_columns + 1)
    rows = rng.normal(size=(n_rows, rank)) @ rng.normal(size=(rank, n_columns))
    if rng.random() < 0.2:
        rows += rng.normal(size=(3, n_columns))[rng.integers(0, 3, n_rows)] * 10 ** rng.uniform(
            1, 9
        )
    if rng.random() < 0.5:
        rows = rows.round(rng.integers(-1, 2))
    if rng.random() < 0.2:
        rows *= 10.0 ** rng.integers(-6, 7, n_columns)
    if rng.random() < 0.15:
        rows[rng.random(n_rows) < rng.random(), 0] = -999999
    if rng.random() < 0.3:
        rows[:, rng.random(n_columns) < 0.4] = rng.integers(0, 3)
    if rng.random() < 0.3:
        rows[rng.integers(0, n_rows, 4)] *= 10 ** rng.uniform(1, 15)
    if rng.random() < 0.2:
        rows[rng.integers(0, n_rows, 3)] = 0
    if rng.random() < 0.3:
        rows = rows[rng.integers(0, rng.integers(1, n_rows + 1), n_rows)]
    if rng.random() < 0.3:
        rows += 10 ** rng.uniform(1, 10)
    if rng.random() < 0.2:
        rows *= 10.0 ** rng.choice([-30, -12, 4])
    return rows


def random_plan(rng):
    def choose(job, engine):
        metric = job.metric.in_float64() if rng.random() < 0.3 else job.metric
        transform = learn_transform(job.sample(int(rng.integers(1, 64))), metric)
        if rng.random() < 0.2:
            transform = replace(transform, clip=2.0 ** int(rng.integers(-2, 4)))
        encodings = engine.encodings(metric)
        encoding = encodings[rng.integers(len(encodings))]
        stage_width = min(encoding.stage_width, 16 * int(rng.integers(3)))
        if metric.screen_norm == 2 and rng.random() < 0.6:
            sample = transform.centred(job.sample(200))
            axes = principal_axes(sample, int(rng.integers(1, sample.shape[1] + 1)))
            tree_coords = axes[:, : int(rng.integers(1, axes.shape[1] + 1))]
            axes = evened_out(axes, stage_width)
            transform = replace(
                transform, axes=contracting(axes), tree_axes=contracting(tree_coords)
            )
        transform = replace(transform, precise=encoding.name == "float64")
        code_scale = float(max(1, min(encoding.code_range, 4000)) * 2 ** rng.uniform(-4, 3))
        leaf_rows = engine.leaf_rows(transform.width) * int(rng.integers(2))
        first_width = min(encoding.stage_width, stage_width * int(rng.integers(3)))
        plan = Plan(transform, encoding, code_scale, leaf_rows, stage_width, (), first_width)
        return replace(plan, doublings=(0, *rng.integers(4, size=plan.n_stages - 1).tolist()))

    return choose


@contextmanager
def random_sizes(rng):
    """Shrink the CPU kernel's sizes, so that small cases take the paths of large ones."""
    choices = {
        "cpu.packing.tree._CACHED_BYTES": [2000, 400_000],
        "cpu.packing.tree._MIN_THREAD_ROWS": [40, 2000],
        "cpu.packing.tree._MIN_PARTITION_PART": [8, 256],
        "cpu.launch._BLOCK_QUERIES": [1, 5, 380],
        "cpu.launch._REFINED_AT_ONCE": [1, 512],
        "cpu.launch._SECTION_QUERIES": [1, 4096],
        "cpu.launch._REFINED_FREELY": [-(10**6), 1024],
        "cpu.retries._WORTH_REPACKING": [0, 6],
    }
    with ExitStack() as stack:
        for name, values in choices.items():
            stack.enter_context(
                mock.patch(f"gpuknn.search.engines.{name}", int(rng.choice(values)))
            )
        if rng.random() < 0.2:  # Guesses at a query's limit then fall short.
            stack.enter_context(mock.patch.object(Transform, "looseness", rng.random()))
        yield


def check_case(seed, convert=np.asarray, most_rows=1200):
    """Raise unless case `seed` gives the answer of direct float64, bit for bit."""
    rng = np.random.default_rng(seed)
    n_rows, n_queries = int(2 * (most_rows / 2) ** rng.random() ** 0.4), int(rng.integers(1, 20))
    rows = awkward_rows(rng, n_rows + n_queries, int(100 ** rng.random() ** 0.7 + 0.5))
    dtype = rng.choice([np.float64, np.float64, np.float32, np.float32, np.uint8])
    rows = np.clip(np.abs(rows), 0, 255) if dtype is np.uint8 else np.clip(rows, -1e37, 1e37)
    X, queries = rows[:n_rows].astype(dtype), rows[n_rows:].astype(rng.choice([dtype, np.float64]))
    if rng.random() < 0.2:
        queries = queries * 10 ** rng.uniform(0, 6, (n_queries, 1))
    if rng.random() < 0.2 and n_rows < 300:
        queries = None
    k, metric = round((n_rows - 1) ** rng.random() ** 1.5), rng.choice(METRICS)
    planner = random_plan(rng) if rng.random() < 0.8 else segments.choose_plan
    with (
        mock.patch.object(segments, "choose_plan", planner),
        gpuknn.config_context(max_memory=rng.choice(["1MB", "1GB"])),
        random_sizes(np.random.default_rng([seed, 2])),
    ):
        asked = None if queries is None else convert(queries)
        found = gpuknn.knn(convert(X), asked, k, metric=str(metric), n_jobs=int(rng.integers(1, 4)))
    for ours, expected in zip(found, reference.knn(X, queries, k, metric), strict=True):
        assert place_of(ours) == place_of(convert(X))
        np.testing.assert_array_equal(place_of(X).put(ours), expected, f"case {seed}")
