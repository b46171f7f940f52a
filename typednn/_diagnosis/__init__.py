"""Explains wrong input at run time: which layer, what it wants and what it got."""
