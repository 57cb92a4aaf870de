"""A grid search reaches the reducers inside `ReducedClassifier`."""

import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score

import gpuknn
from tests.support.literal_reducers import make_data

X, y = make_data("random", 3, n_rows=150)


def model(*reducers):
    return gpuknn.ReducedClassifier(list(reducers), gpuknn.KNeighborsClassifier(1))


def test_each_point_of_the_grid_scores_as_that_model_built_by_hand():
    second = [gpuknn.TomekLinks(), gpuknn.FastCondensedNearestNeighbor()]
    grid = {"reducers__0__n_neighbors": [1, 9], "reducers__1": second, "reducers__1__p": [1]}
    start = model(gpuknn.EditedNearestNeighbors(), gpuknn.DROP())
    results = GridSearchCV(start, grid, cv=3).fit(X, y).cv_results_
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        editor = gpuknn.EditedNearestNeighbors(params["reducers__0__n_neighbors"])
        by_hand = model(editor, type(params["reducers__1"])(p=1))
        assert score == pytest.approx(cross_val_score(by_hand, X, y, cv=3).mean())
    assert len(set(results["mean_test_score"])) > 1


def test_listed_parameters_can_be_set_and_leave_the_callers_list_alone():
    steps, other = [gpuknn.DROP()], gpuknn.DROP(5)
    reduced = gpuknn.ReducedClassifier(steps, gpuknn.KNeighborsClassifier())
    assert reduced.set_params(**reduced.get_params()).get_params()["reducers__0__variant"] == 3
    assert reduced.set_params(reducers__0=other).reducers == [other] != steps
    assert reduced.set_params(reducers=other, reducers__variant=2).reducers.variant == 2


@pytest.mark.parametrize("name", ["reducers__1__p", "reducers__p"])
def test_a_wrong_position_is_told_how_to_name_one(name):
    with pytest.raises(ValueError, match="name one by its position"):
        model(gpuknn.DROP()).set_params(**{name: 1})
