"""The options that say how to read a file, and the reading of labelled files."""

import codecs
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..tables import METHODS
from .common import note

if TYPE_CHECKING:
    from ..tables import Choice, Choices, Dataset, Dialect, Encoder, Wishes

Command = Callable[..., None]
DATA = click.Path(exists=True, dir_okay=False, allow_dash=True)
_SCALINGS = {
    "standard": "scaled to a standard deviation of 1",
    "range": "scaled to a range of 1",
    "none": "not scaled",
}


def _separator(_ctx: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)
    if text is not None and (len(text) != 1 or text in '"\r\n'):
        raise click.BadParameter("give one character, 'tab' or 'space'.")
    return text


def _encoding(_ctx: click.Context, _option: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise click.BadParameter(f"there is no text encoding named {name!r}.") from None
    return codecs.lookup(name).name


def reading(command: Command) -> Command:
    """Give a command the options for how its files are written, as `dialect`."""

    @click.option(
        "--separator", metavar="CHAR", callback=_separator, help="The mark between cells."
    )
    @click.option(
        "--header/--no-header", default=None, help="With none, the columns are named 1, 2, ..."
    )
    @click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
    @click.option(
        "--dates", type=click.Choice(["day-first", "month-first"]), help="How to read 01/02/2024."
    )
    @click.option(
        "--encoding", metavar="NAME", default="utf-8", show_default=True, callback=_encoding
    )
    @click.option(
        "--gap", metavar="TEXT", multiple=True, help="Means no value, in place of ?, NA and so on."
    )
    @wraps(command)
    def run(
        separator: str | None,
        header: bool | None,
        decimal: str | None,
        dates: str | None,
        encoding: str,
        gap: tuple[str, ...],
        **rest: Any,
    ) -> None:
        from ..tables import Dialect, fold

        gaps = frozenset(["", *map(fold, gap)]) if gap else None
        day_first = None if dates is None else dates == "day-first"
        command(dialect=Dialect(separator, decimal, day_first, encoding, gaps, header), **rest)

    return run


@dataclass(frozen=True)
class Training:
    """The training file, and all that the user has said about it."""

    path: str
    labels: str | None
    dialect: "Dialect"
    choices: "Choices"
    wishes: "Wishes"

    def read(self) -> "Dataset":
        data = self._read(self.path, self.labels, None)
        if len(data.classes) == 1:
            note("Every row has the same label, so there is nothing to tell apart.")
        return data

    def read_test(self, path: str, labels: str | None, train: "Dataset") -> "Dataset":
        test = self._read(path, labels, train)
        widths = test.rows.numbers.shape[1], train.rows.numbers.shape[1]
        if widths[0] != widths[1]:
            raise ValueError(f"{path} has {widths[0]} columns, but {self.path} has {widths[1]}.")
        return test

    def _read(self, path: str, labels: str | None, like: "Dataset | None") -> "Dataset":
        from ..tables import data_file, read_arrays, read_like, read_training

        choices, dialect = self.choices, self.dialect
        if like is not None and like.schema is not None:
            choices, dialect = (
                replace(choices, label=like.schema.label),
                like.schema.completing(dialect),
            )
        with ExitStack() as files:
            file = files.enter_context(data_file(path, dialect))
            if like is not None and file.holds_arrays != (like.schema is None):
                raise ValueError(f"{path} and {self.path} must both be tables, or both be arrays.")
            if file.holds_arrays:
                if (
                    choices.ignore
                    or choices.categorical
                    or choices.numeric
                    or choices.group
                    or choices.id
                ):
                    raise ValueError(f"{path} has no column names to pick columns by.")
                label_file = (
                    files.enter_context(data_file(labels, self.dialect)) if labels else None
                )
                data = read_arrays(file, label_file, choices, for_training=like is None)
            elif labels:
                raise ValueError(f"{path} is a table, so name its column of labels with --label.")
            elif like is not None and like.schema is not None:
                data = read_like(
                    file.table([str(choices.label), *like.schema.names]), like.schema, choices
                )
            else:
                data = read_training(file.table([*filter(None, [choices.label])]), choices)
        for message in data.notes:
            note(message)
        if like is None:
            note(f"Read {len(data):,} rows in {len(data.classes):,} classes from {file.title}.")
            _note_columns(data)
        return data


def _note_columns(data: "Dataset") -> None:
    from ..tables import listing

    if data.schema is None:
        note(f"Numbers: {data.rows.numbers.shape[1]:,} columns.")
        return
    for kind in ("numbers", "dates", "categories"):
        if names := getattr(data.schema, kind):
            note(f"{kind.capitalize()}: {listing(names, 12)}.")


def note_encoding(encoder: "Encoder", data: "Dataset", *of_other_folds: "Encoder") -> None:
    """Say what becomes of the columns."""
    from ..inputs import MOST_CATEGORIES
    from ..tables import listing

    names = data.schema.names if data.schema else range(len(encoder.means))
    if encoder.keeps_columns:
        note("There are many categories, so rows are compared by HEOM, which scales by range.")
        return
    if len(encoder.means):
        ways = dict.fromkeys(_SCALINGS[each.scaling] for each in (encoder, *of_other_folds))
        note(f"Numbers are {' or '.join(ways)}.")
    if gappy := [names[position] for position in encoder.flagged]:
        note(f"Gaps in {listing(gappy)} are marked, and filled with the training mean.")
    lengths = zip(names[len(encoder.means) :], map(len, encoder.categories), strict=True)
    if crowded := [name for name, length in lengths if length == MOST_CATEGORIES]:
        note(f"Only the {MOST_CATEGORIES} commonest values of {listing(crowded)} are told apart.")


def note_choices(choices: Sequence["Choice"], data: "Dataset", wishes: "Wishes") -> None:
    """Say what one fit chose, or each of several folds."""
    encoders, ks, rules, distances = zip(*choices, strict=True)
    vote = f"k = {', '.join(map(str, ks))} and {' or '.join(dict.fromkeys(rules))} weights"
    who = "Each fold's training rows" if len(ks) > 1 else "The training rows"
    if n_learned := distances.count("learned"):
        where = f" in {n_learned} of {len(ks)} folds" if len(ks) > 1 else ""
        note(
            f"Took the learned distance{where}, as it won on held-out rows; --method knn does not."
        )
    elif "plain" in distances:
        note("Kept the plain distance, as a learned one did not win on held-out rows.")
    else:
        note_encoding(encoders[0], data, *encoders[1:])
    if n_learned:
        note(f"The vote has {vote}, and was tuned on held-out rows.")
    elif wishes.k is None:
        note(f"{who} chose {vote}, by leave-one-out.")
    else:
        note(f"Used k = {wishes.k} and {rules[0]} weights.")


def training(command: Command) -> Command:
    """Give a command the training file and its options, as `train`."""

    def columns(name: str, text: str) -> Callable[[Command], Command]:
        return click.option(name, metavar="COL", multiple=True, help=text)

    @click.argument("path", metavar="TRAIN", type=DATA)
    @click.option(
        "--label", metavar="COL", help="The column of classes, or last; in .npz, the array."
    )
    @click.option("--labels", metavar="FILE", type=DATA, help="The classes of a .npy file's rows.")
    @columns("--ignore", "Leave a column out. This and the next two can be repeated.")
    @columns("--categorical", "Use a column, as categories.")
    @columns("--numeric", "Use a column, as numbers.")
    @click.option("--id", metavar="COL", help="The column that names the rows.")
    @click.option(
        "--match-case", is_flag=True, help="Tell 'Good' from 'good', and the label 1.0 from 1."
    )
    @click.option(
        "--scale", type=click.Choice(list(_SCALINGS)), help="For numbers.  [default: the best]"
    )
    @click.option(
        "--metric",
        type=click.Choice(["euclidean", "manhattan", "chebyshev", "cosine"]),
        default="euclidean",
        show_default=True,
    )
    @reading
    @wraps(command)
    def run(path: str, labels: str | None, dialect: "Dialect", **rest: Any) -> None:
        from ..tables import Choices, Wishes

        names = ("label", "ignore", "categorical", "numeric", "match_case")
        choices = Choices(*map(rest.pop, names))
        choices = replace(choices, group=rest.pop("group", None), id=rest.pop("id"))
        # A .npy file has no column that --label could name.
        is_npy = Path(path).suffix.lower() == ".npy"
        if is_npy and labels is None and choices.label and Path(choices.label).is_file():
            labels, choices = choices.label, replace(choices, label=None)
        wishes = Wishes(
            rest.pop("metric"), rest.pop("scale"), rest.pop("k", None), rest.pop("balanced", False)
        )
        command(train=Training(path, labels, dialect, choices, wishes), **rest)

    return run


def fitting(*more_methods: str) -> Callable[[Command], Command]:
    """Give a command `method`, and the options that `training` gathers for it."""
    names = ["auto", *METHODS, *more_methods]
    options = [
        click.option(
            "--method",
            metavar="NAME",
            type=click.Choice(names, case_sensitive=False),
            default="auto",
            help=f"One of {', '.join(names)}.",
            show_default=True,
        ),
        click.option(
            "-k",
            "--neighbors",
            "k",
            metavar="N",
            type=click.IntRange(1),
            help="[default: the best]",
        ),
        click.option("--group", metavar="COL", help="Hold out a source's rows together."),
        click.option("--balanced", is_flag=True, help="Let each class count alike, however rare."),
    ]
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)
