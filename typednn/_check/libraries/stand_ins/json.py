"""`json` and the other readers of settings. What they give is an input of the run."""

from typednn._check.libraries.primitives import input_call

MODULES = ("json.*", "yaml.*", "tomllib.*", "toml.*", "configparser.*", "omegaconf.*")

call_other = input_call
