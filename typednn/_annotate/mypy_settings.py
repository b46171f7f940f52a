"""The project's mypy settings, with the plugin added."""

from __future__ import annotations

import configparser
import io
import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, Final

import tomlkit
from tomlkit.exceptions import TOMLKitError

from typednn._cli.settings import Refused

PLUGIN: Final = "typednn.mypy"
# In the order in which mypy looks for them.
_FILES: Final = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")
# These would run, install or write something, or choose other files than ours.
_NOT_FOR_VERIFYING: Final = re.compile(
    r"plugins|python_executable|install_types|non_interactive|cache_dir|junit_xml|files|packages|modules|.*_report"
)
_SECTION: Final = re.compile(r"^\[mypy\].*\n?", re.M)


class MypySettings:
    def __init__(self, top: Path) -> None:
        self.path = top / ("pyproject.toml" if (top / "pyproject.toml").is_file() else "mypy.ini")
        try:
            found = (top / name for name in _FILES if (top / name).is_file())
            self.path = next(filter(_is_mypys, found), self.path)
            self.content = self.path.read_bytes() if self.path.exists() else b""
            self._text = self.content.decode("utf-8-sig").replace("\r\n", "\n")
            self._with_plugin = self._toml_with_plugin() if self._is_toml else self._ini_with_plugin()
        except (OSError, ValueError, configparser.Error, TOMLKitError) as error:
            raise Refused(f"cannot read mypy's settings in {str(top)!r}: {error}") from error

    @property
    def _is_toml(self) -> bool:
        return self.path.suffix == ".toml"

    def with_plugin(self) -> bytes:
        if self._with_plugin == self._text:
            return self.content
        text = self._with_plugin.replace("\n", "\r\n") if b"\r\n" in self.content else self._with_plugin
        return text.encode("utf-8-sig" if self.content.startswith(b"\xef\xbb\xbf") else "utf-8")

    def for_verifying(self) -> str:
        if self._is_toml:
            table = tomlkit.parse(self._with_plugin).unwrap()["tool"]["mypy"]
            return tomlkit.dumps({"tool": {"mypy": _harmless(table)}})
        parser, written = _parsed_ini(self._with_plugin), io.StringIO()
        parser["mypy"] = _harmless(parser["mypy"])
        parser.write(written)
        return written.getvalue()

    def _toml_with_plugin(self) -> str:
        document: Any = tomlkit.parse(self._text)
        if "mypy" not in document.get("tool", {}):
            return _appended(self._text, f'[tool.mypy]\nplugins = ["{PLUGIN}"]\nallow_redefinition = true\n')
        table = document["tool"]["mypy"]
        plugins = table.get("plugins")
        if plugins is None:
            table["plugins"] = [PLUGIN]
        elif isinstance(plugins, str) and PLUGIN not in plugins:
            table["plugins"] = f"{plugins}, {PLUGIN}"
        elif PLUGIN not in plugins:
            plugins.append(PLUGIN)
        table.setdefault("allow_redefinition", True)
        return tomlkit.dumps(document)

    def _ini_with_plugin(self) -> str:
        text, section = self._text, _SECTION.search(self._text)
        if section is None:
            return _appended(text, f"[mypy]\nplugins = {PLUGIN}\nallow_redefinition = True\n")
        options = _parsed_ini(text)["mypy"]
        head, rest = text[: section.end()].removesuffix("\n") + "\n", text[section.end() :]
        if "plugins" not in options:
            head += f"plugins = {PLUGIN}\n"
        elif PLUGIN not in options["plugins"]:
            first = rf"\1 {PLUGIN}," if options["plugins"] else rf"\1 {PLUGIN}"
            rest = re.sub(r"^([ \t]*plugins[ \t]*[=:])", first, rest, count=1, flags=re.M | re.I)
        if "allow_redefinition" not in options:
            head += "allow_redefinition = True\n"
        return head + rest


def _is_mypys(path: Path) -> bool:
    text = path.read_text("utf-8-sig")
    if path.suffix == ".toml":
        return "mypy" in tomlkit.parse(text).get("tool", {})
    return path.suffix == ".ini" or _SECTION.search(text) is not None


def _parsed_ini(text: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    return parser


def _appended(text: str, section: str) -> str:
    return f"{text.rstrip()}\n\n{section}" if text.strip() else section


def _harmless(options: MutableMapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if not _NOT_FOR_VERIFYING.fullmatch(name)} | {
        "plugins": PLUGIN
    }
