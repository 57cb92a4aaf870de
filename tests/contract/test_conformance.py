"""scikit-learn's conformance checks, on the estimators that carry its names."""

from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuknn


def expected_failures(estimator):
    """For `parametrize_with_checks`: the checks that gpuknn's estimators fail by design."""
    weights = "A weight scales a vote; it does not repeat a row."
    failures = {
        "check_sample_weight_equivalence_on_dense_data": weights,
        "check_sample_weight_equivalence_on_sparse_data": weights,
    }
    if hasattr(estimator, "predict"):
        failures["check_array_api_same_namespace"] = "Queries may come in any library."
    return failures


ESTIMATORS = [
    gpuknn.NearestNeighbors(),
    gpuknn.KNeighborsClassifier(),
    gpuknn.KNeighborsRegressor(),
    gpuknn.KNeighborsTransformer(),
    gpuknn.RadiusNeighborsClassifier(),
    gpuknn.RadiusNeighborsRegressor(),
]


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_conformance(estimator, check):
    check(estimator)
