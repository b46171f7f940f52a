"""`typednn check`: finds mistakes in torch code by following its source. Imports neither torch nor mypy."""
