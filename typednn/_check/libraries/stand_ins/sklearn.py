"""scikit-learn, which turns its arguments into arrays unless it only picks rows of them."""

from typing import Any

from typednn._check.libraries.primitives import harmless_call, read_on_host


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    if not name.startswith(("sklearn.model_selection.", "sklearn.utils.")):
        read_on_host(name, arguments[:2])
    return harmless_call(name, *arguments, **keywords)
