"""The side of `typednn run` that needs no torch: its settings, the guard on real files, and the report."""
