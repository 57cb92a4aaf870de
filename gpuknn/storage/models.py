"""The kinds of model that a file can hold. A new estimator is a line in `MODELS`."""

from importlib import import_module
from inspect import signature
from typing import Any, NamedTuple

import joblib
import numpy as np

from . import parts
from .archive import too_new
from .nodes import Node, dump_value
from .parts import Part

_TABLE = "TableClassifier"
#: These describe the machine, not the model.
_NOT_SAVED = ("device", "n_jobs")
_MODEL_PARAMETERS = ("reducers", "classifier")


class Kind(NamedTuple):
    module: str  # where the class lives today
    parts: tuple[Part, ...]


def _dump_stages(model: Any) -> dict[str, Any]:
    reducers = [*map(dump_model, model.reducers_)]
    return {"reducers": reducers, "classifier": dump_model(model.classifier_)}


def _restore_stages(model: Any, node: Node) -> None:
    reducers, classifier = node.fields("reducers", "classifier")
    model.reducers_ = [restore_model(each, must_be_fitted=True) for each in reducers.items()]
    model.classifier_ = _restore_classifier(classifier)


def _restore_classifier(node: Node) -> Any:
    classifier = restore_model(node, must_be_fitted=True)
    node.require(
        getattr(classifier, "n_features_in_", 0) and hasattr(classifier, "classes_"), "a classifier"
    )
    return classifier


def _dump_fixed(model: Any) -> dict[str, Any]:
    """The parameters that `fit` built on, and that have changed since."""
    now = model.get_params(deep=False)
    return {
        key: _dump_parameter(type(model).__name__, key, value)
        for key, value in model._params_at_fit.items()
        if value is not now[key] and joblib.hash(value) != joblib.hash(now[key])
    }


def _restore_fixed(model: Any, node: Node) -> None:
    for key, each in node.members().items():
        if key not in model._fixed_at_fit:
            raise too_new(f"has the parameter {each.path!r}")
        model._params_at_fit[key] = each.value()


_FITTED = (
    parts.FEATURE_NAMES,
    parts.COLUMN_NAMES,
    Part("parameters_at_fit", _dump_fixed, _restore_fixed, since=2),
)
_SEARCHER = (parts.ROWS, *_FITTED)
_CLASSIFIER, _REGRESSOR = (*_SEARCHER, parts.LABELS), (*_SEARCHER, parts.TARGETS)
_SUBSET = (*_CLASSIFIER, parts.SAMPLE_INDICES)
_REDUCER = (parts.REDUCTION, *_FITTED, parts.KEPT_ROWS)
_STAGES = (
    Part("stages", _dump_stages, _restore_stages),
    parts.attribute("n_samples_fit", lambda node, _: node.integer(1)),
    parts.SAMPLE_INDICES,
)

MODELS = {
    "NearestNeighbors": Kind("estimators.neighbors", _SEARCHER),
    "KNeighborsTransformer": Kind("estimators.transformer", _SEARCHER),
    "KNeighborsClassifier": Kind("estimators.classifier", (*_CLASSIFIER, parts.GIVEN)),
    "KNeighborsRegressor": Kind("estimators.regressor", _REGRESSOR),
    "RadiusNeighborsClassifier": Kind("estimators.radius", (*_CLASSIFIER, parts.OUTLIER_LABEL)),
    "RadiusNeighborsRegressor": Kind("estimators.radius", _REGRESSOR),
    "AKNNClassifier": Kind("estimators.multi_k", _CLASSIFIER),
    "KNeighborsClassifierCV": Kind(
        "estimators.multi_k", (*_CLASSIFIER, parts.N_NEIGHBORS, parts.CV_SCORES)
    ),
    "NeighborhoodClassifier": Kind("estimators.neighborhood", (*_CLASSIFIER, parts.SCALING)),
    "FK3NClassifier": Kind(
        "estimators.neighborhood", (*_CLASSIFIER, parts.SCALING, parts.PROFILES)
    ),
    "TWKNNClassifier": Kind("estimators.chains", (*_SUBSET, parts.ALPHA)),
    "SampledKNNClassifier": Kind("estimators.sampling", _SUBSET),
    "MinimumDistanceClassifier": Kind("estimators.prototypes", _SUBSET),
    "ShrunkClassifier": Kind("shrinking", (*_SUBSET, parts.N_NEIGHBORS, parts.SHRINKING)),
    "ReducedClassifier": Kind("estimators.reduced", _STAGES),
    "TemplateReduction": Kind("estimators.chains", _REDUCER),
    "RandomSampling": Kind("estimators.sampling", _REDUCER),
    "EditedNearestNeighbors": Kind("estimators.editing", _REDUCER),
    "HoldoutEditing": Kind("estimators.editing", _REDUCER),
    "Multiedit": Kind("estimators.editing", _REDUCER),
    "TomekLinks": Kind("estimators.editing", _REDUCER),
    "CondensedNearestNeighbor": Kind("estimators.condensing", _REDUCER),
    "FastCondensedNearestNeighbor": Kind("estimators.condensing", _REDUCER),
}


