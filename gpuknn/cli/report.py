"""An evaluation as JSON, as text and as a picture."""

from collections import Counter
from typing import Any

import numpy as np

from ..tables import Evaluation, Outcome, Wishes
from .common import aligned, printable

Summary = dict[str, Any]

#: With more classes than these, the matrix gives way to a list of its largest errors.
_MOST_CLASSES_IN_JSON, _MOST_CLASSES_SHOWN = 1000, 30
_ERRORS_LISTED = 20


def describe_choices(result: Evaluation, wishes: Wishes) -> str:
    _, ks, rules = zip(*result.choices, strict=True)
    weights = " or ".join(dict.fromkeys(rules))
    if wishes.k is not None:
        return f"Used k = {wishes.k} and {weights} weights."
    who = "Each fold's training rows" if len(ks) > 1 else "The training rows"
    counts = ", ".join(map(str, ks))
    return f"{who} chose k = {counts} and {weights} weights, by leave-one-out accuracy."


def _overview(result: Evaluation, method: str, outcome: Outcome) -> Summary:
    is_right = np.concatenate(outcome.predicted) == np.concatenate(result.truth)
    return {
        "method": method,
        "accuracy": float(is_right.mean()),
        "rows_kept": round(np.mean(outcome.n_kept)),
        "share_kept": sum(outcome.n_kept) / sum(result.n_train),
        "seconds": round(outcome.seconds, 4),
    }


def summarize(result: Evaluation) -> Summary:
    """The figures of the most accurate method and, if there are several, an overview of each."""
    methods = [_overview(result, *item) for item in result.outcomes.items()]
    best = max(methods, key=lambda overview: overview["accuracy"])
    truth = np.concatenate(result.truth)
    predicted = np.concatenate(result.outcomes[best["method"]].predicted)
    names, n = [str(label) for label in result.classes], len(result.classes)
    right, actual, called = (
        np.bincount(codes, minlength=n) for codes in (truth[truth == predicted], truth, predicted)
    )
    figures = {
        "precision": right / np.maximum(called, 1),
        "recall": right / np.maximum(actual, 1),
        "f1": 2 * right / np.maximum(called + actual, 1),
        "rows": actual,
    }
    is_wrong = truth != predicted
    errors = Counter(zip(truth[is_wrong].tolist(), predicted[is_wrong].tolist(), strict=True))
    matrix = None
    if n <= _MOST_CLASSES_IN_JSON:
        matrix = np.bincount(truth * n + predicted, minlength=n * n).reshape(n, n).tolist()
    return {
        "accuracy": best["accuracy"],
        "method": best["method"],
        "protocol": result.protocol,
        "rows_scored": len(truth),
        "rows_kept": best["rows_kept"],
        "majority_share": actual.max().item() / len(truth),
        "choices": [
            {"k": k, "weights": weights, "scale": encoder.scaling}
            for encoder, k, weights in result.choices
        ],
        "classes": names,
        "per_class": {
            name: {figure: values[code].item() for figure, values in figures.items()}
            for code, name in enumerate(names)
        },
        "confusion_matrix": matrix,
        "commonest_errors": [
            {"label": names[label], "predicted": names[guess], "rows": count}
            for (label, guess), count in errors.most_common(_ERRORS_LISTED)
        ],
    } | ({"methods": methods} if len(methods) > 1 else {})


def as_text(summary: Summary) -> str:
    scope = f"{summary['rows_scored']:,} rows, {summary['protocol']}"
    if "methods" in summary:
        rows = [
            (each["method"], f"{each['accuracy']:.4f}", f"{each['rows_kept']:,}",
             f"{each['share_kept']:.1%}", f"{each['seconds']:.3f}")
            for each in summary["methods"]
        ]  # fmt: skip
        return f"{scope}\n\n" + aligned(
            [("method", "accuracy", "rows kept", "share", "seconds"), *rows]
        )
    headline = (
        f"accuracy {summary['accuracy']:.4f}  ({summary['method']}, {scope}; the commonest class "
        f"has {summary['majority_share']:.4f})"
    )
    per_class = [
        (
            name,
            *(f"{each[figure]:.3f}" for figure in ("precision", "recall", "f1")),
            f"{each['rows']:,}",
        )
        for name, each in summary["per_class"].items()
    ]
    names = summary["classes"]
    if len(names) <= _MOST_CLASSES_SHOWN:
        title, header = "confusion matrix", ["label \\ predicted", *names]
        errors = [
            [name, *row] for name, row in zip(names, summary["confusion_matrix"], strict=True)
        ]
    else:
        title, header = "commonest errors", ["label", "predicted", "rows"]
        errors = [list(each.values()) for each in summary["commonest_errors"]]
    classes = aligned([("class", "precision", "recall", "f1", "rows"), *per_class])
    return f"{headline}\n\n{classes}\n\n{title}\n{aligned([header, *errors])}"


def plot_size(summary: Summary) -> tuple[float, float]:
    side = 4 + 0.25 * min(len(summary["classes"]), _MOST_CLASSES_SHOWN)
    return (7.5, 5) if "methods" in summary else (side + 1, side)


def draw(summary: Summary, axes: Any) -> None:
    """The methods' accuracies or, for one method, the confusion matrix."""
    if "methods" in summary:
        methods = sorted(summary["methods"], key=lambda each: each["accuracy"])
        names = [f"{each['method']} ({each['share_kept']:.0%} of rows)" for each in methods]
        axes.plot([each["accuracy"] for each in methods], names, "o")
        axes.set(xlabel="accuracy", title=f"Methods compared by {summary['protocol']}")
        axes.grid(axis="y", alpha=0.3)
        return
    if summary["confusion_matrix"] is None:
        raise ValueError(f"--plot draws at most {_MOST_CLASSES_IN_JSON:,} classes. Leave it out.")
    matrix = np.array(summary["confusion_matrix"])
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.figure.colorbar(image, label="share of the label's rows", shrink=0.8)
    axes.set(xlabel="predicted", ylabel="label", title=f"Accuracy {summary['accuracy']:.1%}")
    if len(matrix) <= _MOST_CLASSES_SHOWN:
        names = [printable(name)[:24] for name in summary["classes"]]
        slant = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 5 else {}
        axes.set_xticks(range(len(names)), names, parse_math=False, **slant)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for row, column in np.argwhere(matrix):
            color = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column, row, matrix[row, column], ha="center", va="center", color=color, size=8
            )
