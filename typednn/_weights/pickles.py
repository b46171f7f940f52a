"""Reading a pickle without importing or calling anything that it names, and writing a part of it out again."""

import pickle
from collections.abc import Callable, Iterable
from typing import IO, Any


class Pickled:
    """A record of what the pickle asked for: the global `name`, or else a call of `maker` with `args`.

    Every name in a pickle gives one of these, so its calls reach only this class, which takes notes.
    """

    def __new__(cls, *args: Any, **options: Any) -> "Pickled":
        # To make an instance, pickle calls the `__new__` of what it takes for a class, and passes that first.
        maker: Any = cls
        if isinstance(maker, Pickled):
            return Pickled(maker.name, maker, args, opcode=pickle.NEWOBJ)
        return super().__new__(cls)

    def __init__(
        self, name: str, maker: "Pickled | None" = None, args: tuple[Any, ...] = (), opcode: bytes = pickle.REDUCE
    ) -> None:
        self.name, self.maker, self.args, self.opcode = name, maker, args, opcode
        self.state: Any = None
        self.elements: list[Any] = []
        self.items: dict[Any, Any] = {}

    def __call__(self, *args: Any) -> "Pickled":
        return Pickled(self.name, self, args)

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        self.items[key] = value

    def append(self, element: object) -> None:
        self.elements.append(element)

    def extend(self, elements: Iterable[object]) -> None:
        self.elements.extend(elements)


# The classes written in Python: the one in C insists on real classes, and one damaged index makes it fill the memory.
class _Reader(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Pickled:
        return Pickled(f"{module}.{name}")

    def get_extension(self, code: int) -> None:
        raise pickle.UnpicklingError(f"it uses the extension code {code}")

    def _load_bytearray(self: Any) -> None:
        # pickle would fill as much memory as the length claims before it reads.
        self.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: _load_bytearray}


def read_pickle(file: IO[bytes], persistent_load: Callable[[Any], object]) -> Any:
    """The next pickle in the file, as numbers, strings, built-in containers and `Pickled` records."""
    reader: Any = _Reader(file, encoding="utf-8", errors="replace")
    reader.persistent_load = persistent_load
    return reader.load()


class _Writer(pickle._Pickler):
    def save(self: Any, value: object, save_persistent_id: bool = True) -> None:
        if not isinstance(value, Pickled):
            getattr(super(), "save")(value, save_persistent_id)  # noqa: B009
        elif id(value) in self.memo:
            self.write(self.get(self.memo[id(value)][0]))
        elif value.maker is None:
            self.write(pickle.GLOBAL + "{0}\n{2}\n".format(*value.name.replace("\n", " ").rpartition(".")).encode())
        else:
            self._apply(value.opcode, value.maker, value.args)
            self.memoize(value)
            for element in value.elements:
                self._apply(pickle.APPEND, element)
            for pair in value.items.items():
                self._apply(pickle.SETITEM, *pair)
            if value.state is not None:
                self._apply(pickle.BUILD, value.state)

    def _apply(self: Any, opcode: bytes, *operands: object) -> None:
        for operand in operands:
            self.save(operand)
        self.write(opcode)


def write_pickle(value: object, file: IO[bytes], persistent_id: Callable[[object], object]) -> None:
    """Writes what `read_pickle` gave, in the protocol that torch's `weights_only` reads."""
    writer: Any = _Writer(file, protocol=2)
    writer.persistent_id = persistent_id
    writer.dump(value)