def model_class(name: str) -> Any:
    module = "tables.model" if name == _TABLE else MODELS[name].module
    return getattr(import_module(f"gpuknn.{module}"), name)


def dump_model(model: Any) -> dict[str, Any]:
    """The record of a model, whose "fitted" is None if it is not."""
    name = type(model).__name__
    if name not in (*MODELS, _TABLE) or type(model) is not model_class(name):
        raise TypeError(
            f"{type(model).__module__}.{name} cannot be saved: a model file holds gpuknn's own "
            "single-machine estimators only. Use pickle or joblib for others and for pipelines."
        )
    if name == _TABLE:
        from .tables import dump_table

        fitted = {"classifier": dump_model(model.classifier), "table": dump_table(model)}
        return {"type": name, "parameters": {}, "fitted": fitted}
    parameters = {
        key: _dump_parameter(name, key, value)
        for key, value in model.get_params(deep=False).items()
        if key not in _NOT_SAVED
    }
    state = None
    if hasattr(model, "n_samples_fit_"):
        state = {part.name: part.dump(model) for part in MODELS[name].parts}
    return {"type": name, "parameters": parameters, "fitted": state}


def _dump_parameter(owner: str, name: str, value: Any) -> Any:
    if name in _MODEL_PARAMETERS:
        if isinstance(value, list | tuple):
            return {"models": [dump_model(each) | {"fitted": None} for each in value]}
        return {"model": dump_model(value) | {"fitted": None}}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # its draws are made, and what they chose is saved
    try:
        return dump_value(value)
    except TypeError as error:
        raise TypeError(
            f"The parameter {name!r} of {owner} cannot be saved: {error}. Use a named choice, or "
            "pickle the model."
        ) from error


def _restore_parameter(name: str, node: Node) -> Any:
    if name not in _MODEL_PARAMETERS:
        return node.value()
    if name == "reducers" and "models" in node.members():
        records = node.fields("models")[0].items()
        return [restore_model(each, must_be_fitted=False) for each in records]
    return restore_model(node.fields("model")[0], must_be_fitted=False)


def restore_model(node: Node, *, must_be_fitted: bool) -> Any:
    kind, parameters, fitted = node.fields("type", "parameters", "fitted")
    name = kind.text(*MODELS, _TABLE)
    if name == _TABLE:
        from .tables import restore_table

        classifier, table = fitted.fields("classifier", "table")
        return restore_table(table, _restore_classifier(classifier))
    model_type, given = model_class(name), parameters.members()
    known = set(signature(model_type).parameters)
    for unknown in given.keys() - (known - set(_NOT_SAVED)):
        raise too_new(f"has the parameter {given[unknown].path!r}")
    machine = {"device": node.loading.device} if "device" in known else {}
    model = model_type(
        **{key: _restore_parameter(key, each) for key, each in given.items()}, **machine
    )
    if must_be_fitted:
        if parts.FEATURE_NAMES in MODELS[name].parts:
            model._fix_parameters()
        version = node.loading.archive.version
        needed = [part for part in MODELS[name].parts if part.since <= version]
        for part, each in zip(needed, fitted.fields(*(part.name for part in needed)), strict=True):
            part.restore(model, each)
        if parts.ROWS in needed:
            model._index.place.wait()
    return model
