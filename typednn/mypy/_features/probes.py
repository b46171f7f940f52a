"""The hooks on `return` and assignment (see `inserted_hooks` for how they are inserted).

mypy compares types to the letter, so devices, element types and sizes are judged here, and mypy is shown a type that it
accepts. Where the value is of another class altogether, mypy is shown the real one and writes its own message.
"""

from collections.abc import Callable
from functools import reduce
from typing import Final

from mypy import nodes, types
from mypy.errorcodes import ASSIGNMENT, RETURN_VALUE
from mypy.nodes import ARG_POS, AssignmentStmt, CallExpr, Expression, ListExpr, MemberExpr, NameExpr
from mypy.options import Options
from mypy.plugin import MethodContext, MethodSigContext
from mypy.subtypes import is_subtype
from mypy.types import AnyType, CallableType, NoneType, TupleType, Type, TypeVarType, UnionType, get_proper_type

from typednn._rules.values import named_device
from typednn.mypy import _internals as internals
from typednn.mypy._expressions import source_text, value_of_expression
from typednn.mypy._features import alternatives, handed_over, loops, members, narrowing, stale_names, unchecked
from typednn.mypy._features.flow import Flow
from typednn.mypy._features.moving import promised_by_method
from typednn.mypy._features.outside_changes import assigned_from_outside
from typednn.mypy._features.signatures import spread
from typednn.mypy._flow.guards import tests_before
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.inserted_hooks import Step, insert_probes, insert_steps
from typednn.mypy._flow.lookup import variable_of
from typednn.mypy._flow.syntax import STEP_MARK, called_name, entries, is_probe, mark_of, names_device, unprobed
from typednn.mypy._site import CODES, Site
from typednn.mypy._state import build
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import as_bound, mentions_ours, with_public_names
from typednn.mypy._types.unify import Given, Unifier
from typednn.mypy._types.widening import forgotten, loosen, merged, shared, without_legacy_classes

_STEPS: Final[dict[str, Callable[[Site, Step], None]]] = {
    stale_names.FORGET: stale_names.forget,
    stale_names.CAPTURE: stale_names.forget,
    handed_over.HANDED: handed_over.forget_given,
    loops.LOOP: loops.follow,
    narrowing.NARROW: narrowing.narrow,
    unchecked.REPORT: unchecked.report_statement,
}


def prepare(index: Index, options: Options) -> None:
    """Inserts the steps and the probes in a file that mypy has begun to analyse."""
    if options.mypyc:
        return  # It would compile them.
    steps = [step for feature in (stale_names, loops, narrowing, handed_over) for step in feature.plan(index)]
    if unchecked.CODE.code in options.enable_error_code:
        steps += unchecked.plan(index)
    insert_steps(index, steps)
    insert_probes(index, redefinition_allowed=options.allow_redefinition)


