"""An evaluation as JSON, as text and as a picture."""

from collections import Counter
from typing import Any

import numpy as np

from ..tables import Evaluation, Outcome
from .common import aligned, printable

Summary = dict[str, Any]

#: With more classes than these, the matrix gives way to a list of its largest errors.
_MOST_CLASSES_IN_JSON, _MOST_CLASSES_SHOWN = 1000, 30
_ERRORS_LISTED = 20
#: The least probability that counts in the log loss, which would else be infinite.
_LEAST_PROBABILITY = 1e-15


def _accuracies(result: Evaluation, predicted: list[Any]) -> Summary:
    by_fold = [guess == truth for guess, truth in zip(predicted, result.truth, strict=True)]
    is_right, truth = np.concatenate(by_fold), np.concatenate(result.truth)
    sizes = np.bincount(truth)
    recalls = np.bincount(truth, is_right)[sizes > 0] / sizes[sizes > 0]
    spread = np.std([*map(np.mean, by_fold)], ddof=1) if len(by_fold) > 1 else None
    return {
        "accuracy": float(is_right.mean()),
        "spread": None if spread is None else round(float(spread), 8),
        "balanced_accuracy": round(float(recalls.mean()), 8),
    }


def _overview(result: Evaluation, method: str, outcome: Outcome) -> Summary:
    log_loss = None
    if outcome.true_shares:
        shares = np.concatenate(outcome.true_shares).clip(_LEAST_PROBABILITY, 1)
        log_loss = round(float(np.log(1 / shares).mean()), 8)
    return {
        "method": method,
        **_accuracies(result, outcome.predicted),
        "log_loss": log_loss,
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
    is_new, matrix = ~np.concatenate(result.has_twin), None
    if n <= _MOST_CLASSES_IN_JSON:
        matrix = np.bincount(truth * n + predicted, minlength=n * n).reshape(n, n).tolist()
    return {
        "accuracy": best["accuracy"],
        **{key: best[key] for key in ("spread", "balanced_accuracy", "log_loss", "method")},
        "rows_without_twin": int(is_new.sum()),
        "accuracy_without_twin": float(np.mean(~is_wrong[is_new])) if is_new.any() else None,
        "baseline": _accuracies(result, result.majority),
        "protocol": result.protocol,
        "rows_scored": len(truth),
        "rows_kept": best["rows_kept"],
        "majority_share": actual.max().item() / len(truth),
        "choices": [
            {
                "k": k,
                "weights": weights,
                "scale": {"heom": "range", "learned": None, "plain": None}.get(
                    distance, encoder.scaling
                ),
                "distance": distance,
            }
            for encoder, k, weights, distance in result.outcomes[best["method"]].choices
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


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _comparison(summary: Summary) -> str:
    keys = "accuracy", "spread", "balanced_accuracy", "log_loss"
    header = "method", "accuracy", "spread", "balanced", "log loss", "rows kept", "share", "seconds"
    rows = [
        (each["method"], *(_figure(each[key]) for key in keys), f"{each['rows_kept']:,}",
         f"{each['share_kept']:.1%}", f"{each['seconds']:.3f}")
        for each in summary["methods"]
    ]  # fmt: skip
    baseline = "majority baseline", *(_figure(summary["baseline"].get(key)) for key in keys)
    return aligned([header, *rows, (*baseline, "", "", "")])


def _twins(summary: Summary) -> str:
    """A line about repeated rows, if there are any."""
    n_new, n_rows = summary["rows_without_twin"], summary["rows_scored"]
    if n_new == n_rows:
        return ""
    if not n_new:
        return "\nevery row scored has a twin among the training rows"
    return (
        f"\naccuracy {summary['accuracy_without_twin']:.4f} on the {n_new:,} rows with no twin "
        f"among the training rows ({summary['method']})"
    )


def as_text(summary: Summary) -> str:
    scope = f"{summary['rows_scored']:,} rows, {summary['protocol']}"
    if "methods" in summary:
        return f"{scope}{_twins(summary)}\n\n{_comparison(summary)}"
    headline = (
        f"accuracy {summary['accuracy']:.4f}  ({summary['method']}, {scope}; the commonest class "
        f"has {summary['majority_share']:.4f}){_twins(summary)}\n"
        f"balanced accuracy {summary['balanced_accuracy']:.4f}, "
        f"log loss {_figure(summary['log_loss'])}"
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
