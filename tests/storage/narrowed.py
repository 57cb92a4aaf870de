"""HVDM models of tables that fit a narrow type, which gpuknn 0.2.0 stored them in if large.

0.2.0 wrote version2/narrowed_*.gpuknn from `fitted`, with `search.rows._WORTH_NARROWING = 0`.
"""

import numpy as np

import gpuknn

_STEPS = np.arange(40)
Y = _STEPS * _STEPS // 7 % 3
KINDS = {
    "classifier": lambda: gpuknn.KNeighborsClassifier(3),
    "nearest": lambda: gpuknn.NearestNeighbors(3),
    "cv": lambda: gpuknn.KNeighborsClassifierCV(1),
}


def table(dtype):
    numbers = _STEPS * 5 % 13 / (1 if dtype == "uint8" else 4)
    return np.stack([_STEPS % 4, _STEPS * 7 % 17, numbers], axis=1)


def fitted(kind, dtype):
    model = KINDS[kind]().set_params(metric="hvdm", metric_params={"categorical": [0, 1]})
    return model.fit(table(dtype), Y)
