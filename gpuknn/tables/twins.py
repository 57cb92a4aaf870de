"""Rows that are equal in every column in use. Predicting such a row is only looking it up."""

import numpy as np
import pandas as pd

from ..backend import Array, spans
from .schema import Rows
from .source import BLOCK_CELLS
from .words import word_key


def fingerprints(rows: Rows) -> Array:
    """A 64-bit hash of each row, which is the same in any file."""
    n_numbers = rows.numbers.shape[1]
    factors = np.random.default_rng(0).integers(2**64, size=n_numbers + len(rows.words), dtype="u8")
    factors |= 1
    hashes = np.empty(len(rows), np.uint64)
    for block in spans(len(rows), max(1, BLOCK_CELLS // (16 * max(n_numbers, 1)))):
        values = np.nan_to_num(rows.numbers[block].astype(np.float64) + 0.0, nan=np.inf)
        cells = pd.util.hash_array(values.ravel()).reshape(values.shape)
        hashes[block] = cells @ factors[:n_numbers]
    for column, factor in zip(rows.words, factors[n_numbers:], strict=True):
        words = np.array([*map(word_key, column.categories), ""], object)
        hashes += pd.util.hash_array(words)[column.codes] * factor
    return hashes
