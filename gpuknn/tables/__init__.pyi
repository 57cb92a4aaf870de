"""The front door. Each name loads on first use."""

from .answers import Answers as Answers
from .arrays import read_arrays as read_arrays
from .dataset import Choices as Choices, Dataset as Dataset
from .encoder import Encoder as Encoder
from .evaluation import (
    Evaluation as Evaluation,
    Outcome as Outcome,
    evaluate_methods as evaluate_methods,
)
from .files import data_file as data_file
from .fitting import Choice as Choice, fit_methods as fit_methods
from .methods import COMPARED as COMPARED, METHODS as METHODS
from .model import TableClassifier as TableClassifier
from .output import (
    readable as readable,
    write_columns as write_columns,
    write_header as write_header,
)
from .queries import QueryReader as QueryReader
from .schema import Schema as Schema
from .source import Dialect as Dialect, listing as listing
from .training import read_like as read_like, read_training as read_training
from .tuning import Wishes as Wishes, learn_encoder as learn_encoder
from .updating import (
    add_rows as add_rows,
    listed_rows as listed_rows,
    remove_rows as remove_rows,
    updatable_schema as updatable_schema,
)
from .words import fold as fold
