"""Hands the simulation and its settings on to child processes, through their environment."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from typednn.testing import _startup
from typednn.testing._cuda import gpus
from typednn.testing._patching import wrap

_STARTUP = os.path.dirname(os.path.abspath(_startup.__file__))
_SWITCH = "TYPEDNN_SIMULATE"
_SETTING = re.compile("TYPEDNN_(?!.*KEY)")  # A key is a secret, and no setting.
_ENV_POSITION = 10  # in the arguments of `Popen`
_SKIPS_SITE = re.compile(r"-[bBdEiIOPqRsuv]*S")

# These reach a child even if the program gives it an environment of its own.
_settings: dict[str, str] = {}


def install() -> None:
    gpus.settle_machine()
    os.environ.update({_SWITCH: "1", "TYPEDNN_STARTUP": _STARTUP})  # `typednn.pth` reads the second.
    _settings.update({name: value for name, value in os.environ.items() if _SETTING.match(name)})
    os.environ["PYTHONPATH"] = _inherited(os.environ)["PYTHONPATH"]
    wrap("subprocess.Popen.__init__", _start)
    wrap("os.execve", lambda execve, path, argv, env: execve(path, argv, _inherited(env)))


def _inherited(given: Mapping[Any, Any]) -> dict[str, str]:
    """The environment for a child. What the program has set for it stands."""
    environment = _settings | {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    others = [folder for folder in environment.get("PYTHONPATH", "").split(os.pathsep) if folder != _STARTUP]
    environment["PYTHONPATH"] = os.pathsep.join([_STARTUP] if others == [""] else [_STARTUP, *others])
    return environment


def _start(start: Callable[..., None], process: object, *arguments: Any, **options: Any) -> None:
    given = list(arguments)
    if len(given) > _ENV_POSITION:
        given[_ENV_POSITION] = _inherited(os.environ if given[_ENV_POSITION] is None else given[_ENV_POSITION])
    elif options.get("env") is not None:
        options["env"] = _inherited(options["env"])
    elif (environment := _inherited(os.environ)) != dict(os.environ):
        options["env"] = environment
    _warn_if_isolated(given[0] if given else options.get("args"))
    start(process, *given, **options)


def _warn_if_isolated(command: object) -> None:
    if not isinstance(command, list | tuple) or len(command) < 2:
        return
    if os.path.basename(str(command[0])).startswith("python") and _SKIPS_SITE.match(str(command[1])):
        warnings.warn(f"a Python started with {command[1]} does not inherit the simulated GPU", stacklevel=4)
