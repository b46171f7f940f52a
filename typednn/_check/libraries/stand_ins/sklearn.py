"""scikit-learn, which turns its arguments into arrays unless it only picks rows of them."""

from typing import Any

import numpy as np
import torch

from typednn._check.libraries.primitives import (
    host_call,
    host_data,
    is_known,
    many,
    one_of,
    read_on_host,
    surely,
    unknown,
)
from typednn._check.libraries.stand_ins.pandas import Table

MODULES = ("sklearn", "sklearn.datasets", "sklearn.model_selection")

_PICKING_ROWS = ("sklearn.model_selection.", "sklearn.utils.")
_SCALERS = ("StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler")


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    if not name.startswith(_PICKING_ROWS):
        read_on_host(name, arguments[:2])
    short = name.rpartition(".")[2]
    if short[0].isupper() and not name.startswith(_PICKING_ROWS):
        return _Estimator(short)
    return host_call(name, *arguments, **keywords)


class _Estimator:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return host_data()

    def fit(self, *data: object, **settings: object) -> Any:
        # A pipeline may start with a step of the program's own.
        if self._name not in ("Pipeline", "FunctionTransformer"):
            read_on_host(self._name, data[:2])
        return self

    def predict(self, *data: object, **settings: object) -> Any:
        self.fit(*data)
        return host_data()

    fit_predict = predict_proba = score = predict

    def transform(self, X: Any = None, *others: object, **settings: object) -> Any:
        self.fit(X)
        if is_known(self._name) and self._name in _SCALERS:
            if surely(X, Table) and is_known(X._is_as_read):
                return np.zeros((unknown("int"), unknown("int")))
            if surely(X, np.ndarray) and is_known(X.dtype) and X.dtype in (np.float64, np.int64):
                return np.zeros(X.shape)
        return host_data()

    fit_transform = transform


class _Bunch:
    def __init__(self, data: Any, target: Any) -> None:
        self.data, self.target = data, target

    def __getattr__(self, name: str) -> Any:
        return host_data()

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _bundled(rows: int, columns: int, label_type: Any) -> Any:
    def load(*, return_X_y: Any = False, **settings: object) -> Any:
        if not is_known(settings) or settings or not is_known(return_X_y):
            return host_data()
        pair = _samples(rows, columns, label_type)
        return pair if return_X_y else _Bunch(*pair)

    return load


load_iris, load_wine = _bundled(150, 4, np.int64), _bundled(178, 13, np.int64)
load_digits, load_breast_cancer = _bundled(1797, 64, np.int64), _bundled(569, 30, np.int64)
load_diabetes = _bundled(442, 10, float)


def _samples(rows: Any, columns: Any, label_type: Any) -> Any:
    rows = rows if surely(rows, int) else unknown("int")
    return np.zeros((rows, columns)), np.zeros(rows, label_type)


def make_classification(n_samples: Any = 100, n_features: Any = 20, **settings: Any) -> Any:
    return host_data() if "return_X_y" in settings else _samples(n_samples, n_features, np.int64)


def make_regression(n_samples: Any = 100, n_features: Any = 100, **settings: Any) -> Any:
    return host_data() if "n_targets" in settings or "coef" in settings else _samples(n_samples, n_features, float)


def make_moons(n_samples: Any = 100, **settings: object) -> Any:
    return _samples(n_samples, 2, np.int64)


make_circles = make_moons


def train_test_split(*arrays: Any, **settings: object) -> Any:
    return [_some_rows(array) for array in arrays for _ in ("train", "test")]


def _some_rows(array: Any) -> Any:
    if surely(array, Table):
        return array[:]
    if surely(array, torch.Tensor):
        return array.new_empty((unknown("int"), *array.shape[1:]))
    if surely(array, np.ndarray):
        return np.zeros((unknown("int"), *array.shape[1:]), array.dtype)
    return many(one_of(array)) if surely(array, list) else array[unknown()]
