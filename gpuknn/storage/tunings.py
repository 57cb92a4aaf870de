"""The parts of a `KNeighborsClassifierCV`: the vote that it chose, and its calibration."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..estimators import IndexedState, State, check_count, learned_from
from ..voting import WEIGHTINGS, Calibration, Coefficients, Tuning, VoteRule, Weighting
from .nodes import Node, dump_value
from .parts import Part, with_learned


def _dump_weighting(weighting: Weighting) -> dict[str, Any]:
    return {
        "weights": weighting.rule or "uniform",
        "temperature": dump_value(weighting.temperature),
    }


def _restore_weighting(node: Node) -> Weighting:
    weights, temperature = node.fields("weights", "temperature")
    temperature.require(temperature.is_null or temperature.number() > 0, "above 0")
    return Weighting(
        weights.text(*WEIGHTINGS), None if temperature.is_null else temperature.number()
    )


def _dump_calibration(calibration: Calibration, true_probabilities: Any) -> dict[str, Any]:
    return {
        "weighting": _dump_weighting(calibration.rule.weighting),
        "n_neighbors": calibration.k,
        "distances": np.array([calibration.usual_distance, calibration.spread]),
        "coefficients": np.array(calibration.coefficients),
        "true_probabilities": true_probabilities,
    }


def _ascending(node: Node) -> Any:
    values = np.array(node.floats((None,)))
    node.require(len(values) and (np.diff(values) >= 0).all(), "ascending, and not empty")
    return values


def _restore_coefficients(node: Node) -> Coefficients:
    found = Coefficients(*node.floats((4,)).tolist())
    node.require(found.give_probabilities, "those of a finite floor and a sharpness above 0")
    return found


def _restore_calibration(node: Node, rule: VoteRule, n_rows: int) -> tuple[Calibration, Any]:
    weighting, k, distances, coefficients, true_probabilities = node.fields(
        "weighting", "n_neighbors", "distances", "coefficients", "true_probabilities"
    )
    usual, spread = distances.floats((2,)).tolist()
    distances.require(spread > 0, "a distance and a spread above 0")
    calibration = Calibration(
        replace(rule, weighting=_restore_weighting(weighting)), k.integer(1, n_rows), usual, spread,
        _restore_coefficients(coefficients),
    )  # fmt: skip
    known = _ascending(true_probabilities)
    true_probabilities.require(0 <= known[0] <= known[-1] <= 1, "from 0 to 1")
    return calibration, known


def _dump_tuning(state: State) -> dict[str, Any] | None:
    if not (tuning := state.learned["tuning"]).calibrations:
        return None
    return {
        "weighting": _dump_weighting(tuning.rule.weighting),
        "balance": tuning.rule.balance,
        "calibrations": [*map(_dump_calibration, tuning.calibrations, tuning.true_probabilities)],
        "remoteness": tuning.remoteness,
        "n_rows_tuned": state.learned["n_rows_tuned"],
    }


def _restore_scores(state: IndexedState, node: Node) -> State:
    """With k, these are all that a file without a calibration has. Its vote is as given."""
    given, scores = state.parameters, node.floats((None,))
    node.require(len(scores) >= state.learned["n_neighbors_"], "a score for each k up to the best")
    check_count(given["max_neighbors"], "max_neighbors")
    weights = "uniform" if given["weights"] == "auto" else given["weights"]
    rule = VoteRule(
        state.index.metric, Weighting(weights, given["temperature"]), given["tie_break"]
    )
    return with_learned(state, **learned_from(Tuning(rule, state.learned["n_neighbors_"], scores)))


def _restore_tuning(state: IndexedState, node: Node) -> State:
    if node.is_null:
        return state
    weighting, balance, calibrations, remoteness, n_tuned = node.fields(
        "weighting", "balance", "calibrations", "remoteness", "n_rows_tuned"
    )
    tuning = state.learned["tuning"]
    balance.require(0 <= balance.number() <= 1, "from 0 to 1")
    rule = replace(tuning.rule, weighting=_restore_weighting(weighting), balance=balance.number())
    items = calibrations.items(len(state.outputs))
    fits = (_restore_calibration(item, rule, state.index.n_rows) for item in items)
    fitted, true_probabilities = zip(*fits, strict=True)
    tuning = Tuning(
        rule, tuning.k, tuning.scores, fitted, true_probabilities, _ascending(remoteness)
    )
    n_rows_tuned = None if n_tuned.is_null else n_tuned.integer(1)
    return with_learned(state, **learned_from(tuning), n_rows_tuned=n_rows_tuned)


CV_SCORES: Part = Part("cv_scores", lambda state: state.learned["tuning"].scores, _restore_scores)
TUNING: Part = Part("tuning", _dump_tuning, _restore_tuning, since=3)
