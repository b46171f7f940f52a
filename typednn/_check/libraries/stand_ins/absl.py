"""Abseil's flags and `app.run`. A flag is read when it is first used, as a module may define it at any time before."""

from typing import Any

from typednn._check.configs.primitives import fill_registry
from typednn._check.libraries.primitives import given, is_known, many, really, surely, unknown
from typednn._check.libraries.stand_ins.command_lines import Options, not_modelled, words_of
from typednn._check.libraries.stand_ins.command_lines import truth as truth


@really
def _plainly(words: list[str], name: str, is_boolean: bool) -> object:
    """A boolean flag takes a value only after `=`. A file of flags is not read."""
    if any(word.lstrip("-").startswith("flagfile") for word in words):
        raise ValueError(name)
    words = ["-" + word if word.partition("=")[0] in (f"-{name}", f"-no{name}") else word for word in words]
    spelt = {f"--{name}": f"--{name}=true", f"--no{name}": f"--{name}=false"} if is_boolean else {}
    return [spelt.get(word, word) for word in words]


# The words that are parsed, where None is the script's own.
_words: list[object] = [None]


class _Flag:
    def __init__(self, name: str, read: Any) -> None:
        self.name, self._read = name, read
        self._is_required = False
        self._defaults: list[object] = []
        self._values: list[object] = []

    def parsed(self, convert: Any, default: Any, is_required: Any = False, **settings: Any) -> Any:
        options, default = Options(), self._defaults[0] if self._defaults else default
        is_required = (is_required or self._is_required) and surely(default, None)
        if surely(default, str) or (convert is float and surely(default, int)):
            default = convert(default)
        options.value(self.name, [f"--{self.name}"], convert, default, is_required, **settings)
        return options.read(_plainly(words_of(_words[0]), self.name, convert is truth), takes_all=False)[0][self.name]

    @property
    def value(self) -> Any:
        if not self._values:
            self._values = [self._read(self)]
        return self._values[0]

    @value.setter
    def value(self, value: object) -> None:
        self._values = [value]

    def __getattr__(self, name: str) -> Any:
        return unknown()


_flags: dict[str, _Flag] = {}


class _Flags:
    def __getattr__(self, name: str) -> Any:
        fill_registry(_flags, name)
        return _flags[name].value if is_known(name in _flags) and name in _flags else given(f"--{name}")

    def __setattr__(self, name: str, value: object) -> None:
        _flags.setdefault(name, _Flag(name, None)).value = value

    def __getitem__(self, name: str) -> Any:
        return _flags.get(name, unknown())

    def __call__(self, argv: Any, known_only: object = False) -> Any:
        _words[0] = argv[1:]
        return unknown()

    def set_default(self, name: str, value: object) -> None:
        self[name]._defaults = [value]


FLAGS = _Flags()


def define(name: str, read: Any) -> Any:
    """Ours: what each `DEFINE_` function does."""
    _flags[name] = _Flag(name, read)
    return _flags[name]


def _definer(convert: Any) -> Any:
    def DEFINE(name: str, default: object, *others: object, required: bool = False, **settings: object) -> Any:
        return define(name, lambda flag: flag.parsed(convert, default, required))

    return DEFINE


DEFINE_integer, DEFINE_float, DEFINE_string = _definer(int), _definer(float), _definer(str)
DEFINE_bool = DEFINE_boolean = _definer(truth)
DEFINE_list = _definer(lambda text: [part.strip() for part in text.split(",")] if text else [])
DEFINE_spaceseplist = _definer(not_modelled)


def DEFINE_enum(name: str, default: object, enum_values: Any, *others: object, **settings: Any) -> Any:
    return define(name, lambda flag: flag.parsed(str, default, settings.get("required"), choices=list(enum_values)))


def mark_flag_as_required(flag_name: Any, *others: object) -> None:
    (flag_name if surely(flag_name, _Flag) else FLAGS[flag_name])._is_required = True


def mark_flags_as_required(flag_names: Any, *others: object) -> None:
    for name in flag_names:
        mark_flag_as_required(name)


def set_default(flag_holder: Any, value: object) -> None:
    flag_holder._defaults = [value]


def run(main: Any, argv: Any = None, flags_parser: Any = None) -> None:
    _words[0] = None if argv is None else argv[1:]
    main([unknown("str"), *many(given("an argument", "str"))] if flags_parser is None else flags_parser(unknown()))
