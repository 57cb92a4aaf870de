"""When two texts are the same word: column names, categories and labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ..backend import Array

#: Folded texts that mean "no value" in any column, unless the user lists others.
GAPS = frozenset(["", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n"])
#: Folded texts that start a row of totals.
TOTALS = frozenset(["total", "totals", "total:", "grand total", "sum"])

_IDLE_ENDING = re.compile(r"(?<=\d)\.0+$|(?<=\w)\.$")


def plain(text: str) -> str:
    """`text` in one Unicode form, without spare spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())


def tidy(text: str) -> str:
    """`text` made plain, and without a full stop or a ".0" at its end."""
    text = plain(text)
    return _IDLE_ENDING.sub("", text) if "." in text else text


def fold(text: str) -> str:
    return tidy(text).casefold()


def word_key(text: str) -> str:
    """Equal for spellings of one word. Codes as short as "a" or "Aa" keep their case."""
    folded = fold(text)
    return folded if len(folded) > 2 or folded in ("no", "ok") else tidy(text)


def as_texts(cells: Array) -> Array:
    """Cells as an object array of text, in which NaN is empty."""
    if cells.dtype == object or isinstance(cells, pd.Categorical):
        return np.asarray(cells, object)
    return np.where(cells == cells, cells.astype(str), "").astype(object)


def categorize(cells: Array) -> pd.Categorical:
    """The distinct texts in order of appearance, and each cell's position among them."""
    if isinstance(cells, pd.Categorical):
        return cells
    codes, texts = pd.factorize(as_texts(cells) if cells.dtype.kind == "f" else cells)
    return pd.Categorical.from_codes(codes, pd.Index(as_texts(texts), object), validate=False)


def recode(cells: pd.Categorical, names: Iterable[str | None]) -> pd.Categorical:
    """`cells` with a new name for each category. Equal names join, and None makes a gap."""
    codes, kept = pd.factorize(np.array([*names, None], object))
    return pd.Categorical.from_codes(codes[cells.codes], pd.Index(kept, object), validate=False)


def usual_spellings(cells: pd.Categorical, match_case: bool = False) -> list[str]:
    """For each category, the most frequent spelling of its word."""
    texts = [text.strip() for text in cells.categories]
    keys = [(tidy if match_case else word_key)(text) for text in texts]
    counts = np.bincount(cells.codes + 1, minlength=len(texts) + 1)[1:]
    usual: dict[str, str] = {}
    for position in np.argsort(-counts, kind="stable").tolist():
        usual.setdefault(keys[position], texts[position])
    return [usual[key] for key in keys]


class Vocabulary:
    """Finds a text among known words: as typed if it can, else by its only other spelling."""

    def __init__(self, words: Sequence[str]) -> None:
        self._tables = []
        for simplify in (str.strip, tidy, fold):
            keys = [simplify(word) for word in words]
            counts = Counter(keys)
            table = {key: position for position, key in enumerate(keys) if counts[key] == 1}
            self._tables.append((simplify, table))

    def position(self, text: str) -> int:
        """-1 if `text` is none of the words, or could be several."""
        for simplify, table in self._tables:
            if (found := table.get(simplify(text))) is not None:
                return found
        return -1

    def positions(self, cells: pd.Categorical) -> Array:
        return np.array([*map(self.position, cells.categories.tolist()), -1])[cells.codes]
