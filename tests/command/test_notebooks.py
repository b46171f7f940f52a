"""Notebooks are read as IPython reads them."""

import ast
import json

import pytest
from IPython.core.inputtransformer2 import TransformerManager

from tests.command.programs import CLEAN, WRONG, notebook
from typednn._check.project.notebooks import as_python, places_in_file

CELLS = [
    "  x = 1\n  y = 2",
    "\n\n    x = 1\n    if x:\n        y = 2",
    "% matplotlib inline\nx = 1",
    "d = {}\nd['a'] = %pwd\nx = 1",
    "a, b = !echo it's\nx = 1",
    ">>> x = 1\n>>> if x:\n...     y = 2",
    "In [1]: x = 1",
    "def f():\n    '''\n    >>> f()\n    '''\n!ls\nx = 1",
    "!ls\ntext = '''\n!hello\n%d'''",
    "x = (5\n     % y)\nz = (x\n     != 2)\n%load_ext autoreload",
    "!pip install a \\\n   b \\\n   c\nx = 1",
    "for name in names:\n    !unzip {name} (\n    x = 1\ny = 2",
    '!echo "a\n!echo "b\nx = 1',
    "torch.ones?\n??torch.ones\nnp.*load*?\nx = 1  # why?",
    "%env A=1\nx = 1",
    "x = = 1",
    "!ls\ndef f(:",
    "print 'a'",
]


def own_statements(read):
    """The statements that are not IPython's, or None if the cell is refused."""
    try:
        statements = [node for node in ast.walk(ast.parse(read())) if isinstance(node, ast.Assign | ast.Expr)]
    except SyntaxError:
        return None
    return [text.partition("get_ipython()")[0] for text in map(ast.unparse, statements)]


@pytest.mark.parametrize("cell", CELLS)
def test_a_cell_means_what_it_means_to_ipython_and_no_line_moves(cell):
    expected = own_statements(lambda: TransformerManager().transform_cell(cell))
    assert own_statements(lambda: as_python(cell + "\n", ast.parse)) == expected
    assert expected is None or as_python(cell + "\n", ast.parse).count("\n") == cell.count("\n") + 1


def test_a_notebook_is_one_script(project, typednn):
    cells = [
        "%matplotlib inline\n!pip install torch \\\n  numpy\nimport torch",
        "%%bash\nfor f in *; do echo $f; done",
        "pip install tqdm\nmkdir data",
        "files = !ls\ntorch.ones?\nif files:\n    !echo yes\n%time a = torch.ones(2)",
        "%%time\nb = torch.ones(3)\na + b",
    ]
    project({"a.ipynb": notebook(*cells)})
    result = typednn("check")
    assert "a.ipynb:14:1: error" in result.out and "(cell 6, line 3)" in result.out and "unreadable" not in result.out


@pytest.mark.parametrize("move", ["%timeit -n 1 net.cuda()", "%%timeit\nnet.cuda()", "%unheard_of place(net)"])
def test_a_move_under_a_magic_raises_no_alarm(project, found, move):
    first, last = "import torch\nnet = torch.nn.Linear(3, 3)", "net(torch.ones(3, device='cuda'))"
    project({"moved.ipynb": notebook(first, move, last), "left.IPYNB": notebook(first, last)})
    assert found() == ["left.IPYNB:3"]


def test_other_languages_are_passed_over_and_an_exported_notebook_is_read(project, typednn):
    in_r = json.loads(notebook("f <- function(x) { x }")) | {"metadata": {"kernelspec": {"language": "R"}}}
    project({"r.ipynb": json.dumps(in_r), "clean.py": "!pip install torch\n" + CLEAN})
    assert typednn("check").status == 0
    project({"wrong.py": "%cd data\n" + WRONG})
    assert typednn("check").out.startswith("wrong.py:3:1: error")


def test_each_line_is_found_in_the_file():
    cells = [
        {"cell_type": "markdown", "source": ["text"]},
        {"cell_type": "code", "outputs": [{"text": '"source": []'}], "source": ["a = '\"'\n", "b\nc\n", "d"]},
        {"cell_type": "code", "source": []},
        {"cell_type": "code", "source": "e\r\nf\n"},
    ]
    text = json.dumps({"cells": cells}, indent=1)
    held = [json.loads(text[start:end] or '""') for start, end in places_in_file(text)]
    assert held == ["a = '\"'\n", "b\nc\n", "b\nc\n", "d", "", "e\r\nf\n", "e\r\nf\n"]
