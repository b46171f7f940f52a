"""Reads the cases in `cases/`, whose format is described in `cases/README.md`."""

import ast
import importlib.util
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

CASES = Path(__file__).with_name("cases")
MAIN = "main.py"
OPENING = """\
import collections, contextlib, copy, dataclasses, functools, io, itertools, os, random, sys, tempfile, types
import numpy as np, torch, torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
"""
_BLOCK = re.compile(r"^```(\w+)(.*)\n((?s:.*?))^```$", re.MULTILINE)
_MARK = re.compile(r"# (tensor|error|reached)\b:? *(.*)$")


@dataclass
class Program:
    name: str
    files: dict[str, str]
    arguments: list[str]
    is_run: bool
    # A package whose installed source the check must read.
    needs: str = ""

    @property
    def can_be_checked(self):
        return not self.needs or importlib.util.find_spec(self.needs) is not None

    def marks(self, kind):
        """The text of each such comment, by its file and line."""
        return {
            (file, number): mark[2]
            for file, text in self.files.items()
            for number, line in enumerate(text.splitlines(), 1)
            if (mark := _MARK.search(line)) and mark[1] == kind
        }

    def line(self, file, number):
        return f"{file}: {self.files[file].splitlines()[number - 1].strip()}"

    def write_to(self, folder):
        for file, text in self.files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text, encoding="utf-8")


def statement_ending_at(tree, line):
    """The statement whose value a `# tensor:` comment on that line speaks of."""
    kinds = (ast.Assign, ast.AnnAssign, ast.Expr, ast.Return)
    return next(node for node in ast.walk(tree) if isinstance(node, kinds) and node.end_lineno == line)


def _side(text, dropped, kept):
    return re.sub(rf"(?m)^(?:\{dropped}.*\n|\{kept})", "", text)


def _programs_in(name, section, opening):
    files, twins, arguments, is_run, needs = {}, [], [], True, ""
    for language, info, text in _BLOCK.findall(section):
        settings, _, passed_on = info.partition(" -- ")
        words = settings.split()
        file = next((word for word in words if "." in word), MAIN)
        assert file not in files, f"{name} has two blocks for {file}"
        files[file] = opening + text if file == MAIN and "bare" not in words else text
        twins += [file] if language == "diff" else []
        arguments += shlex.split(passed_on)
        is_run &= "not-run" not in words
        needs += "".join(word.removeprefix("needs=") for word in words if word.startswith("needs="))
    assert MAIN in files, f"{name} has no program"
    if not twins:
        return [Program(name, files, arguments, is_run, needs)]
    wrong = files | {file: _side(files[file], "+", "-") for file in twins}
    fixed = files | {file: _side(files[file], "-", "+") for file in twins}
    fixed = {file: re.sub(r"# error\b.*", "# reached", text) for file, text in fixed.items()}
    return [Program(name, wrong, arguments, is_run, needs), Program(f"{name}, fixed", fixed, arguments, is_run, needs)]


def programs(page):
    introduction, *sections = re.split(r"(?m)^## ", page.read_text(encoding="utf-8"))
    opening = OPENING + "".join(text for _, _, text in _BLOCK.findall(introduction))
    for section in sections:
        title = section.partition("\n")[0]
        yield from _programs_in(f"{page.parent.name}/{page.stem}: {title}", section, opening)


def all_programs():
    return [program for page in sorted(CASES.glob("*/*.md")) for program in programs(page)]
