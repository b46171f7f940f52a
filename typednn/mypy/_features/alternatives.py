"""A value that differs between paths. Its type keeps only what they share, so each is also tried by itself.

One operand at a time is replaced, so a clash is reported only if it holds whatever the other operands are.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import combinations, permutations
from typing import Final, NamedTuple

from mypy import nodes
from mypy.nodes import Context, Expression, MemberExpr, NameExpr
from mypy.plugin import MethodContext
from mypy.subtypes import is_subtype
from mypy.types import CallableType, NoneType, ProperType, Type, TypeVarType, get_proper_type

from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE, CPU, FLOAT32, FLOATING, RUN_TIME, DeviceValue, Mismatch
from typednn.mypy import _internals as internals
from typednn.mypy._features.loops import rounds
from typednn.mypy._flow.guards import ASKING_FOR_GPUS, FACTS, deciding, tests_before, with_flags
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.lookup import variable_of
from typednn.mypy._flow.origins import Choice, Origin, carried, origins_of
from typednn.mypy._flow.syntax import Loop, Reference, chain, is_probe, names_device, unprobed
from typednn.mypy._site import Call, Hook, Site, trying
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import on_device, variables_in
from typednn.mypy._types.unify import module_device

_MOST_ALTERNATIVES: Final = 6


class Alternative(NamedTuple):
    type: Type
    # Where the value was given.
    line: int
    choices: frozenset[Choice]


def _device(typ: Type) -> DeviceValue | None:
    return tensor.device if (tensor := read.tensor_of(typ)) else module_device(typ) or read.device_of(typ)


def _is_followed(typ: Type) -> bool:
    return isinstance(typ, TypeVarType) or names.is_a(get_proper_type(typ), names.TENSOR) or _device(typ) is not None


def _alternatives(site: Site, expr: Expression, seen: frozenset[Expression] = frozenset()) -> list[Alternative]:
    expr = unprobed(expr)
    if isinstance(expr, nodes.ConditionalExpr):
        origins = [Origin(branch).after(expr) for branch in (expr.if_expr, expr.else_expr)]
    elif isinstance(expr, NameExpr) and expr not in seen and not names.is_a(site.type_of(expr), "builtins.int"):
        origins = origins_of(site.index, expr)
    elif isinstance(expr, nodes.MemberExpr):
        kinds = read.union_items(site.type_of(expr))
        return _optional_member(site, expr, kinds) or _either_layer(site, expr, kinds) if len(kinds) > 1 else []
    else:
        results: list[Alternative] = site.index.cache[Alternative].get(expr, [])
        return results
    found = [option for origin in origins for option in _from(site, origin, seen | {expr})]
    if not found or origins[0].is_item:
        return _of_list(found) if len(origins) > 1 else []
    whole = site.type_of(expr)
    # mypy knows more, such as that the value has been found not to be None.
    return [option for option in found if _tells_more(option.type, whole) and is_subtype(option.type, whole)]


def _tells_more(option: Type, whole: Type) -> bool:
    """That a float is float32 on one path is not worth a trial."""
    x, shared = read.tensor_of(option), read.tensor_of(whole)
    if x is None or shared is None:
        return option != whole
    return x != shared and not (x.dtype == FLOAT32 and replace(x, dtype=FLOATING) == shared)


def _from(site: Site, origin: Origin, seen: frozenset[Expression]) -> list[Alternative]:
    value = origin.value
    if isinstance(value, nodes.Argument):
        kinds = _declared(site, value)
        choices = origin.choices | {value} if len(kinds) > 1 else origin.choices
        return [Alternative(typ, value.line, choices) for typ in kinds if choices]
    options = _alternatives(site, value, seen) if origin.position is None else []
    typ = site.checker.lookup_type_or_none(value) if origin.choices or origin.is_item else None
    if typ is not None and origin.position is not None:
        typ = dict(enumerate(read.fixed_items(typ) or ())).get(origin.position)
    found = [Alternative(typ, value.line, origin.choices)] if typ and _is_followed(typ) else []
    for option in options:
        # Of what came into a round and then out of it, the sizes would be those of just so many rounds.
        is_repeated = any(isinstance(choice, Loop) for choice in option.choices & origin.choices)
        typ = _unsized(option.type) if is_repeated else option.type
        found.append(Alternative(typ, option.line, option.choices | origin.choices))
    return found


def _unsized(typ: Type) -> Type:
    tensor = read.tensor_of(typ)
    return write.tensor_type(replace(tensor, shape=ANY_SHAPE)) if tensor else typ


def _as_met(site: Site, expr: Expression, option: Alternative) -> Type | None:
    """The type with which a line may meet an alternative that a loop around that line brings, if it can."""
    for loop in option.choices:
        if isinstance(loop, Loop) and site.index.contains(loop, site.node):
            if (items := rounds(site, loop)) is not None and len(items) < 2:
                return None
            # Whatever else the loop changes may have its sizes from another round.
            others = (use for variable in carried(site.index, loop) for use in variable.reads)
            own = site.index.symbol(expr).reads
            if any((x := read.tensor_of(site.type_of(use))) and x.shape for use in others if use not in own):
                return _unsized(option.type)
    return option.type


def _optional_member(site: Site, member: nodes.MemberExpr, options: list[ProperType]) -> list[Alternative]:
    """A member such as a bias, which is a tensor or None."""
    tensors = [option for option in options if names.is_a(option, names.TENSOR)]
    is_optional = len(options) == 2 and len(tensors) == 1 and NoneType in map(type, options)
    variable = variable_of(site.checker, member) if is_optional else None
    return [Alternative(tensors[0], variable.line, frozenset())] if variable and site.owns(variable) else []


def _either_layer(site: Site, member: nodes.MemberExpr, options: list[ProperType]) -> list[Alternative]:
    """A member such as `Conv2D(...) if wider else Identity()`. Any branch on the way may be there to tell which."""
    if not all(names.is_a(option, names.TORCH_MODULE) for option in options):
        return []
    value = site.index.symbol(member).only_value
    if not isinstance(value, nodes.ConditionalExpr) or any(test.is_branch for test in tests_before(site.index, member)):
        return []
    return [Alternative(option, value.line, frozenset([value])) for option in options]


def _declared(site: Site, parameter: nodes.Argument) -> list[Type]:
    function = site.checker.scope.current_function()
    if function is None or not isinstance(function.type, CallableType) or parameter.kind.is_star():
        return []
    formals = list(function.type.arg_types)
    options = read.union_items(formals.pop(function.arguments.index(parameter)))
    followed: list[Type] = [option for option in options if _is_followed(option)]
    # `device: D | None` stands for the CPU when it is None, which is `D` unless something else says what that is.
    devices = [option for option in options if isinstance(option, TypeVarType) and read.is_device(option)]
    if function.name != "__init__" and any(device in variables_in(formal) for device in devices for formal in formals):
        followed += [option for option in options if isinstance(option, NoneType)]
    return followed


def _of_list(items: list[Alternative]) -> list[Alternative]:
    """A list has all its items at once, so two on different devices stand for it too."""
    tensors = [(item, tensor) for item in items if (tensor := read.tensor_of(item.type))]
    found = [item._replace(type=names.instance("builtins.list", item.type)) for item, _ in tensors]
    for (first, a), (second, b) in combinations(tensors, 2):
        together = not any(isinstance(c, (nodes.IfStmt, nodes.ConditionalExpr)) for c in first.choices & second.choices)
        if together and a.device and b.device and a.device.differs_from(b.device):
            pair = write.tuple_type([_unsized(first.type), _unsized(second.type)])
            return [Alternative(pair, second.line, first.choices | second.choices), *found]
    return found


def _tests(choice: Choice) -> list[Expression]:
    links: list[Choice] = [*chain(choice)] if isinstance(choice, nodes.IfStmt) else [choice]
    return [test.expr for link in links for test in deciding(link, None)]


class Path:
    """The choices that lead to a value, and the tests that guard its use. Two that read one symbol may be linked."""

    def __init__(self, index: Index, node: Context, choices: Collection[Choice]) -> None:
        self.index, self.node, self.choices = index, node, choices
        behind = [choice for choice in choices if isinstance(choice, Loop) or not index.contains(choice, node)]
        own = {part for choice in behind for test in _tests(choice) for part in index.inside(test)}
        self.guards = [test.expr for test in tests_before(index, node) if test.expr not in own]
        # Another operand may be chosen by the same test.
        others = (part for part in index.inside(node) if part not in choices or not is_probe(node))
        self.guards += [part.cond for part in others if isinstance(part, nodes.ConditionalExpr)]
        self.tests = [test for choice in choices for test in _tests(choice)]

    def _reads(self, tests: Iterable[Expression]) -> list[Reference]:
        return [part for test in tests for part in with_flags(self.index, test) if isinstance(part, Reference)]

    def _subjects(self, tests: Iterable[Expression]) -> set[Reference]:
        """Each use of what the tests are about: `flag` for `args.flag`, and not `args`, `None` or `isinstance`."""
        index, found = self.index, set[Reference]()
        for use in self._reads(tests):
            is_owner = isinstance(index.parent[use], MemberExpr) and not index.method_call(use)
            if not is_owner and not use.fullname.startswith("builtins."):
                found.update(index.symbol(use).references)
        return found

    def is_certain(self) -> bool:
        if any(self._depends_on(choice, self.guards) for choice in self.choices):
            return False
        pairs = (pair for pair in permutations(self.choices, 2) if not all(isinstance(c, Loop) for c in pair))
        return not any(self._depends_on(first, _tests(second)) for first, second in pairs)

    def _depends_on(self, choice: Choice, tests: list[Expression]) -> bool:
        """Whether the tests may tell how the choice went."""
        index = self.index
        if isinstance(choice, nodes.ForStmt) and not index.contains(choice, self.node):
            # A test of nothing but what the loop goes over may ask if that had any items.
            over = self._subjects([choice.expr])
            if any(asked and asked <= over for asked in (self._subjects([test]) for test in tests)):
                return True
        if isinstance(choice, (Loop, nodes.Argument)):
            bindings = (binding for use in self._reads(tests) for binding in index.symbol(use).bindings)
            if any(index.contains(choice, binding.target) for binding in bindings):
                return True
        return bool(self._subjects(tests) & self._subjects(_tests(choice)))

    def has_tested(self, part: str) -> bool:
        """Whether the code has looked at a device, element type or shape on the way."""
        reads = (use for use in self._reads(self.tests + self.guards) if use.name in FACTS[part])
        return any(isinstance(use, MemberExpr) or self.index.call_of(use) or part != "shape" for use in reads)

    def picks_device(self) -> bool:
        """Whether it turns on the test that picks the program's device, such as `torch.cuda.is_available()`."""
        picking = [choice.cond for choice in self.index.of_kind(nodes.ConditionalExpr) if names_device(choice)]
        subjects = self._subjects(self.tests)
        return any(use.name in ASKING_FOR_GPUS for use in subjects) or bool(subjects & self._subjects(picking))


