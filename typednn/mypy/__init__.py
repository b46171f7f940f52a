"""The mypy plugin. Turn it on with `plugins = typednn.mypy`."""

from mypy.plugin import Plugin as _Plugin

__all__ = ["plugin"]


def plugin(version: str) -> type[_Plugin]:
    """mypy's entry point."""
    from typednn.mypy._versions import plugin_for

    return plugin_for(version)
