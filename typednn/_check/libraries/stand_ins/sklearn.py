"""scikit-learn, which turns its arguments into arrays unless it only picks rows of them."""

from typing import Any

import numpy as np
import torch

from typednn._check.libraries.primitives import host_call, host_data, many, one_of, read_on_host, surely, unknown

MODULES = ("sklearn", "sklearn.datasets", "sklearn.model_selection")


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    if not name.startswith(("sklearn.model_selection.", "sklearn.utils.")):
        read_on_host(name, arguments[:2])
    return host_call(name, *arguments, **keywords)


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
    if surely(array, torch.Tensor):
        return array.new_empty((unknown("int"), *array.shape[1:]))
    if surely(array, np.ndarray):
        return np.zeros((unknown("int"), *array.shape[1:]), array.dtype)
    return many(one_of(array)) if surely(array, list) else array[unknown()]
