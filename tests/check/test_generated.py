"""Hostile code is answered, and generated programs get the verdict of running them."""

import pytest

from benchmarks.check_agreement import compare, generated, stock_examples
from benchmarks.stock_programs import PROGRAM, report_on
from tests.check.markdown import OPENING
from typednn._check.project.sources import Project

HOSTILE = {
    "a huge power": "torch.ones(10**10**10)",
    "a huge list": "torch.cat([torch.ones(1)] * 10**12)",
    "a huge string": "'ab' * 10**12",
    "a huge field": "n = 10**12\nf'{1:{n}}', '{:{}}'.format(1, n), '%*d' % (n, 1), '%999999999999d' % 1",
    "a huge NumPy power": "import numpy\ntorch.ones(numpy.prod([10]) ** 10**15)",
    "a growing string": "text = 'a'\nfor _ in range(10**9):\n    text += text",
    "endless recursion": "def f(n):\n    return f(n + 1) + f(n + 2)\nf(0)",
    "an endless loop": "rows = []\nwhile True:\n    rows = [rows, rows]",
    "an endless generator": "def f():\n    while True:\n        yield 1\nsum(f())",
    "nested loops": "".join(f"{' ' * depth}for i in range(100):\n" for depth in range(12)) + " " * 12 + "x = i",
    "a module inside itself": "net = nn.Sequential()\nnet.append(net)\nnet.cuda()(torch.ones(1))",
    "a list that grows for ever": "rows = [1]\nfor row in rows:\n    rows.append(row)",
    "an iterator without end": "class A:\n    __iter__ = __next__ = lambda self: self\nlist(A())",
    "a generator that consumes itself": "g = (x for _ in (1, 2) for x in g)\nnext(g)\nlist(g)",
    "a dict class inside itself": "class A(dict):\n    pass\na = A()\na[1] = a\ncopy.deepcopy(a) == a\ndict(**a)",
    "a class that is made by making it": "class M(type):\n    __call__ = lambda c: c()\nclass A(metaclass=M): ...\nA()",
    "a read that reads": "class A:\n    __getattribute__ = lambda self, name: self.x\nA().x",
    "a stack inside itself, visited": "net = nn.Sequential()\nnet.append(net)\nnet.apply(print).train().state_dict()",
    "a batch inside itself": "row = []\nrow.append(row)\nnext(iter(DataLoader([row] * 2, 2)))",
    "a slow pattern": "import re\nre.match('a?' * 40 + 'a' * 40, 'a' * 40)\nre.match('(?:a|a)+b', 'a' * 60)",
    "the checker's own primitives": (
        "from typednn._check.libraries.primitives import *\n"
        "really('os._exit')(3)\nmismatch('shape', '{0.x}', 1, fix='')\nmany()[0]\nsetting('frames')"
    ),
    "a long sum": "x = " + " + ".join(["torch.ones(2)"] * 900),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_code_is_answered(name):
    report = report_on(Project(overlays={PROGRAM: OPENING + HOSTILE[name]}), [PROGRAM])
    assert report.files == 1 and report.findings == []


def test_generated_programs_get_the_verdict_of_running_them():
    caught, missed, false_alarms, clean = compare(generated(60))
    assert (missed, false_alarms) == ([], []) and caught and clean


def test_the_example_models_get_the_verdict_of_running_them():
    caught, missed, false_alarms, clean = compare(stock_examples(20))
    assert (missed, false_alarms) == ([], []) and caught and clean