def check_value(ctx: MethodSigContext) -> CallableType:
    probe = ctx.context
    if not isinstance(probe, CallExpr) or not is_probe(probe):
        return ctx.default_signature
    site, expr = Site(ctx.api, probe), probe.args[0]
    expected, overrides = internals.expected_type(site.checker), internals.overrides(site.checker)
    holder, target = site.index.parent.get(probe), site.index.target_of(probe)
    if isinstance(target, MemberExpr) and target.def_var is not None and target.def_var.type == expected:
        # mypy looks at a definition again, expecting the type that we gave it, to compare it with the bases'.
        is_new = not any(target.name in base.names for base in target.def_var.info.mro[1:])
        if expected is not None and target.is_inferred_def and is_new:
            overrides[expr] = expected
            return _giving(ctx, expected)
        expected = None if target.is_inferred_def and mentions_ours(expected) else expected
    is_row = isinstance(holder, AssignmentStmt) and isinstance(holder.lvalues[0], nodes.TupleExpr)
    returns_nothing = target is None and isinstance(get_proper_type(expected), (AnyType, NoneType))
    with site.checker.msg.filter_errors(save_filtered_errors=True) as errors:
        value = internals.infer(site.checker, expr, expected, may_be_none=returns_nothing)
    if errors.has_new_errors() and is_row:
        value = internals.infer(site.checker, expr)  # What the targets held before is no demand on it.
    elif errors.has_new_errors() and expected is not None and (loose := _loosely(site, expr, expected)) is not None:
        value = loose
    else:
        site.checker.msg.add_errors(errors.filtered_errors())
    failed = any(error.code in CODES.values() for error in errors.filtered_errors())
    if failed and target is None and expected is not None and isinstance(get_proper_type(value), AnyType):
        value = expected  # One mistake gets one error, and no `no-any-return` beside it.
    if revealed := isinstance(expr, CallExpr) and isinstance(expr.analyzed, nodes.RevealExpr) and expr.analyzed.expr:
        value = site.type_of(unprobed(revealed))
    unchecked.report(site, expr)
    if isinstance(expr, ListExpr) and names.class_name(value) == "builtins.list" and expected is None:
        value = _list_of_shared(site, expr, value)
    # mypy goes on to check the argument of the probe, which must not happen twice.
    overrides[expr] = value
    if isinstance(target, (NameExpr, MemberExpr)):
        result = _assigned(site, target, expr, expected, value)
    elif called_name(holder) == "reveal_type" or isinstance(holder, nodes.RevealExpr):
        result = with_public_names(value)
    elif isinstance(holder, nodes.AssignmentExpr):
        result = forgotten(value)
    elif isinstance(holder, nodes.OpExpr):
        result = merged(value) if read.tensor_of(value) else value
    else:
        result = value if is_row or (revealed and isinstance(holder, Expression)) else _fitted(site, expected, value)
    return _giving(ctx, result)


def _giving(ctx: MethodSigContext, result: Type) -> CallableType:
    return CallableType([names.ANY], [ARG_POS], [None], result, ctx.default_signature.fallback)


def finish(ctx: MethodContext) -> Type:
    call, checker = ctx.context, Site(ctx.api, ctx.context).checker
    if isinstance(call, CallExpr) and is_probe(call):
        internals.overrides(checker).pop(call.args[0], None)
    elif mark_of(call) == STEP_MARK and internals.is_unreachable(checker):
        return types.UninhabitedType()  # mypy then does not report the step as unreachable code.
    elif step := build().steps.get(checker.tree.fullname, {}).get(call):
        _STEPS[step.action](Site(checker, step.statement), step)
    return ctx.default_return_type


def _list_of_shared(site: Site, display: ListExpr, value: Type) -> Type:
    items: list[Type] = [site.type_of(item) for item in display.items]
    if not mentions_ours(value) or not all(map(read.tensor_of, items)):
        return value
    return names.instance("builtins.list", reduce(shared, items))


def _loosely(site: Site, expr: Expression, expected: Type) -> Type | None:
    """The type of a list or dict written out here, whose items mypy has held to the letter of the context."""
    record, made = get_proper_type(expected), getattr(getattr(expr, "callee", None), "node", None)
    fields = (entries(expr) if getattr(made, "typeddict_type", None) else None) or {}
    for context in (None, loosen(expected)) if mentions_ours(expected) else ():
        with site.checker.msg.filter_errors() as errors:
            if fields and type(record) is types.TypedDictType and record.required_keys <= {*fields} <= {*record.items}:
                given = {key: internals.infer(site.checker, field) for key, field in fields.items()}
                value: Type = record.copy_modified(item_types=list((record.items | given).values()))
            else:
                value = internals.infer(site.checker, expr, context)
        if not errors.has_new_errors() and is_subtype(value, loosen(expected)):
            return value
    return None


