"""Where gpuknn departs from scikit-learn's conformance checks."""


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
