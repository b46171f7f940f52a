"""Tensor hints, sizes and `OnDevice`, and reading annotations at run time."""
