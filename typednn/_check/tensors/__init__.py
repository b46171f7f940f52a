"""Tensors and modules, and the questions that they put to the rules."""
