"""The kinds of model that a file can hold. A new one, unless a reducer, is a line in `MODELS`."""

from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np

from .. import estimators, tables
from ..estimators import State
from . import mappings, parts, tunings
from .archive import too_new
from .nodes import Node, dump_value
from .parts import Part

_TABLE = "TableClassifier"
#: These describe the machine, not the model.
_NOT_SAVED = ("device", "n_jobs")
_MODEL_PARAMETERS = ("reducers", "classifier")


def _dump_stages(state: State) -> dict[str, Any]:
    reducers = [*map(dump_model, state.learned["reducers_"])]
    return {"reducers": reducers, "classifier": dump_model(state.learned["classifier_"])}


def _restore_stages(state: State, node: Node) -> State:
    reducers, classifier = node.fields("reducers", "classifier")
    fitted = [restore_model(each, must_be_fitted=True) for each in reducers.items()]
    return parts.with_learned(state, reducers_=fitted, classifier_=_restore_classifier(classifier))


def _restore_classifier(node: Node) -> Any:
    classifier = restore_model(node, must_be_fitted=True)
    node.require(
        getattr(classifier, "n_features_in_", 0) and hasattr(classifier, "classes_"), "a classifier"
    )
    return classifier


_FITTED = (parts.FEATURE_NAMES, parts.COLUMN_NAMES)
_SEARCHER = (parts.ROWS, *_FITTED)
_CLASSIFIER, _REGRESSOR = (*_SEARCHER, parts.LABELS), (*_SEARCHER, parts.TARGETS, parts.ROW_NAMES)
_TUNED = (
    parts.GIVEN._replace(since=3),
    parts.ROW_NAMES,
    parts.N_NEIGHBORS,
    tunings.CV_SCORES,
    tunings.TUNING,
)
_LEARNED = (mappings.CATEGORIES, *_FITTED, mappings.MAPPING)
_SUBSET = (*_CLASSIFIER, parts.SAMPLE_INDICES)
_REDUCER = (parts.REDUCTION, *_FITTED, parts.KEPT_ROWS)
_STAGES = (
    Part("stages", _dump_stages, _restore_stages),
    parts.attribute("n_samples_fit", lambda node, _: node.integer(1)),
    parts.SAMPLE_INDICES,
)

MODELS: dict[str, tuple[Part, ...]] = {
    "NearestNeighbors": (*_SEARCHER, parts.ROW_NAMES),
    "KNeighborsTransformer": (*_SEARCHER, parts.ROW_NAMES),
    "KNeighborsClassifier": (*_SEARCHER, parts.OUTPUTS, parts.GIVEN, parts.ROW_NAMES),
    "KNeighborsRegressor": _REGRESSOR,
    "RadiusNeighborsClassifier": (*_SEARCHER, parts.OUTPUTS, parts.OUTLIER_LABEL, parts.ROW_NAMES),
    "RadiusNeighborsRegressor": _REGRESSOR,
    "AKNNClassifier": _CLASSIFIER,
    "KNeighborsClassifierCV": (*_SEARCHER, parts.OUTPUTS, *_TUNED),
    "LearnedDistance": _LEARNED,
    "LearnedKNNClassifier": (parts.ROWS, *_LEARNED, parts.LABELS, *_TUNED, mappings.TRAINING_SET),
    "NeighborhoodClassifier": (*_CLASSIFIER, parts.SCALING),
    "FK3NClassifier": (*_CLASSIFIER, parts.SCALING, parts.PROFILES),
    "AdaptiveDistanceClassifier": (*_CLASSIFIER, parts.RADII),
    "TWKNNClassifier": (*_SUBSET, parts.ALPHA),
    "SampledKNNClassifier": _SUBSET,
    "MinimumDistanceClassifier": _SUBSET,
    "ShrunkClassifier": (*_SUBSET, parts.N_NEIGHBORS, parts.SHRINKING),
    "ReducedClassifier": _STAGES,
    **dict.fromkeys(estimators.REDUCERS, _REDUCER),
}


def model_class(name: str) -> Any:
    return getattr(tables if name == _TABLE else estimators, name)


def dump_model(model: Any, *, with_state: bool = True) -> dict[str, Any]:
    """The record of a model, whose "fitted" is None if it is not."""
    name = type(model).__name__
    if name not in (*MODELS, _TABLE) or type(model) is not model_class(name):
        raise TypeError(
            f"{type(model).__module__}.{name} cannot be saved: a model file holds gpuknn's own "
            "single-machine estimators only. Use pickle or joblib for others and for pipelines."
        )
    if name == _TABLE:
        from .table_models import dump_table

        table = dump_table(model)
        fitted = {"classifier": dump_model(model.classifier_), "table": table}
        return {"type": name, "parameters": {}, "fitted": fitted}
    parameters = {
        key: _dump_parameter(name, key, value)
        for key, value in model.get_params(deep=False).items()
        if key not in _NOT_SAVED
    }
    record = {"type": name, "parameters": parameters, "fitted": None}
    if with_state and model.__sklearn_is_fitted__():
        state = model._state_to_save()
        record["fitted"] = {part.name: part.dump(state) for part in MODELS[name]}
    return record


def _dump_parameter(owner: str, name: str, value: Any) -> Any:
    if name in _MODEL_PARAMETERS:
        if isinstance(value, list | tuple):
            return {"models": [dump_model(each, with_state=False) for each in value]}
        return {"model": dump_model(value, with_state=False)}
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
        from .table_models import restore_table

        classifier, table = fitted.fields("classifier", "table")
        return restore_table(table, _restore_classifier(classifier))
    model_type, given, version = (
        model_class(name),
        parameters.members(),
        node.loading.archive.version,
    )
    needed = {part.name: part for part in MODELS[name] if part.since <= version}
    if must_be_fitted and version == 2 and parts.FEATURE_NAMES.name in needed:
        # The model answered by the values that a parameter had at `fit`, whatever was set later.
        given |= fitted.fields("parameters_at_fit", *needed)[0].members()
        fitted = replace(fitted, raw={key: fitted.raw[key] for key in needed})
    known = set(signature(model_type).parameters)
    for unknown in given.keys() - (known - set(_NOT_SAVED)):
        raise too_new(f"has the parameter {given[unknown].path!r}")
    machine = {"device": node.loading.device} if "device" in known else {}
    model = model_type(
        **{key: _restore_parameter(key, each) for key, each in given.items()}, **machine
    )
    if must_be_fitted:
        state = State(parameters=model._fixed_parameters())
        for part, each in zip(needed.values(), fitted.fields(*needed), strict=True):
            state = part.restore(state, each)
        model._adopt(state)
    return model
