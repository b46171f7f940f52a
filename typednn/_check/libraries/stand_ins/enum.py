"""`enum`. Its classes are made in `python/classes.py`, which gives a value to each member that is `auto` itself."""


def auto() -> object:
    return auto
