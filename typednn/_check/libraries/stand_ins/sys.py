"""`sys`."""

from typednn._check.libraries.primitives import given, many, script_arguments, unknown

# With no arguments given, a script that reads them may have any.
argv = [unknown("str"), *(script_arguments() or many(given("an argument", "str")))]


def exit(status: object = None) -> None:
    raise SystemExit
