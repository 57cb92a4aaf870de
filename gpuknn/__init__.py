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
    "search.self_check": ["SlowEngineWarning"],
    "estimators.functions": ["Neighbors", "knn"],
    "estimators.pairwise": ["pairwise_distances"],
    "estimators.classifier": ["KNeighborsClassifier"],
    "estimators.neighbors": ["NearestNeighbors"],
    "estimators.transformer": ["KNeighborsTransformer"],
    "estimators.regressor": ["KNeighborsRegressor"],
    "estimators.radius": ["RadiusNeighborsClassifier", "RadiusNeighborsRegressor"],
    "estimators.multi_k": ["AKNNClassifier", "KNeighborsClassifierCV"],
    "estimators.neighborhood": ["FK3NClassifier", "NeighborhoodClassifier"],
    "estimators.chains": ["TemplateReduction", "TWKNNClassifier", "nearest_neighbor_chains"],
    "estimators.sampling": ["RandomSampling", "SampledKNNClassifier"],
    "estimators.prototypes": ["MinimumDistanceClassifier"],
    "estimators.editing": ["EditedNearestNeighbors", "HoldoutEditing", "Multiedit", "TomekLinks"],
    "estimators.condensing": ["CondensedNearestNeighbor", "FastCondensedNearestNeighbor"],
    "estimators.reduced": ["ReducedClassifier"],
    "shrinking": ["ShrunkClassifier", "shrink"],
    "audit": ["audit_labels"],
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
