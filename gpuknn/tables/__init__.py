"""From files as people save them to matrices, and back.

1. A `source` (`delimited`, `arff`, `spreadsheets`, `libsvm`, `parquet`) gives blocks of cells by
   column name. Arrow splits all delimited text, in `splitting`.
2. `numbers`, `dates` and `words` say what a cell means.
3. `training` reads a whole file and decides each column's kind, which makes a `schema`. The schema
   then reads any other file in blocks. `arrays` does both for `.npy` and `.npz`.
4. An `encoder`, learned from training rows, fills gaps, scales numbers and spreads categories out.
5. `fitting` chooses and fits the classifier, and `evaluation` judges that on other rows. `model`
   joins schema, encoder and classifier, and is what the command line saves.
"""

from .._lazy import names_in_stub

__getattr__, __all__ = names_in_stub(__name__)
