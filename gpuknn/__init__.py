"""Exact k-nearest-neighbour classification for large data sets, on CPU and GPU."""

# joblib and SciPy import these, which Python refuses to load once the main thread has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names load on first use, so that importing gpuknn imports neither scikit-learn nor Numba.
_NAMES = {
    "backend.config": ["config_context", "get_config", "set_config"],
    "search.engines.self_check": ["SlowEngineWarning"],
    "estimators.common.indexing": ["Neighbors"],
    "estimators.neighbors.functions": ["knn"],
    "estimators.neighbors.pairwise": ["pairwise_distances"],
    "estimators.neighbors.classifier": ["KNeighborsClassifier"],
    "estimators.neighbors.nearest": ["NearestNeighbors"],
    "estimators.neighbors.transformer": ["KNeighborsTransformer"],
    "estimators.neighbors.regressor": ["KNeighborsRegressor"],
    "estimators.neighbors.radius": ["RadiusNeighborsClassifier", "RadiusNeighborsRegressor"],
    "estimators.adaptive.multi_k": ["AKNNClassifier", "KNeighborsClassifierCV"],
    "estimators.adaptive.neighborhood": ["FK3NClassifier", "NeighborhoodClassifier"],
    "estimators.selection.chains": [
        "TemplateReduction",
        "TWKNNClassifier",
        "nearest_neighbor_chains",
    ],
    "estimators.selection.sampling": ["RandomSampling", "SampledKNNClassifier"],
    "estimators.selection.prototypes": ["MinimumDistanceClassifier"],
    "estimators.selection.editing": [
        "EditedNearestNeighbors",
        "HoldoutEditing",
        "Multiedit",
        "TomekLinks",
    ],
    "estimators.selection.condensing": ["CondensedNearestNeighbor", "FastCondensedNearestNeighbor"],
    "estimators.selection.reduced": ["ReducedClassifier"],
    "estimators.selection.shrinking": ["ShrunkClassifier", "shrink"],
    "estimators.selection.audit": ["audit_labels"],
    "storage": ["load", "save"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
_SUBMODULES = ("distributed", "plot")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    # `help` fetches every name listed here, and the submodules need extras.
    return list(__all__)
