"""Moving to another device or element type: as a copy, as a value, or in place."""