class _Outcome(NamedTuple):
    alternative: Alternative
    result: Type
    mismatch: Mismatch | None


def _outcomes(site: Site, expr: Expression, options: list[Alternative], run: Callable[[Type], Type]) -> list[_Outcome]:
    """What comes of each alternative that the program is sure to be able to reach."""
    found: dict[Type, _Outcome] = {}
    for option in options:
        if option.type in found or len(found) == _MOST_ALTERNATIVES:
            continue
        path, typ = Path(site.index, site.node, option.choices), _as_met(site, expr, option)
        if typ is None or not path.is_certain():
            continue
        if path.picks_device():
            # Whatever else is on the program's device is there by the same test.
            typ = on_device(typ, names.ANY if _device(typ) in (None, CPU) else write.device_type(RUN_TIME))
        with trying(site, expr, typ) as mismatches:
            result = run(typ)
        if not mismatches or not path.has_tested(mismatches[0].part):
            found[option.type] = _Outcome(option, result, next(iter(mismatches), None))
    return list(found.values())


def _clash(outcomes: list[_Outcome]) -> _Outcome | None:
    failed = [outcome for outcome in outcomes if outcome.mismatch is not None]
    devices = {_device(o.alternative.type) for o in failed if o.mismatch and o.mismatch.part == "device"} - {None}
    # Code that goes to one device or another, neither of them the one wanted, is choosing that device by hand.
    return failed[0] if failed and not (len(devices) > 1 and len(failed) == len(outcomes)) else None


