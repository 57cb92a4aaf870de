"""Ids, removal, filters and explanations: always the answers of a new fit on the rows in play."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import gpuknn
from gpuknn import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from gpuknn.backend import to_numpy, tombstones
from gpuknn.estimators.adaptive import tuned
from gpuknn.estimators.common import ids as ids_module
from gpuknn.search import index as index_module
from gpuknn.search.indexes import edited
from tests.support import literal_votes, reference


@pytest.fixture(autouse=True)
def _small_runs(monkeypatch):
    monkeypatch.setattr(edited, "_FEW_ROWS", 4)
    monkeypatch.setattr(edited, "_RUN_RATIO", 3)
    monkeypatch.setattr(edited, "_SELDOM", 2.0)
    monkeypatch.setattr(tombstones, "_MOST_TOMBSTONES", 50)
    monkeypatch.setattr(ids_module, "_MOST_RECENT_IDS", 45)


def saved(model):
    gpuknn.save(model, file := io.BytesIO())
    return file.getvalue()


def reloaded(model):
    return gpuknn.load(io.BytesIO(saved(model)))


def draw(rng, n_rows, levels):
    """Few `levels` make many duplicates."""
    return rng.integers(0, levels, (n_rows, 3)).astype(np.float32), rng.integers(0, 3, n_rows)


def assert_same_votes(model, fresh, queries, **allowed):
    if hasattr(model, "predict_proba"):
        assert (model.predict(queries, **allowed) == fresh.predict(queries)).all()
        columns = model.classes_.searchsorted(fresh.classes_)
        shares = model.predict_proba(queries, **allowed)[:, columns]
        np.testing.assert_allclose(shares, fresh.predict_proba(queries), atol=1e-12)
    elif hasattr(model, "predict"):
        np.testing.assert_allclose(model.predict(queries, **allowed), fresh.predict(queries))


def assert_same(model, X, y, ids, queries, **allowed):
    k = min(model.n_neighbors, len(X))
    fresh = clone(model).set_params(n_neighbors=k).fit(X, y, ids=ids)
    assert_same_votes(model, fresh, queries, **allowed)
    distances, rows = model.kneighbors(queries, k, **allowed)
    expected = fresh.kneighbors(queries)
    assert (distances == expected[0]).all()
    assert (model.ids_[rows] == ids[expected[1]]).all()
    pd.testing.assert_frame_equal(model.explain(queries, **allowed), fresh.explain(queries))


MODELS = [
    KNeighborsClassifier(),
    KNeighborsClassifier(4, weights="distance", class_weight="balanced"),
    KNeighborsClassifier(tie_break="label", metric="manhattan"),
    KNeighborsRegressor(),
    NearestNeighbors(),
]


@pytest.mark.parametrize("levels", [3, 1000])
@pytest.mark.parametrize("template", MODELS, ids=str)
def test_any_sequence_of_changes_answers_as_a_new_fit(template, levels, engine, rng):
    X, y = draw(rng, 300, levels)
    ids, groups, queries = rng.permutation(300), rng.integers(0, 4, 300), draw(rng, 9, levels)[0]
    model = clone(template).fit(X, y, ids=ids, groups=groups).prepare()
    for step in range(16):
        count = rng.choice([1, 3, 40])
        if rng.random() < 0.5:
            more = (*draw(rng, count, levels), 1000 * (step + 1) + np.arange(count))
            more = (*more, rng.integers(0, 5, count))
            model.partial_fit(*more[:2], ids=more[2], groups=more[3])
            X, y, ids, groups = map(np.concat, zip((X, y, ids, groups), more, strict=True))
        else:
            rows = rng.choice(len(X), count, replace=False)
            model.remove(ids[rows])
            X, y, ids, groups = (np.delete(each, rows, axis=0) for each in (X, y, ids, groups))
        if step % 7 == 6:
            model = reloaded(model) if step < 10 else pickle.loads(pickle.dumps(model))
        assert (model.ids_ == ids).all()
        assert_same(model, X, y, ids, queries)
        listed = rng.random(len(X)) < rng.choice([0.02, 0.3, 0.9])
        listed[0], group = True, groups[0]
        kept, allowed = [
            (listed, {"among": rng.permutation(ids[listed])}),
            (groups == group, {"within": group}),
            (listed & (groups == group), {"among": ids[listed], "within": group}),
        ][step % 3]
        assert_same(model, X[kept], y[kept], ids[kept], queries, **allowed)
    some = rng.permutation(len(X))[:20]
    assert (model.get_rows(ids[some])[0] == X[some]).all()
    assert_same(model, X, y, ids, None)


def test_every_library_serves(lib, rng):
    (X, y), queries, groups = draw(rng, 200, 50), draw(rng, 12, 50)[0], np.arange(200) % 3
    model = KNeighborsClassifier().fit(lib(X[:190]), lib(y[:190]), groups=groups[:190]).prepare()
    model.partial_fit(lib(X[190:]), lib(y[190:]), groups=groups[190:]).remove([0, 1, 2, 195])
    kept, within = np.delete(np.arange(200), [0, 1, 2, 195]), np.arange(12) % 3
    fresh = KNeighborsClassifier().fit(X[kept], y[kept], ids=kept, groups=groups[kept])
    for allowed in ({}, {"among": kept[9:]}, {"within": within}):
        shares = to_numpy(model.predict_proba(lib(queries), **allowed))
        np.testing.assert_allclose(shares, fresh.predict_proba(queries, **allowed))
        rows = to_numpy(model.kneighbors(lib(queries), **allowed)[1])
        assert (rows == fresh.kneighbors(queries, **allowed)[1]).all()
        expected = fresh.explain(queries, **allowed)
        pd.testing.assert_frame_equal(model.explain(lib(queries), **allowed), expected)
    assert (model.get_rows([199, 3])[0] == X[[199, 3]]).all()


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_each_query_sees_its_own_group(convert, rng):
    (X, y), queries = draw(rng, 200, 9), draw(rng, 30, 9)[0]
    groups, within = (rng.choice(["a", "bb", "c"], count) for count in (200, 30))
    model = KNeighborsClassifier().fit(convert(X), y, groups=groups)
    found = model.predict_proba(convert(queries), within=within)
    voters = model.explain(convert(queries), within=within)
    assert (groups[voters["id"]] == within[voters["query"]]).all()
    for group in set(groups):
        fresh = KNeighborsClassifier().fit(X[groups == group], y[groups == group])
        expected = fresh.predict_proba(queries[within == group])
        np.testing.assert_allclose(found[within == group], expected)


def test_too_few_allowed_rows():
    X, y, groups = np.arange(12.0)[:, None], np.arange(12) // 6, [*"aaaaabbbbbbc"]
    model = KNeighborsClassifier().fit(X, y, groups=groups)
    assert model.predict([[0.0]], within="c").tolist() == [1]
    assert model.explain(X[:2], within=["z", "c"])[["query", "id"]].values.tolist() == [[1, 11]]
    with pytest.raises(ValueError, match="Row 1 of X may see no training row"):
        model.predict(X[:2], within=["a", "z"])
    with pytest.raises(ValueError, match="Row 0 of X may see no training row"):
        model.predict_proba(X[:2], among=[])
    with pytest.raises(ValueError, match="Row 1 of X may see fewer than n_neighbors = 5"):
        model.kneighbors(X[:2], within=["a", "c"])
    tuned = KNeighborsClassifierCV(outlier_label=-1).fit(X, y, groups=groups)
    assert tuned.predict(X[[11, 11]], within=["z", "c"]).tolist() == [-1, 1]
    assert tuned.predict(X[:2], among=[]).tolist() == [-1, -1]
    shares = tuned.predict_proba(X[:2], among=[11])
    assert (shares.argmax(axis=1) == 1).all()
    assert np.allclose(shares.sum(axis=1), 1)


def test_explain_lists_every_tied_voter():
    X, y = np.array([[0.0], [1], [1], [-1], [5]]), ["p", "q", "q", "p", "q"]
    table = KNeighborsClassifier(2).fit(X, y, ids=[*"abcde"]).explain([[0.0]])
    assert table.drop(columns="weight").values.tolist() == [
        [0, 1, "a", "p", 0], [0, 2, "b", "q", 1], [0, 3, "c", "q", 1], [0, 4, "d", "p", 1],
    ]  # fmt: skip
    np.testing.assert_allclose(table["weight"], [1 / 2, 1 / 6, 1 / 6, 1 / 6])


@pytest.mark.parametrize("weights", ["uniform", "distance", "dudani", "softmax"])
@pytest.mark.parametrize("levels", [3, 1000])
def test_explained_weights_add_up_to_the_answer(weights, levels, rng):
    (X, y), queries = draw(rng, 400, levels), draw(rng, 20, levels + 1)[0]
    model = KNeighborsClassifier(weights=weights).fit(X, y, rng.integers(0, 3, 400))
    table = model.explain(queries)
    assert (table["label"] == y[table["id"]]).all()
    shares = table.pivot_table("weight", "query", "label", "sum", fill_value=0)
    np.testing.assert_allclose(shares, model.predict_proba(queries), atol=1e-12)
    regressor = KNeighborsRegressor(weights=weights).fit(X, y)
    table = regressor.explain(queries)
    means = (table["weight"] * table["label"]).groupby(table["query"]).sum()
    np.testing.assert_allclose(means, regressor.predict(queries))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.remove(["a", "x"]), "No row has the id 'x'"),
        (lambda model: model.remove(0), "No row has the id 0"),
        (lambda model: model.remove(["b", "b"]), "id 'b' is given more than once"),
        (lambda model: model.remove([*"abc"]), "at least one row"),
        (lambda model: model.partial_fit([[1]], [0], ids=["c"]), "'c' is in the model already"),
        (lambda model: model.partial_fit([[1]], [0]), "ids are texts"),
        (lambda model: model.partial_fit([[1]], [0], ids=["d"], groups=[1]), "or none has"),
        (lambda model: model.fit([[1], [2]], [0, 1], ids=[4, 4]), "id 4 is given more than once"),
        (lambda model: model.fit([[1], [2]], [0, 1], ids=[4, "4"]), "all integers"),
        (lambda model: model.fit([[1], [2]], [0, 1], ids=["a", None]), "none missing"),
        (lambda model: model.fit([[1], [2]], [0, 1], ids=[4]), "ids has 1 values"),
        (lambda model: model.partial_fit([[1], [2]], [0, 1], ids={"x", "y"}), "no order"),
        (lambda model: model.predict([[1]], among=["x"]), "No row has the id 'x'"),
        (lambda model: model.predict([[1]], among=[True, False, True]), "among must be ids"),
        (lambda model: model.predict([[1]], within=1), "rows have groups"),
        (lambda model: model.predict(None, among=["a"]), "need queries"),
    ],
)
def test_a_bad_call_changes_nothing(change, message):
    model = KNeighborsClassifier(1).fit([[0], [1], [2]], [0, 1, 1], ids=[*"cab"])
    before = saved(model)
    with pytest.raises(ValueError, match=message):
        change(model)
    assert saved(model) == before


def test_too_long_an_explanation_is_refused_before_any_work():
    X = np.arange(50_000.0)[:, None]
    with pytest.raises(ValueError, match="more than the limit"):
        NearestNeighbors(45_000).fit(X).explain(X)


def test_default_ids_are_never_used_twice():
    model = reloaded(NearestNeighbors(1).fit([[0], [1], [2]]).remove([2, 0]))
    assert model.partial_fit([[3], [4]]).ids_.tolist() == [1, 3, 4]


def test_rows_of_weight_zero_keep_their_ids():
    X, y = np.arange(6.0)[:, None], [0, 0, 0, 1, 1, 1]
    model = KNeighborsClassifier(1).fit(X, y, [1, 0, 1, 0, 1, 1], ids=[*"abcdef"])
    with pytest.raises(ValueError, match="'d' has a weight of zero"):
        model.get_rows("d")
    model = reloaded(model.remove(["b", "e"]))
    assert model.ids_[model.kneighbors([[4.0], [0.9]])[1]].tolist() == [["f"], ["a"]]
    assert model.explain([[3.0]], among=["d", "f"])["id"].tolist() == ["f"]
    assert model.remove("d").predict(None).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "template",
    [
        KNeighborsClassifier(class_weight="balanced"),
        KNeighborsClassifier(metric="seuclidean"),
        KNeighborsClassifier(metric="gower"),
        KNeighborsClassifier(metric="hvdm"),
        KNeighborsClassifierCV(),
        RadiusNeighborsClassifier(outlier_label="most_frequent"),
    ],
    ids=str,
)
def test_a_saved_file_is_that_of_a_fit_without_the_removed_rows(template, rng):
    X, y = pd.DataFrame(rng.random((60, 2))), rng.choice(["p", "q"], 60).astype(object)
    if template.metric in ("gower", "hvdm"):
        X[2] = ["secret", *rng.choice(["u", "v", None], 59)]
    y[0], X.iloc[0, 0], ids = "secret", 99.0, np.array(["secret", *map(str, range(59))])
    model = clone(template).fit(X, y, ids=ids).prepare().remove(["secret", "0"])
    fresh = clone(template).fit(X[2:], y[2:], ids=ids[2:])
    with np.load(io.BytesIO(saved(model))) as ours, np.load(io.BytesIO(saved(fresh))) as theirs:
        assert ours["model.json"] == theirs["model.json"].replace(b'removed": 0', b'removed": 2')
        for name in set(ours) - {"model.json"}:
            np.testing.assert_array_equal(ours[name], theirs[name])
    rows, labels = model.get_rows(["5", "1"])
    assert pd.DataFrame(rows).fillna(0).values.tolist() == X.iloc[[6, 2]].fillna(0).values.tolist()
    assert labels.tolist() == y[[6, 2]].tolist()


def test_a_large_tuned_model_is_saved_without_the_scores_of_removed_rows(monkeypatch, rng):
    monkeypatch.setattr(tuned, "_ALWAYS_TUNED_ROWS", 10)
    X, y = draw(rng, 200, 1000)
    model = KNeighborsClassifierCV(5).fit(X, y).remove([0, 1])
    fresh = KNeighborsClassifierCV(5).fit(X[2:], y[2:])
    assert (model.score_samples(X) != fresh.score_samples(X)).any()
    assert (reloaded(model).score_samples(X) == fresh.score_samples(X)).all()
    assert (reloaded(model).predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize("n_rows", [9, 200])
def test_a_tuned_model_of_any_size_keeps_two_groups(monkeypatch, n_rows, rng):
    monkeypatch.setattr(tuned, "_ALWAYS_TUNED_ROWS", 10)
    X, groups = rng.random((n_rows, 2)), np.arange(n_rows) == 0
    model = KNeighborsClassifierCV(5).fit(X, np.arange(n_rows) % 2, groups=groups)
    with pytest.raises(ValueError, match="at least 2 groups"):
        model.remove(0)
    assert reloaded(model.remove(1)).n_samples_fit_ == n_rows - 1


def test_a_model_learns_on_after_a_weighted_class_has_gone():
    model = KNeighborsClassifier(3, class_weight={"c": 4}).fit([[0], [1], [2], [3]], [*"aabc"])
    model.remove(3).partial_fit([[4]], ["b"])
    assert model.predict_proba([[0]]).tolist() == [[2 / 3, 1 / 3]]
    assert model.partial_fit([[0.5]], ["c"]).predict_proba([[0]]).tolist() == [[1 / 3, 0, 2 / 3]]


def test_a_learned_classifier_forgets_rows_and_keeps_its_map(rng):
    X, y = draw(rng, 120, 1000)
    model = gpuknn.LearnedKNNClassifier(max_steps=2, random_state=0)
    before = model.fit(X, y, np.arange(120) // 2, ids=np.arange(120) + 500).kneighbors(X[:9], 120)
    model = reloaded(model.prepare().remove(range(500, 530)))
    distances, rows = model.kneighbors(X[:9], 90)
    assert (distances.ravel() == before.distances[before.indices >= 30]).all()
    assert (model.ids_[rows].ravel() == 500 + before.indices[before.indices >= 30]).all()
    assert X[0].tobytes() not in saved(model)
    assert X[30].tobytes() in saved(model)
    model.partial_fit(X[:1], y[:1], ids=[7], groups=[0])
    assert model.explain(X[:1], among=[7])["id"].tolist() == [7]
    assert model.predict(X[5:6], among=[7]) == y[0]


def test_mapped_rows_can_be_removed(tmp_path, rng):
    (X, y), queries = draw(rng, 100, 50), draw(rng, 9, 50)[0]
    np.save(tmp_path / "X.npy", X)
    model = KNeighborsClassifier().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert_same(reloaded(model.remove(range(10))), X[10:], y[10:], np.arange(10, 100), queries)
    assert_same(model, X[50:], y[50:], np.arange(50, 100), queries, among=range(50, 100))


def test_a_prepared_model_plans_no_more_for_its_rows(returns_of, engine, rng):
    X, y = draw(rng, 3000, 1000)
    model = KNeighborsClassifier().fit(X, y).prepare()
    plans = returns_of(index_module, "prepare_index")
    for row in X[:100]:
        model.predict([row])
    model.remove([5, 6]).predict(X[:1])
    assert not plans
    model.partial_fit(X[:2], y[:2]).predict(X[:1])
    assert [prepared.job.n_rows for prepared in plans] == [2]


@pytest.mark.parametrize("as_id", [int, "row {}".format], ids=["numbers", "texts"])
@pytest.mark.parametrize("levels", [3, 1000])
def test_any_sequence_of_changes_answers_as_a_literal_model(levels, as_id, engine, rng):
    """Ids come back after their removal, and queries come alone as well as together."""
    X, y = draw(rng, 200, levels)
    live = {as_id(number): (X[number], y[number]) for number in range(200)}
    model = KNeighborsClassifier(4).fit(X, y, ids=list(live)).prepare()
    for step in range(30):
        drawn = [
            as_id(int(each)) for each in rng.choice(260, rng.choice([1, 2, 30]), replace=False)
        ]
        gone, new = ([each for each in drawn if (each in live) == is_in] for is_in in (True, False))
        model.remove(gone)
        live = {name: row for name, row in live.items() if name not in gone}
        if new:
            more = draw(rng, len(new), levels)
            model.partial_fit(*more, ids=new)
            live |= dict(zip(new, zip(*more, strict=True), strict=True))
        model = reloaded(model) if step == 20 else model
        among = [name for name in live if rng.random() < 0.6] if step % 3 == 2 else None
        X, y = map(np.array, zip(*(live[name] for name in among or live), strict=True))
        queries = draw(rng, 4, levels)[0]
        nearest = np.array(among or list(live))[reference.knn(X, queries, 4)[1]]
        found = [model.kneighbors([query], among=among).indices[0] for query in queries]
        assert (np.array(list(live))[found] == nearest).all()
        expected = literal_votes.winners(X, y, queries, 4)
        assert (model.predict(queries, among=among) == expected).all()
        assert [model.predict([query], among=among)[0] for query in queries] == [*expected]
    assert model.ids_.tolist() == list(live)


@pytest.mark.parametrize("kind", [RadiusNeighborsClassifier, RadiusNeighborsRegressor])
def test_radius_models_take_filters_and_explain(kind, rng):
    (X, y), groups, queries = draw(rng, 300, 6), rng.integers(0, 3, 300), draw(rng, 9, 6)[0]
    model = kind(3, weights="distance").fit(X[:290], y[:290], groups=groups[:290]).prepare()
    model.partial_fit(X[290:], y[290:], groups=groups[290:]).remove([0, 1])
    for allowed, is_kept in [
        ({"within": 1}, groups == 1),
        ({"among": range(2, 99)}, np.arange(300) < 99),
    ]:
        rows = np.flatnonzero(is_kept & (np.arange(300) > 1))
        fresh = clone(model).fit(X[rows], y[rows], ids=rows)
        assert_same_votes(model, fresh, queries, **allowed)
        voters = model.explain(queries, **allowed)
        assert set(voters["id"][voters["query"] == 0]) == set(
            rows[np.linalg.norm(X[rows] - queries[0], axis=1) <= 3]
        )
        np.testing.assert_allclose(voters.groupby("query")["weight"].sum(), np.ones(9))


def test_a_radius_model_with_no_row_allowed_has_no_neighbours():
    X, groups, within = [[0], [1]], ["a", "b"], ["b", "c"]
    classifier = RadiusNeighborsClassifier(5, outlier_label=0).fit(X, [0, 1], groups=groups)
    assert classifier.predict(X, within=within).tolist() == [1, 0]
    regressor = RadiusNeighborsRegressor(5).fit(X, [3, 4], groups=groups)
    with pytest.warns(UserWarning, match="no neighbors"):
        np.testing.assert_array_equal(regressor.predict(X, within=within), [4, np.nan])


@pytest.mark.parametrize(
    "template", [KNeighborsClassifier(), RadiusNeighborsClassifier(400)], ids=str
)
def test_a_small_change_copies_neither_rows_nor_labels_nor_ids(template, rng):
    (X, y), ids = draw(rng, 2000, 1000), [f"row {number}" for number in range(2000)]
    model = clone(template).fit(X, y, ids=ids, groups=y).prepare()
    model.partial_fit(X[:1], y[:1], ids=["new"], groups=y[:1]).remove("row 3")
    for answer in (model.predict, model.predict_proba, model.explain):
        answer(X[:1]), answer(X[:9])
    state = model._state
    for part in (state.index, state.labels.held, state.names.ids.values, state.names.groups.held):
        assert not {"whole", "_whole"} & vars(part).keys()


def test_added_rows_are_copied(rng):
    X, more = draw(rng, 50, 9)[0], np.full((1, 3), 20, np.float32)
    model = NearestNeighbors(1).fit(X).prepare().partial_fit(more)
    more[:] = -50
    assert model.kneighbors([[20, 20, 20]])[0].item() == 0


def test_readers_never_see_half_a_change(rng):
    X, y = draw(rng, 200, 1000)
    model, far = KNeighborsClassifier(2).fit(X, y).prepare(), np.full((2, 3), 5000, np.float32)

    def write():
        for _ in range(60):
            model.partial_fit(far, [7, 7], ids=[900, 901]).remove([900, 901])

    def read():
        return {tuple(model.explain(far[:1])["label"] == 7) for _ in range(60)}

    with ThreadPoolExecutor(3) as pool:
        writer, *readers = (pool.submit(task) for task in (write, read, read))
    writer.result()
    assert set.union(*(each.result() for each in readers)) <= {(True, True), (False, False)}
