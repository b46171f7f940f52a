"""`ast.literal_eval`."""

from typednn._check.libraries.primitives import really

MODULES = ("ast",)


@really
def literal_eval(text: str) -> object:
    import ast
    import warnings

    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (SyntaxError, MemoryError, RecursionError) as error:
        raise ValueError(text) from error