def unfitting(site: Site, expr: Expression, check: Callable[[Type], object]) -> Type | None:
    """The type of an alternative for which `check` raises `Mismatch`."""

    def run(typ: Type) -> Type:
        site.attempt(partial(check, typ))
        return typ

    # A branch on top of `device=None` may be the one in which nothing else says what `D` is.
    found = _alternatives(site, expr)
    options = [option for option in found if len(option.choices) < 2 or nodes.Argument not in map(type, option.choices)]
    clash = _clash(_outcomes(site, expr, options, run))
    return clash.alternative.type if clash else None


def _operands(call: Call, receiver: Expression | None) -> Iterator[Expression]:
    for expr in filter(None, [receiver, *(argument.expr for argument in call.arguments)]):
        yield from expr.items if isinstance(expr, (nodes.ListExpr, nodes.TupleExpr)) else [expr]


def on_each_path(hook: Hook, call: Call) -> Type:
    if not call.is_active:
        return hook(call)
    receiver = call.receiver_expression
    operands = list(_operands(call, receiver))
    varying = [(expr, options) for expr in operands if (options := _alternatives(call, expr))]
    results: list[Alternative] = []
    call.index.cache[Alternative][call.node] = results
    if not varying:
        return hook(call)
    with call.checker.msg.filter_errors(filter_errors=False) as errors:
        result = hook(call)
    # mypy goes round a loop several times, mostly with the same types.
    tried: dict[object, list[_Outcome]] = call.index.cache[_Outcome]
    parts = (part for each in operands for part in call.index.inside(each) if isinstance(part, Expression))
    kinds = tuple(map(call.checker.lookup_type_or_none, parts))
    # For each item of a union of tensors the answer is the same.
    owner = None if read.tensor_of(call.owner) else call.owner
    question = internals.function_run(call.checker), call.node, hook, owner, kinds
    for expr, options in varying if not errors.has_new_errors() else ():
        key = question, expr, tuple(options)
        if (outcomes := tried.get(key)) is None:
            outcomes = tried[key] = _outcomes(call, expr, options, partial(_rerun, hook, call, expr is receiver))
        if (clash := _clash(outcomes)) and clash.mismatch:
            problem = f"with the value from line {clash.alternative.line}, {clash.mismatch.problem}"
            call.report(Mismatch(clash.mismatch.part, problem, fix=clash.mismatch.fix))
            break
        fitting = (o for o in outcomes if not o.mismatch and o.result != result and _is_followed(o.result))
        results += [o.alternative._replace(type=o.result) for o in fitting if is_subtype(o.result, result)]
    return result


def _rerun(hook: Hook, call: Call, is_receiver: bool, typ: Type) -> Type:
    ctx = call.ctx
    if is_receiver and isinstance(ctx, MethodContext):
        # For a module, mypy has bound the signature to one item of the union, and comes back for the others.
        is_member = call.method == "__call__" and isinstance(call.receiver_expression, nodes.MemberExpr)
        if typ != ctx.type and not is_member and not (read.tensor_of(typ) and read.tensor_of(ctx.type)):
            return names.ANY
        ctx = ctx._replace(type=get_proper_type(typ))
    return hook(Call(ctx, call.method))
