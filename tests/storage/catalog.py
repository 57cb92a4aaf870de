"""A small fitted model of every kind, with queries for it.

`python -m tests.storage.catalog` adds to version3/ the cases that have no file yet. The files
stand for what users have saved, and are never written again.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.tables.dataset import Choices
from gpuknn.tables.encoder import Encoder
from gpuknn.tables.model import TableClassifier
from gpuknn.tables.source import Dialect, FrameSource
from gpuknn.tables.training import read_training

VERSIONS = [Path(__file__).parent / f"version{number}" for number in (1, 2, 3)]
VERSION_1, VERSION_2 = VERSIONS[:2]

# Made by formula, so that they are the same under every NumPy.
_STEPS = np.arange(36)
_ROWS = np.stack(
    [_STEPS * 7 % 11 + _STEPS % 3 * 4, _STEPS * 5 % 13 / 4, _STEPS * _STEPS % 7], axis=1
)
X, QUERIES = _ROWS[:30], _ROWS[30:] + 0.125
Y = np.array(["b", "007", "é"])[_STEPS[:30] % 3]
TARGETS = X[:, 0] / 2 - X[:, 2]
WEIGHTS = _STEPS[:30] % 4 / 2
_TABLE = pd.DataFrame(
    {
        "size": np.where(_STEPS % 8 == 7, np.nan, _ROWS[:, 0]),
        "town": np.array(["Köln", "Oslo", None, "Rome", "Oslo"], object)[_STEPS % 5],
        "floor": _STEPS % 4,
    }
)
TABLE, TABLE_QUERIES = _TABLE[:30], _TABLE[30:].replace("Rome", "Bern")
DATED = _TABLE.assign(since=[f"2024-03-{day % 28 + 1:02}" for day in _STEPS * 5])


class Case(NamedTuple):
    model: Any
    queries: Any = QUERIES


def _classifier(rows=X, queries=QUERIES, y=Y, sample_weight=None, **parameters):
    model = gpuknn.KNeighborsClassifier(3, **{"weights": "distance"} | parameters)
    return Case(model.fit(rows, y, sample_weight), queries)


def _distances(rows):
    return np.abs(rows[:, None] - X).sum(axis=2)


def _table_classifier():
    data = read_training(FrameSource(DATED[:30].assign(y=Y), Dialect()), Choices("y"))
    encoder = Encoder.learn(data.rows, "standard")
    inner = gpuknn.KNeighborsClassifier(3, weights="distance")
    inner.fit(encoder.encode(data.rows), data.codes)
    return Case(TableClassifier("knn").around(inner, encoder, data), DATED[30:])


def _named_table():
    """With all that version 3 added: ids, typed labels, conventions and whole categories."""
    since = [f"{day % 28 + 1}/03/2024" for day in _STEPS * 5]
    table = _TABLE.assign(since=since, key=[f"row {step}" for step in _STEPS], y=_STEPS % 3 * 10)
    source = FrameSource(table[:30], Dialect(decimal=","))
    data = read_training(source, Choices("y", ignore=("floor",), id="key"))
    encoder = Encoder.keeping_columns(data.rows)
    inner = gpuknn.KNeighborsClassifier(3, weights="distance", metric="heom")
    inner.fit(encoder.encode(data.rows), data.codes)
    model = TableClassifier(n_neighbors=3, ignore=("floor",)).around(inner, encoder, data)
    model.notes_ = []  # They are not saved.
    return Case(model, table[30:].assign(since="02/03/2024"))


def _learned(name):
    """Rows enough to learn from, and a column with too many categories for one-hot coding."""
    steps = np.arange(220)
    table = pd.DataFrame(
        {
            "size": np.where(steps % 8 == 7, np.nan, steps % 3 + steps * 7 % 11 / 20),
            "noise": steps * 37 % 101,
            "town": np.array(["Köln", "Oslo", None, "Rome", "Oslo"], object)[steps % 5],
            "street": [f"street {step % 70}" for step in steps],
        }
    )
    model = getattr(gpuknn, name)(n_components=3, hidden_units=4, max_steps=40, random_state=0)
    assert model.fit(table[:214], Y[steps[:214] % 3]).is_learned_
    return Case(model, table[214:].replace("Rome", "Bern"))


def _served(model, ids):
    """With ids, groups, rows of weight zero, and rows that have been removed."""
    model.fit(X, Y, sample_weight=WEIGHTS, ids=ids, groups=np.array([*"pqrst"])[_STEPS[:30] // 6])
    return Case(model.remove(ids[[4, 9]]))


def _plain(name, y=Y, **parameters):
    return lambda: Case(getattr(gpuknn, name)(**parameters).fit(X, y))


CASES = {
    "nearest": _plain("NearestNeighbors", metric="cosine"),
    "transformer": _plain("KNeighborsTransformer", metric="sqeuclidean"),
    "classifier": _classifier,
    "regressor": _plain("KNeighborsRegressor", TARGETS, p=np.inf),
    "regressor_outputs": _plain(
        "KNeighborsRegressor", X[:, :2], weights="softmax", temperature=0.07
    ),
    "radius_classifier": _plain("RadiusNeighborsClassifier", radius=2.5, outlier_label="007"),
    "radius_regressor": _plain("RadiusNeighborsRegressor", TARGETS, radius=6),
    "aknn": _plain("AKNNClassifier", rule="winners"),
    "cv": _plain("KNeighborsClassifierCV", max_neighbors=8),
    "nec": _plain("NeighborhoodClassifier", delta=0.2),
    "fk3n": _plain("FK3NClassifier", scale=False),
    "twknn": _plain("TWKNNClassifier"),
    "sampled": _plain("SampledKNNClassifier", fraction=0.5, metric="seuclidean", random_state=0),
    "means": _plain("MinimumDistanceClassifier"),
    "medoids": _plain("MinimumDistanceClassifier", n_prototypes=2, medoid=True, random_state=0),
    "shrunk": lambda: Case(gpuknn.shrink(X, Y, keep="20%", random_state=0)),
    "reduced": lambda: Case(
        gpuknn.ReducedClassifier(
            [gpuknn.TomekLinks(), gpuknn.CondensedNearestNeighbor(random_state=0)],
            gpuknn.KNeighborsClassifier(1),
        ).fit(X, Y)
    ),
    "templates": _plain("TemplateReduction"),
    "sampling": _plain("RandomSampling", random_state=0),
    "edited": _plain("EditedNearestNeighbors"),
    "holdout": _plain("HoldoutEditing", random_state=0),
    "multiedit": _plain("Multiedit", random_state=0),
    "tomek": _plain("TomekLinks"),
    "condensed": _plain("CondensedNearestNeighbor", random_state=0),
    "fast_condensed": _plain("FastCondensedNearestNeighbor"),
    "drop": _plain("DROP", variant=2, sampling_strategy=["b", "é"]),
    "all_knn": _plain("AllKNN"),
    "adaptive": _plain("AdaptiveDistanceClassifier", n_neighbors=3),
    "icf": _plain("IterativeCaseFiltering"),
    "voronoi": _plain("VoronoiCondensing"),
    "weights": lambda: _classifier(sample_weight=WEIGHTS, class_weight={"007": 2.0}),
    "outputs": lambda: _classifier(y=np.stack([_STEPS[:30] % 2, -(_STEPS[:30] % 5)], axis=1)),
    "bytes": lambda: _classifier(X.astype(np.uint8), y=_STEPS[:30] % 2 == 0, metric="jaccard"),
    "sparse": lambda: _classifier(csr_array(X), csr_array(QUERIES), metric="manhattan"),
    "weighted": lambda: _classifier(p=3, metric_params={"w": np.array([1, 0, 2.5])}),
    "mahalanobis": lambda: _classifier(metric="mahalanobis"),
    "precomputed": lambda: _classifier(
        _distances(X), _distances(QUERIES), sample_weight=WEIGHTS, metric="precomputed"
    ),
    "gower": lambda: _classifier(TABLE, TABLE_QUERIES, pd.Series(Y), metric="gower"),
    "hvdm": lambda: _classifier(
        TABLE, TABLE_QUERIES, metric="hvdm", metric_params={"categorical": ("floor",)}
    ),
    "table": _table_classifier,
    "named_table": _named_table,
    "served": lambda: _served(gpuknn.KNeighborsClassifier(3), (_STEPS[:30] * 7 % 31).astype(str)),
    "calibrated": lambda: _served(
        gpuknn.KNeighborsClassifierCV(8, scoring="f1_macro", outlier_label="?", outlier_rate=0.3),
        _STEPS[:30] * 7 % 31,
    ),
    "learned_distance": lambda: _learned("LearnedDistance"),
    "learned_classifier": lambda: _learned("LearnedKNNClassifier"),
    "hvdm_sampled": lambda: Case(
        gpuknn.SampledKNNClassifier(3, fraction=0.7, metric="hvdm", random_state=0).fit(TABLE, Y),
        None,
    ),
    "changed": lambda: Case(
        gpuknn.FK3NClassifier(4).fit(pd.DataFrame(X), Y),  # Saved after a change to delta and p.
        pd.DataFrame(QUERIES),
    ),
}


def saved_file(name):
    """The file of a case, in the version that first had it."""
    paths = [folder / f"{name}.gpuknn" for folder in VERSIONS]
    return next((path for path in paths if path.exists()), paths[-1])


def answers(model, queries):
    """All that a model has to say about the queries, as lists."""
    found = {}
    for name in ("predict", "predict_proba", "kneighbors"):
        if hasattr(model, name):
            result = getattr(model, name)(queries)
            parts = result if isinstance(result, list | tuple) else [result]
            found[name] = [to_numpy(part).tolist() for part in parts]
    if isinstance(model, gpuknn.LearnedDistance):
        found["transform"] = [model.transform(queries).tolist()]
    return found or {"sample_indices": [to_numpy(model.sample_indices_).tolist()]}


if __name__ == "__main__":
    expected_path = VERSIONS[-1] / "answers.json"
    expected = json.loads(expected_path.read_text()) if expected_path.exists() else {}
    for case_name in [name for name in CASES if not saved_file(name).exists()]:
        case = CASES[case_name]()
        gpuknn.save(case.model, saved_file(case_name))
        expected[case_name] = answers(*case)
    lines = [f' "{name}": {json.dumps(expected[name])}' for name in sorted(expected)]
    expected_path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
