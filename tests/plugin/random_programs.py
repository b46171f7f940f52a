"""Random functions that run without error, reach every line, and call `reveal_type` as they go."""

import itertools
import sys
from collections import defaultdict
from random import Random
from string import Formatter
from textwrap import indent
from types import CodeType

import torch

HEADER = """\
import functools
from typing import reveal_type

import torch
from typednn import Linear, ModuleList, Sequential, to_device
from typednn.testing import Sim


def program(p: bool, q: bool, n: int) -> None:
    a, b, c = torch.ones(2, 3), torch.ones(3, 2), torch.ones(n, 3)
    items = [torch.ones(2, 3)]
    table = {"k": torch.ones(3)}
    net = Linear(3, 2)
    chain = Sequential(Sequential(Linear(3, 3)))
    stock = torch.nn.Sequential(torch.nn.Linear(3, 2))
    pair = torch.ones(3), torch.ones(2, 3)
    same = ModuleList(Linear(3, 3) for _ in range(2))
    widening = ModuleList([Linear(3, 4), Linear(4, 2)])
    single = ModuleList([Linear(3, 2)])
    several = ModuleList(Linear(3, 3) for _ in range(n))
"""
ARGUMENTS = list(itertools.product([False, True], [False, True], [1, 2]))
VARIABLES = ["a", "b", "c"]
GRAMMAR = {
    "x": VARIABLES,
    "test": ["p", "q", "not p", "p and q", "n > 1", "{x}.dim() == 2", "{x}.shape[0] == 2", "{x}.device.type == 'cpu'"],
    "size": ["1", "2", "3", "n", "n + 1", "2 * n", "{x}.shape[0]", "{x}.size(-1)", "len({x})"],
    "rounds": [
        *["range(1)", "range(2)", "range(3)", "range(1, 6, 2)", "range(n)", "range(n + 4)", "range(len(same))"],
        *["same", "several", "enumerate(widening)", "zip(same, range(3))", "reversed(range(2))", "(1, 2)", "pair"],
    ],
    "layers": ["same", "widening", "single", "several", "chain"],
    "resized": ["torch.cat([{x}, {x}])", "{x}[1:] * 1", "{x}[::2] * 1", "{x}.T.clone()", "{x}[None] * 1"],
    "move": ["to(Sim())", "cpu()", "double()", "float()", "to({x}.device)"],
    "value": [
        *["{x}.clone()"] * 3,
        *["torch.ones({size}, {size})", "torch.ones({size}, device={x}.device)", "{value}.{move}", "{value}.{move}"],
        *["{x}.T.clone()", "{x}[None] * 1", "{x}[1:] * 1", "{x}.sum(0)", "{x}.flatten() * 1", "({value} + {value})"],
        *[
            "({value} @ {value})",
            "torch.cat([{value}, {value}])",
            "(\n{value}\nif {test} else\n{value}\n)",
            "net({value})",
        ],
        *["chain({value})", "items[-1].clone()", "table['k'].clone()", "torch.cat(items)", "Linear({size}, 2)({x})"],
        *["torch.stack([{value} for _ in range({size})])", "torch.cat([{x}] * 2)", "to_device({x} * 1, Sim())"],
        *["functools.reduce(lambda h, _: h[None], range(2), {x} * 1)", "(lambda t: t[None] * 1)({x})"],
        *["stock({value})", "pair[0].clone()", "pair[-1].clone()", "{x}.max(0)[0]", "{x}.chunk(2)[0] * 1"],
        *["[t * 1 for t in items][-1]", "next(t * 1 for t in table.values())", "sum(items[1:], items[0]) * 1"],
    ],
    "statement": [
        *["{x} = {value}"] * 8,
        *["{x}, {x} = {value}, {value}", "a, b = b, a", "{x} = {x} = {value}", "{x} += {value}", "{x}.unsqueeze_(0)"],
        *["{x}.mul_(2).t_()", "print(({x} := {value}).shape)", "[{x} := {value} for _ in range(2)]"],
        *["items.append({value})", "items[0] = {value}", "items += [{value}]", "items = [{value}, {value}]"],
        *["table['k'] = {value}", "table.update(k={value})", "{x}, *_ = [{value}, {value}]", "n = n + 1"],
        *["net.{move}", "chain.{move}", "net = Linear({size}, {size})", "for part in (net, chain):\n    part.{move}"],
        *["chain.append(Linear({size}, {size}))", "chain[0].append(Linear({size}, {size}))", "p = not p"],
        *["stock.{move}", "stock[0] = torch.nn.Linear({size}, 3)", "stock.append(torch.nn.Linear({size}, {size}))"],
        *["pair = {value}, {value}", "pair = pair[::-1]", "a, b = pair[1] * 1, pair[0] * 1", "items = [{value}]"],
        *["items.insert(0, {value})", "items.extend([{value}])", "items[:1] = [{value}]", "items[0] += {value}"],
        *["items = [t.{move} for t in items]", "table = dict(k={value})", "table |= dict(k={value})"],
        *["a, b = (t.{move} * 1 for t in (a, b))", "a, c = {x}.clone().unbind(0)", "{x}.squeeze_()"],
        "for _ in range(n + 1):\n{block}\n    if {test}:\n        continue\n{block}\nelse:\n{block}",
        *["for _ in {rounds}:\n{block}", "for _ in {rounds}:\n    {x} = {resized}\n{block}"] * 2,
        "for _ in {rounds}:\n    a = b * 1\n    b = c * 1\n    c = {resized}",
        "for _ in {rounds}:\n    {x} = items[-1] * 1\n    items.append(torch.cat([items[-1]] * 2))",
        "for _ in {rounds}:\n    items.append({x} * 1)\n    {x} = {resized}",
        "for i, _ in enumerate({rounds}):\n    if i == 0:\n        {x} = {value}\n    else:\n        {x} = {value}",
        *["for layer in {layers}:\n    a = layer(a)", "for layer in {layers}:\n    {x} = layer({value})\n{block}"],
        *["for kept in items:\n    a = torch.cat([a, kept], -1)", "same.append(Linear(3, 3))", "same.{move}"],
        *["assert {x}.ndim == 2", "if {x}.dim() != 1:\n{block}", "a, b = {x}.flatten()[:2] * 1"],
        "while True:\n{block}\n    break",
        "try:\n{block}\nfinally:\n{block}",
        "match n:\n    case 1:\n        {x} = {value}\n    case _:\n        {x} = {value}",
        *["if {test}:\n{block}", "if {test}:\n{block}\nelse:\n{block}"] * 2,
        *[
            "for _ in range(n + 1):\n{block}",
            "for {x} in [{value}, {value}]:\n{block}",
            "with torch.no_grad():\n{block}",
        ],
        "for _ in range(n):\n{block}\n    if {test}:\n        break\n{block}",
        "try:\n{block}\n    if {test}:\n        raise KeyError\n{block}\nexcept KeyError:\n{block}",
        "def {name}() -> None:\n    reveal_type({x})\n{statement}\n{name}()",
        "def {name}() -> None:\n    nonlocal a, b, c\n    {x} = {value}\n{statement}\n{name}()",
    ],
}


