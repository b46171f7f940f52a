"""Matching given names to a model's, through the wrappers that either side may have had."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Final, TypeAlias

import torch

_WRAPPERS: Final = {"DataParallel": "module", "DistributedDataParallel": "module", "OptimizedModule": "_orig_mod"}
_MOST_PARTS: Final = 200
_MOST_SUGGESTIONS: Final = 5
_Tree: TypeAlias = dict[str, "_Tree"]
# No name of a parameter or module holds a dot, so this marks where a name ends.
_END: Final = "."


def plain_name(model: torch.nn.Module, key: str) -> str:
    """A `state_dict` key without the parts that wrappers put there."""
    kept = []
    module: torch.nn.Module | None = model
    for part in key.split("."):
        if not (part in _WRAPPERS.values() and _wraps(module, part)):
            kept.append(part)
        module = module._modules[part] if module is not None and part in module._modules else None
    return ".".join(kept)


def key_in(model: torch.nn.Module, name: str) -> str:
    """What a given name would be in the model's `state_dict`: with the model's wrappers, and without any others."""
    kept = []
    module: torch.nn.Module | None = model
    for part in name.split("."):
        while module is not None and (wrapped := next((w for w in _WRAPPERS.values() if _wraps(module, w)), None)):
            kept.append(wrapped)
            module = module._modules[wrapped]
        children = {} if module is None else module._modules
        if part in children or part not in _WRAPPERS.values():
            kept.append(part)
            module = children.get(part)
    return ".".join(kept)


def _wraps(module: torch.nn.Module | None, child: str) -> bool:
    # By name, since importing the compiler takes seconds.
    return any(
        kind.__module__.startswith("torch.") and _WRAPPERS.get(kind.__name__) == child for kind in type(module).__mro__
    )


def match_names(given: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """The model's name for each given name that has one."""
    tree: _Tree = {}
    for name in names:
        node = tree
        for part in name.split("."):
            node = node.setdefault(part, {})
        node[_END] = {}
    return _match({key: key.split(".", _MOST_PARTS) for key in given}, tree, ())


def _match(keys: dict[str, list[str]], node: _Tree, path: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    branches: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for key, parts in keys.items():
        if parts:
            branches[parts[0]][key] = parts[1:]
        elif _END in node:
            found[key] = ".".join(path)
    for head, rest in branches.items():
        as_child = _match(rest, node[head], (*path, head)) if head in node else {}
        as_wrapper = _match(rest, node, path) if head in _WRAPPERS.values() else {}
        # Where `module` could be either, the reading that fills more of the model wins.
        is_wrapper = len(set(as_wrapper.values())) > len(set(as_child.values()))
        found |= as_child | as_wrapper if is_wrapper else as_wrapper | as_child
    return found


def suggestions(given: Sequence[str], names: Collection[str]) -> dict[str, str]:
    """The nearest of `names` for the first few given names."""
    found = {}
    for key in given[:_MOST_SUGGESTIONS]:
        nested = [name for name in names if key.endswith(f".{name}") or name.endswith(f".{key}")]
        if near := difflib.get_close_matches(key[:500], nested or names, n=1, cutoff=0 if nested else 0.6):
            found[key] = near[0]
    return found
