"""Follows the function that a script ends by handing to a launcher which is not read.

    def main(options): ...
    launch(main, gpus, args=(options,))     # `main` is followed after this, with `options`.
    study.optimize(objective)               # So is `objective`, with an unknown.

When the launcher calls it is not known. But if the script does nothing more with tensors, any moment is alike.
"""

from __future__ import annotations

from collections.abc import Iterable

from typednn._check.machine import Machine
from typednn._check.values.objects import Function, Keywords, Opaque, has_gap

_MOST_FUNCTIONS = 4


def note(m: Machine, given: Iterable[object], keywords: Keywords) -> None:
    """They are the arguments of a call that is not followed."""
    run = m.run
    if run.is_ending and m.frame.is_users:
        for value in given:
            if type(value) is Function and value.node not in run.called and len(run.launched) < _MOST_FUNCTIONS:
                m.write(run.launched, value, (keywords.get("args"), run.operations, run.modules_built))


def follow(m: Machine) -> None:
    run = m.run
    now = run.operations, run.modules_built
    for function, (arguments, *then) in list(run.launched.items()):
        if tuple(then) == now and function.node not in run.called:
            spec = function.node.args
            count = len(spec.posonlyargs + spec.args) - len(spec.defaults)
            # Launchers take `args` as a thread does.
            if type(arguments) is not tuple or has_gap(arguments) or len(arguments) != count:
                arguments = [Opaque(free=True, harmless=True) for _ in range(count)]
            m.call(function, arguments)
