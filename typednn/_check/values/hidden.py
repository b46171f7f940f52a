"""What the interpreter keeps among the attributes of an object or a class, where the program does not see it."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum


class Hidden(StrEnum):
    # Of a stock layer, its description in the rules.
    BUILT = "<built>"
    # Of a module: its hooks; that it adapts what it loads; that a move is in it; that moves pass it by.
    HOOKS_BEFORE = "<hooks before>"
    HOOKS_AFTER = "<hooks after>"
    ADAPTS_STATE = "<adapts state>"
    MOVING = "<moving>"
    PINNED = "<pinned>"
    # Of a module whose weights are reparametrised, the names under which they are saved.
    RENAMED = "<renamed>"
    # Of a module, whether each of its buffers is saved, where that was said.
    PERSISTENT = "<persistent>"
    # Of an object whose class derives from `dict` or `list`, what it holds as one.
    CONTENTS = "<contents>"
    # Of a class: the scope around it, its metaclass, and the names of its bases that are built in or cannot be read.
    SCOPE = "<scope>"
    METACLASS = "<metaclass>"
    LIBRARY_BASES = "<library bases>"
    # Of an abstract class, those that were registered with it.
    ADOPTED = "<adopted>"
    # Of a function, that it has a decorator which is not followed.
    WRAPPED = "<wrapped>"
    # Of an unknown that was moved, where it is if it is a module.
    PLACE = "<place>"
    # Of an unknown model, that all its parts and methods give their results where their inputs are.
    KEEPS_DEVICES = "<keeps devices>"
    # Of an unknown that a loader has collated, whether it is a whole "batch" or a "field" of one.
    COLLATED = "<collated>"
    # Of an unknown, that it stands for a copy of itself too, so that tests of the two go alike.
    IS_COPIED = "<is copied>"
    # Of a tensor, that it is an `nn.Buffer`. Of a library's object, what the rules now know of it.
    IS_BUFFER = "<is buffer>"
    ALTERED = "<altered>"
    # Of an argument that a library is tried with, whether it has a batch axis where a layer leaves that open.
    IS_BATCHED = "<is batched>"
    # Of a list, the tensors that other rounds of its loop may add, by whether they are on the CPU.
    OTHER_ROUND = "<other round>"

    __hash__ = str.__hash__


def visible(entries: Mapping[object, object]) -> list[tuple[object, object]]:
    return [entry for entry in entries.items() if type(entry[0]) is not Hidden]
