"""Writes docs/api.md from the docstrings and signatures: `python -m tests.project.api_page`.

It reads the source and imports none of it, so the page is the same under any torch and without the optional packages.
"""

import ast
import inspect
import re
from functools import cache

from tests.plugin.runner import ROOT

PAGE = ROOT / "docs" / "api.md"
SUBMODULES = ("typednn.testing", "typednn.split", "typednn.nvflare")
# A name goes under the first title that lists the start of its module's name.
SECTIONS = {
    "Devices": ("_devices",),
    "Tensors and sizes": ("_types.tensor", "_types.shorthands", "_dtypes", "_types.sizes"),
    "Modules and moving": ("_module", "_moves", "_types.on_device", "_build"),
    "Layers": ("_layers",),
    "Weights": ("_weights",),
    "Errors and checks": ("",),
}
INTRODUCTION = """\
# API reference

<!-- Written by `python -m tests.project.api_page`. -->

Every public name, from its docstring. Import it from `typednn`, unless its section names a module. The signatures are
the declared ones; the plugin refines them, so that a layer's sizes come from its arguments and a call's type from its
input. Every layer is a `Module`, and its type parameters may be left out from the end.
"""
WIDTH = 110
PRIVATE_PARAMETERS = ("ReturnIndices", "CeilMode")
MADE_BY_THE_LIBRARY = ("Chosen", "Peer", "Remote")


def source_of(module):
    path = ROOT.joinpath(*module.split("."))
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.exists()), None)


def statements(body):
    """The statements as mypy sees them, then those of the other branches."""
    for node in body:
        if isinstance(node, ast.If):
            yield from statements(node.body + node.orelse)
        else:
            yield node


@cache
def top_level(module):
    source = source_of(module)
    return list(statements(ast.parse(source.read_text()).body)) if source else []


def name_of(node):
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return getattr(node, "name", None)


def is_overload(node):
    return "overload" in map(ast.unparse, getattr(node, "decorator_list", ()))


def definition(module, name):
    """The module and the node that define the name, following imports; None if that is outside the package."""
    for node in top_level(module):
        if name_of(node) == name and not is_overload(node):
            return module, node
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name:
                return definition(node.module, alias.name)
    return None


def exports(module):
    return ast.literal_eval(definition(module, "__all__")[1].value)


def public_names():
    """For each section's title, the module and node of each name in it."""
    sections = {title: [] for title in SECTIONS}
    for module, node in (definition("typednn._api", name) for name in sorted(exports("typednn._api"), key=str.lower)):
        title = next(title for title, starts in SECTIONS.items() if module.removeprefix("typednn.").startswith(starts))
        sections[title].append((module, node))
    for module in filter(source_of, SUBMODULES):
        sections[f"`{module}`"] = [definition(module, name) for name in exports(module)]
    return sections


def docstring(node, siblings):
    """An alias or a field is documented by the string that follows it, and a function perhaps on an overload."""
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        namesakes = (other for other in siblings if type(other) is type(node) and other.name == node.name)
        return next(filter(None, map(ast.get_docstring, namesakes)), "")
    after = siblings[siblings.index(node) + 1 :][:1]
    is_text = after and isinstance(after[0], ast.Expr) and isinstance(after[0].value, ast.Constant)
    return inspect.cleandoc(after[0].value.value) if is_text else ""


def unparse(node):
    return ast.unparse(node).replace("'", '"').replace(",]", "]")


def signature(name, function, is_method=False, returns=True):
    spaced = re.sub(r"(: [^=]+)=", r"\1 = ", unparse(function.args))
    arguments = re.split(r", (?![^\[(]*[\])])", spaced)[is_method:]
    result = f" -> {unparse(function.returns).strip(chr(34))}" if returns and function.returns else ""
    line = f"{name}({', '.join(arguments)}){result}"
    return line if len(line) <= WIDTH else "\n".join([f"{name}(", *(f"    {a}," for a in arguments), f"){result}"])