def _expanded(symbol, random, depth=0):
    if symbol == "block":
        return indent(_expanded("statement", random, depth), "    ")
    choices = [choice for choice in GRAMMAR[symbol] if depth < 3 or not {"{value}", "{block}"} & {*_fields(choice)}]
    template, name, text = random.choice(choices), f"inner{random.randrange(10**6)}", ""
    for literal, field, _, _ in Formatter().parse(template):
        text += literal + ("" if field is None else name if field == "name" else _expanded(field, random, depth + 1))
    return f"{text}\nreveal_type({random.choice(VARIABLES)})" if symbol == "statement" else text


def _fields(template):
    return (f"{{{field}}}" for _, field, _, _ in Formatter().parse(template))


def observe(source):
    """For each line that reveals a tensor, the device, element type and shape that it has on each pass."""
    seen = defaultdict(set)

    def record(x):
        seen[sys._getframe(1).f_lineno].add((x.device.type, x.dtype, tuple(x.shape)))

    names = {}
    exec(source, names)
    names["reveal_type"] = record
    with torch.no_grad():
        for arguments in ARGUMENTS:
            names["program"](*arguments)
    return seen


def _lines(code):
    inner = (line for constant in code.co_consts if isinstance(constant, CodeType) for line in _lines(constant))
    return {*inner, *(line for _, _, line in code.co_lines() if line)}


def _reaches_every_line(source):
    """A mistake on a line that never runs raises nothing, and is rightly reported."""
    unreached, before = _lines(compile(source, "<string>", "exec")), sys.gettrace()

    def trace(frame, event, argument):
        if frame.f_code.co_filename != "<string>":
            return None
        unreached.discard(frame.f_lineno)
        return trace

    sys.settrace(trace)
    try:
        observe(source)
    finally:
        sys.settrace(before)
    return not unreached


def program(seed, statements=8):
    random, source = Random(seed), HEADER
    while statements:
        longer = source + indent(_expanded("statement", random), "    ") + "\n"
        try:
            shapes = [shape for values in observe(longer).values() for _, _, shape in values]
        except Exception:
            continue
        # torch skips some of its checks for an empty tensor.
        if all(0 < size < 100 for shape in shapes for size in shape) and _reaches_every_line(longer):
            source, statements = longer, statements - 1
    return source + "".join(f"    reveal_type({name})\n" for name in VARIABLES)
