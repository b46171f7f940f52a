"""jsonargparse's commands that are made from signatures. A parser that is put together by hand is unknown."""

from typing import Any

from typednn._check.configs.primitives import callers_names, member_names, parsed
from typednn._check.libraries.primitives import is_known, really, surely, unknown
from typednn._check.libraries.stand_ins.command_lines import Options, add_fields, converter, start, words_of
from typednn._check.libraries.stand_ins.open_files import loaded, opened

call_other = None


@really
def _without_config(words: list[str]) -> object:
    """The file of settings, if it comes before all other words, and those words."""
    if words[:1] == ["--config"] and words[1:]:
        return words[1], words[2:]
    return (words[0].partition("=")[2], words[1:]) if words and words[0].startswith("--config=") else (None, words)


def _converter(each: Any) -> Any:
    def convert(word: Any) -> Any:
        if not is_known(word) or (each.kind in ("str", "path") and not (each.is_optional and word == "null")):
            return converter(each.kind)(word)
        return _typed(parsed(word, "omegaconf"), each)

    return convert


def _typed(value: Any, each: Any) -> Any:
    if surely(value, None):
        return None
    if each.kind in ("list", "tuple") and surely(value, (list, tuple)):
        return [converter(each.item)(item) if each.item != "bool" else item for item in value]
    return value if each.kind == "bool" else converter(each.kind)(value)


def auto_cli(components: Any = None, args: Any = None, *, as_positional: bool = True, **settings: object) -> Any:
    def add(options: Options, name: str, each: Any) -> None:
        is_positional = as_positional and not each.has_default and not each.is_optional and "." not in name
        default = each.default
        if surely(default, (dict, list, str)) or (each.kind == "float" and surely(default, int)):
            default = _typed(default, each)
        is_required = not each.has_default and not each.is_optional
        options.value(name, [] if is_positional else [f"--{name}"], _converter(each), default, is_required)

    def call(callee: Any, words: Any, is_last: bool) -> Any:
        file, words = _without_config(words) if is_known(words) else (None, words)
        saved = None if file is None else loaded(opened(file), "omegaconf")
        if file is not None and not (is_known(saved) and is_last):
            saved, words = None, unknown()
        options = Options()
        make = add_fields(options, callee, add, saved)
        if not is_last:
            options.value("<command>", [], str, None, False, nargs="...")
        values, _ = options.read(words)
        return make(values), values.get("<command>", [])

    if surely(components, None):
        components = [callers_names()[name] for name in member_names(None)]
    if surely(components, list):
        components = components[0] if len(components) == 1 else {each.__name__: each for each in components}
    has_other_defaults = "set_defaults" in settings or "default_config_files" in settings
    return start(components, unknown() if has_other_defaults else words_of(args), call)


CLI = auto_cli