def _fitted(site: Site, expected: Type | None, value: Type) -> Type:
    if expected is None or not isinstance(site.node, CallExpr):
        return value
    expr, function = site.node.args[0], site.checker.scope.current_function()
    target = site.index.target_of(site.node)
    promised = promised_by_method(site) if target is None else None
    if not (mentions_ours(expected) or mentions_ours(as_bound(expected)) or promised):
        is_legacy = mentions_ours(value) and not is_subtype(value, expected)
        if is_legacy and is_subtype(value, without_legacy_classes(expected)):
            return expected
        return _as_literals(value, expected)
    who = f'the annotation of "{source_text(target)}"' if target else "the return type"
    scope = [Given(a.variable.type or names.ANY, a.variable.name) for a in (function.arguments if function else ())]

    def check(typ: Type) -> bool:
        given = Given(typ, source_text(expr))
        Unifier('"to_device"', scope=scope).match([(promised, given)] if promised else [])
        Unifier(who, caller=Flow(site), scope=scope).match(spread(site, wanted, expr, given))
        return True

    # `Self` would be where the object was before.
    wanted = promised if promised and isinstance(expected, TypeVarType) else expected
    wrong = alternatives.unfitting(site, expr, check)
    if wrong is None and isinstance(get_proper_type(value), AnyType):
        # What is unknown fits, and is not worth a `no-any-return`.
        return value if target else expected
    # Under a test of what a `T` is, a value of that class does for it.
    if names.is_a(plain := get_proper_type(wanted), names.MOVED):
        plain = as_bound(plain) if tests_before(site.index, site.node) else get_proper_type(plain.args[0])
    if not is_subtype(value, loosen(plain)):
        return value
    if not site.attempt(lambda: check(wrong or value), code=ASSIGNMENT if target else RETURN_VALUE):
        return expected
    if is_subtype(value, expected):
        return value
    options = [o for o in read.union_items(expected) if any(is_subtype(v, loosen(o)) for v in read.union_items(value))]
    return UnionType.make_union(options) if options else expected


def _as_literals(value: Type, expected: Type) -> Type:
    """A size that is known to be 3 is a `Literal[3]`, also in a shape."""
    proper = get_proper_type(value)
    items = proper.items if isinstance(proper, TupleType) else [proper]
    if not all(names.class_name(item) == names.DIM and type(read.size_of(item)) is int for item in items):
        return value
    literals = write.setting_type(read.value_of(proper))
    return literals if not is_subtype(value, expected) and is_subtype(literals, expected) else value


def _assigned(site: Site, target: NameExpr | MemberExpr, expr: Expression, expected: Type | None, value: Type) -> Type:
    is_annotated = getattr(site.index.statement(target), "unanalyzed_type", None)
    if isinstance(target, NameExpr) and not is_annotated and names_device(expr):
        return _device_variable(site, target, expr, value)
    if isinstance(target, MemberExpr) and target.is_inferred_def and target.def_var is not None:
        return members.define(site, target, target.def_var, value)
    variable = variable_of(site.checker, target)
    if isinstance(target, MemberExpr):
        value = assigned_from_outside(site, target, expr, expected, value)
    if variable is not None and isinstance(target, MemberExpr) and isinstance(variable.type, types.PartialType):
        return members.define(site, target, variable, value)
    if variable is None or not (members.is_unannotated(variable) or variable.is_argument):
        return _fitted(site, expected, members.held(site, target, value))
    # mypy lets an assignment widen only a variable of the scope that is being checked.
    is_redefinable = target.kind == nodes.LDEF or site.checker.scope.top_level_function() is None
    if isinstance(target, NameExpr) and site.checker.options.allow_redefinition and is_redefinable:
        return members.rebind(site, target, variable, value)
    return value if expected is None else members.reassign(site, target, variable, expected, value)


def _device_variable(site: Site, target: NameExpr, expr: Expression, value: Type) -> Type:
    """Remembers the device in `device = "cuda" if ... else "cpu"`, which is otherwise just a `str`."""
    device = named_device(value_of_expression(site.checker, expr, value))
    variable = site.index.symbol(target)
    reassigned = len(variable.bindings) > 1 and not site.checker.options.allow_redefinition
    if device is None or reassigned or variable.is_shared:
        return value
    for plain, typed in (("builtins.str", names.DEVICE_NAME), (names.TORCH_DEVICE, names.DEVICE_OF)):
        if is_subtype(value, names.instance(plain)):
            return names.instance(typed, write.device_type(device))
    return value
