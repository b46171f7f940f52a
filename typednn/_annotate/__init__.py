"""`typednn annotate`: ports stock torch code, from what the interpreter infers and mypy confirms."""
