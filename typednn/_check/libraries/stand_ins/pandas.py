"""pandas. Its numbers have 64 bits unless the program converts them."""

from typing import Any

import numpy as np

from typednn._check.libraries.primitives import host_call, host_data, is_known, read_on_host, surely, unknown

MODULES = ("pandas",)

_PICKING = (
    "copy",
    "drop",
    "drop_duplicates",
    "dropna",
    "fillna",
    "head",
    "reset_index",
    "sample",
    "sort_values",
    "tail",
)


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    if name == "pandas.DataFrame":
        read_on_host(name, arguments[:1])
    return host_call(name, *arguments, **keywords)


def read_csv(*source: object, **settings: object) -> Any:
    is_plain = is_known(settings) and not any(name.startswith(("dtype", "conv", "chunk", "iter")) for name in settings)
    return Table() if is_plain else host_data()


class Table:
    """Ours: a table as it was read. A single column may as well hold flags, so nothing is said of one."""

    def __init__(self) -> None:
        self._is_as_read: Any = True

    def __getattr__(self, name: str) -> Any:
        if name in _PICKING:
            return lambda *others, **settings: self._part()
        return _ByPlace(self) if name in ("iloc", "loc") else host_data()

    def __len__(self) -> Any:
        return unknown("int")

    def __iter__(self) -> Any:
        return iter(host_data())

    def __getitem__(self, key: object) -> Any:
        return self._part() if surely(key, (list, slice)) else host_data()

    def __setitem__(self, key: object, value: object) -> None:
        self._is_as_read = unknown("bool")

    def _part(self) -> Any:
        return Table() if is_known(self._is_as_read) else host_data()

    @property
    def values(self) -> Any:
        """A finding then has to hold for both types."""
        if not is_known(self._is_as_read):
            return host_data()
        return np.zeros((unknown("int"), unknown("int")), np.float64 if unknown("bool") else np.int64)

    def to_numpy(self, dtype: Any = None, *others: object, **settings: object) -> Any:
        return self.values if surely(dtype, None) else np.zeros((unknown("int"), unknown("int")), dtype)


class _ByPlace:
    def __init__(self, table: Table) -> None:
        self._table = table

    def __getitem__(self, key: Any) -> Any:
        is_table = all(surely(part, (list, slice)) for part in (key if surely(key, tuple) else [key]))
        return self._table._part() if is_table else host_data()

    def __setitem__(self, key: object, value: object) -> None:
        self._table[key] = value
