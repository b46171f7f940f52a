from __future__ import annotations


def described(*_: object) -> object:
    return None