def base_names(cls):
    return [
        ast.unparse(getattr(base, "value", base) if isinstance(base, ast.Subscript) else base) for base in cls.bases
    ]


def method(module, cls, names):
    """The class's own or inherited method of one of these names, or the name of the torch class that supplies it."""
    for node in statements(cls.body):
        if name_of(node) in names and isinstance(node, ast.FunctionDef) and not is_overload(node):
            return node
    for base in base_names(cls):
        if base.startswith("torch.nn."):
            return base
        parent = definition(module, base)
        if parent and isinstance(parent[1], ast.ClassDef) and (found := method(*parent, names)):
            return found
    return None


def type_parameters(cls):
    """The public ones, which end at the element type."""
    generic = [base for base in cls.bases if isinstance(base, ast.Subscript)]
    declared = [base for base in generic if ast.unparse(base.value) in ("Generic", "Protocol")] or generic
    names = re.findall(r"\w+", ast.unparse(declared[0].slice)) if declared else []
    if "E" in names and cls.name != "Tensor":
        names = names[: names.index("E") + 1]
    return [name for name in names if name not in ("Any", *PRIVATE_PARAMETERS)]


def class_lines(module, cls):
    parameters = f"[{', '.join(names)}]" if (names := type_parameters(cls)) else ""
    shown = {"RuntimeError", *exports("typednn._api")} - {"Module"}
    bases = [base for base in base_names(cls) if base.startswith("torch.nn.") or base in shown]
    yield f"class {cls.name}{parameters}" + (f"({', '.join(bases)})" if bases else "")
    constructor = method(module, cls, ("__init__", "__new__"))
    if isinstance(constructor, ast.FunctionDef):
        if not cls.name.startswith(MADE_BY_THE_LIBRARY):
            yield signature(cls.name, constructor, is_method=True, returns=False)
    elif constructor not in (None, "torch.nn.Module"):
        yield f"{cls.name}(...)  # the arguments of {constructor}"
    for node in cls.body:
        if isinstance(node, ast.AnnAssign) and not name_of(node).startswith("_"):
            yield f"    {unparse(node)}"


def documented_methods(cls):
    for node in statements(cls.body):
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and ast.get_docstring(node):
            name = f"{cls.name}.{node.name}"
            is_property = "property" in map(ast.unparse, node.decorator_list)
            heading = f"{name}: {unparse(node.returns)}" if is_property else signature(name, node, is_method=True)
            yield from (fenced(heading), markdown(ast.get_docstring(node)))


def fenced(text, language="text"):
    return f"```{language}\n{text}\n```"


def markdown(text):
    return "\n\n".join(fenced(part, "pycon") if part.startswith(">>>") else part for part in text.split("\n\n"))


def entry(module, node):
    if isinstance(node, ast.ClassDef):
        heading, methods = "\n".join(class_lines(module, node)), documented_methods(node)
    elif isinstance(node, ast.FunctionDef):
        overloads = [other for other in top_level(module) if name_of(other) == node.name and is_overload(other)]
        heading, methods = "\n".join(signature(node.name, form) for form in overloads or [node]), ()
    else:
        is_alias = isinstance(node.value, ast.Subscript)
        heading, methods = f"{name_of(node)} = {unparse(node.value) if is_alias else '...'}", ()
    return [f"### `{name_of(node)}`", fenced(heading), markdown(docstring(node, top_level(module))), *methods]


def page():
    parts = [INTRODUCTION.strip()]
    for title, names in public_names().items():
        links = (f"[`{name_of(node)}`](#{name_of(node).lower()})" for _, node in names)
        parts += [f"## {title}", " ".join(links), *(part for found in names for part in entry(*found))]
    dims = ast.get_docstring(ast.parse(source_of("typednn.dims").read_text()))
    parts += ["## `typednn.dims`", " ".join(f"`{name}`" for name in sorted(exports("typednn.dims"))), dims]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
