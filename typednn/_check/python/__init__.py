"""Python itself: statements, expressions, calls, classes and built-ins."""
