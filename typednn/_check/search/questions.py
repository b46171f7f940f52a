"""What the test of a guess asks: for a name, a number, a size or a class. `doubts` says what follows from that."""

from __future__ import annotations

import ast

from typednn._check.project.nodes import walk
from typednn._check.search.paths import Guess
from typednn._check.values.objects import Opaque


def picks_by_name(guess: Guess) -> bool:
    test = guess.about.test
    return test is not None and isinstance(test[2], str | tuple)


def tests_a_number(guess: Guess) -> bool:
    test = guess.about.test
    return test is not None and type(test[2]) in (int, float)


def compares_numbers(guess: Guess) -> bool:
    return guess.about.kind != "bool" and tests_a_number(guess)


def fixes_a_size(guess: Guess) -> bool:
    test = guess.about.test
    return guess.answer and guess.about.free and test is not None and test[0] == "==" and type(test[2]) is int


def assumes_a_form(about: Opaque) -> bool:
    """Whether it tests the class of something that the program has made, or for one size or rank of a tensor."""
    if about.free or about.test is None:
        return False
    operator, subject, _ = about.test
    return operator == "isinstance" or (operator == "==" and any(source.of_tensor for source in subject.lineage[1:]))


def assumes_a_size(guess: Guess) -> bool:
    """Whether it tests a tensor for a size that is written out, or for that of a placeholder.

    Data of any kind may have a size of 0 or 1, but a cache of that size is there only to be replaced.
    """
    match guess.site[0]:
        case ast.Compare(comparators=[ast.Constant(int(size))]):
            return size > 1 and assumes_a_form(guess.about)
    test = guess.about.test
    return test is not None and test[2] in (0, 1) and assumes_a_form(guess.about) and reads_sizes(guess.site[0])


def tests_a_class(guess: Guess) -> bool:
    return guess.about.test is not None and guess.about.test[0] == "isinstance"


def guesses_a_class(guess: Guess) -> bool:
    """Only an input may have any class."""
    return tests_a_class(guess) and (guess.is_tied or not guess.subject.free)


def passes_over_an_item(guess: Guess) -> bool:
    """Whether it takes something for a text, or for no tensor."""
    return asks_for(guess, "builtins.str" if guess.answer else "torch.Tensor")


def asks_for(guess: Guess, class_name: str) -> bool:
    match guess.about.test:
        case ("isinstance", _, list(names)):
            return class_name in names
    return False


def reads_form(test: ast.AST) -> bool:
    return reads_sizes(test) or reads_rank(test)


def reads_sizes(test: ast.AST) -> bool:
    return any(type(node) is ast.Attribute and node.attr in ("shape", "size") for node in walk(test))


def reads_rank(test: ast.AST) -> bool:
    for node in walk(test):
        match node:
            case ast.Attribute(attr="dim" | "ndim"):
                return True
            case ast.Call(ast.Name("len"), [ast.Attribute(attr="shape") | ast.Call(ast.Attribute(attr="size"), [])]):
                return True
    return False
