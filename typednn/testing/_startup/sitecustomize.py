"""Python runs this as a child of a simulated program starts. The simulation begins when the child imports torch."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typednn.testing._startup.typednn_imports import is_loading, once_imported
else:
    from typednn_imports import is_loading, once_imported

_HERE = os.path.dirname(__file__)


def _switch_on_soon() -> None:
    """If it was typednn that imported torch, it has to finish loading first."""
    loading = [name for name in list(sys.modules) if name.partition(".")[0] == "typednn" and is_loading(name)]
    if loading:
        once_imported(loading[0], switch_on_now)
    else:
        switch_on_now()


def switch_on_now() -> None:
    try:
        if "typednn" not in sys.modules:
            _import_parents_typednn()
        from typednn.testing import simulate_cuda
    except (ImportError, SyntaxError) as error:
        print(f"typednn: {sys.executable} runs WITHOUT the simulated GPU: {error}", file=sys.stderr)
    else:
        simulate_cuda()


def _guard_real_files() -> None:
    """At once, since a child of a dry run may delete a checkpoint without ever importing torch."""
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(_HERE))))
    try:
        from typednn._running.supervising import guard_if_dry
    except (ImportError, SyntaxError) as error:
        print(f"typednn: a dry run cannot guard real files from {sys.executable}: {error}", file=sys.stderr)
        os._exit(1)
    del sys.path[0]
    guard_if_dry()


def _import_parents_typednn() -> None:
    """The child may belong to another environment, or have started in another folder."""
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("typednn", os.path.join(os.path.dirname(os.path.dirname(_HERE)), "__init__.py"))
    assert spec is not None and spec.loader is not None
    package = sys.modules["typednn"] = module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ == "sitecustomize":
    if os.environ.get("TYPEDNN_SIMULATE") == "1":
        if '"is_dry": true' in os.environ.get("TYPEDNN_RUN", ""):
            _guard_real_files()
        once_imported("torch", _switch_on_soon)
    # The user's own module of this name runs as it would have. If there is none, Python ignores the error.
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    del sys.modules[__name__]
    __import__(__name__)
