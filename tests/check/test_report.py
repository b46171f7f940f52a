"""What a report says besides its findings, and that a finding does not depend on what else is checked."""

from collections import Counter
from functools import partial

from tests.check.markdown import OPENING
from typednn._check.project.sources import Project
from typednn._check.report.findings import Remedy
from typednn._check.search.analysis import Interpreter, analyse, check_library, check_script

FIRST = OPENING.count("\n") + 1
MODEL = """
class Stage(nn.Module):
    def __init__(self, given, made):
        super().__init__()
        self.fc = nn.Linear(given, made)
    def forward(self, x):
        return self.fc(x)
"""


def report_on(folder, text, shown=False):
    (path := folder / "main.py").write_text(OPENING + text)
    report = analyse(Project(shown=[path] if shown else ()), [path], ())
    assert report.internal_errors == []
    return report


def code_at(folder, span):
    return (folder / "main.py").read_text().splitlines()[span.line - 1].strip()


def test_a_certain_finding_is_kept_after_any_number_of_tests(tmp_path):
    tests = "".join(f"if os.path.exists('f{at}'): n{at} = {at}\nelse: n{at} = -1\n" for at in range(200))
    report = report_on(tmp_path, f"x = torch.ones(3).cuda()\n{tests}x + torch.ones(3)\n")
    assert [finding.code for finding in report.findings] == ["device-mismatch"]


def test_every_arm_of_a_long_chain_is_checked(tmp_path):
    arms = "".join(f"elif name == 'm{at}': y = x + 1\n" for at in range(60))
    text = f"name, x = os.environ['M'], torch.ones(3).cuda()\nif not name: pass\n{arms}else: x + torch.ones(3)\n"
    report = report_on(tmp_path, text)
    assert len(report.findings) == 1 and report.devices_checked == report.ops_total


def test_ops_are_counted_whether_or_not_they_are_reached(tmp_path):
    text = "def never(x):\n    return torch.relu(x).softmax(-1)\nimport data\ntorch.ones(data.size(), 2).relu()\n"
    report = report_on(tmp_path, text)
    # The opening's `torch.device` works on no tensor.
    assert (report.ops_total, report.devices_checked, report.dtypes_checked, report.shapes_checked) == (4, 2, 2, 0)


def test_the_move_of_a_module_is_not_counted_as_an_unchecked_op(tmp_path):
    report = report_on(tmp_path, "net = nn.Linear(3, 2).to(device)\nnet.half()\nnet.float()(torch.ones(3).cuda())\n")
    assert (report.ops_total, report.devices_checked) == (3, 3)


def test_a_step_that_is_never_entered_is_named(tmp_path):
    text = "def build():\n    class Inner(nn.Module):\n        def forward(self, x):\n            return x.relu()\n"
    assert [x.message for x in report_on(tmp_path, MODEL + text).unreached] == ["Inner.forward was never entered"]


def test_only_a_stop_that_no_guess_avoids_is_noted(tmp_path):
    text = "if os.path.exists('a'):\n    sys.exit(1)\nassert False\nx = torch.ones(1)\nsys.exit(0)\n"
    assert [notice.line for notice in report_on(tmp_path, text).stopped] == [FIRST + 2]


def test_a_mismatch_that_needs_tied_guesses_is_counted(tmp_path):
    text = "import a\nx = torch.ones(2).cuda() if a.b else torch.ones(2)\nx + (x.cuda() if a.c else x.cpu())\n"
    report = report_on(tmp_path, text)
    assert report.findings == [] and [notice.line for notice in report.held_back] == [FIRST + 2]


def test_a_shape_finding_has_a_note_where_the_number_was_given(tmp_path):
    for text, expected in [
        ("first = Stage(6, 4)\nsecond = Stage(3, 8)\n", "second = Stage(3, 8)"),
        ("WIDTH = 3\nfirst, second = Stage(6, 4), Stage(WIDTH, 8)\n", "WIDTH = 3"),
    ]:
        (finding,) = report_on(tmp_path, f"{MODEL}{text}second(first(torch.randn(2, 6)))\n").findings
        assert [code_at(tmp_path, note.span) for note in finding.notes[:1]] == [expected]


def test_a_discarded_move_is_one_finding(tmp_path):
    text = "x = torch.ones(3)\nx.to('cuda')\n"
    (finding,) = report_on(tmp_path, text).findings
    assert (finding.code, finding.remedy) == ("discarded-move", Remedy("assign", source="x"))
    assert [x.code for x in report_on(tmp_path, text + "x + x.cuda()\n").findings] == ["device-mismatch"]


def test_an_unknown_names_the_place_where_it_was_lost(tmp_path):
    text = "import store\nrows = store.count()\nx = torch.ones(2 * rows, 3)\ny = x.relu()\n"
    report = report_on(tmp_path, text.replace("2 * rows", "rows / 2"), shown=True)
    (why,) = {why for span, reasons in report.unknowns.items() if span.line == FIRST + 3 for why in reasons}
    assert (why.part, why.reason) == ("shape", "store.count is not followed")
    assert code_at(tmp_path, why.place) == "rows = store.count()"


def test_a_model_that_a_script_passes_is_not_called_unknown(tmp_path):
    text = "def run(model, x):\n    return [model(torch.ones(2).to(x.device))][0]\n"
    (tmp_path / "__init__.py").touch()

    def reasons(rest):
        report = report_on(tmp_path, text + rest, shown=True)
        return [why.reason for span, found in report.unknowns.items() if span.line == FIRST + 1 for why in found]

    assert "is a parameter" in reasons("")[0]
    assert reasons("if __name__ == '__main__':\n    run(nn.Linear(2, 2), torch.ones(2))\n") == []


def test_repeated_constructors_and_calls_are_not_followed_again(tmp_path):
    entered = Counter()

    class Counting(Interpreter):
        def enter(self, frame):
            entered[frame.function and frame.function.name] += 1
            super().enter(frame)

    text = """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(*[nn.Linear(3, 3) for _ in "abc"])
def deeply(x):
    return torch.stack([x.relu() for _ in "abcdef"]).sum(0)
blocks, x = [Block() for _ in "a" * 20], torch.ones(3)
for name in "a" * 20:
    x = deeply(x)
blocks[-1].body(x.cuda())
"""
    (path := tmp_path / "main.py").write_text(OPENING + text)
    project = Project()
    report = check_script(project, project.load(path), (), machine=Counting)
    assert [finding.code for finding in report.findings] == ["device-mismatch"]
    assert entered["Block.__init__"] == entered["deeply"] == 2


def tried_with_a_base(folder, work):
    """The findings in ten modules, of which the last has a plain tensor; and how often their base set one up."""
    entered = Counter()

    class Counting(Interpreter):
        def enter(self, frame):
            entered[frame.function and frame.function.name] += 1
            super().enter(frame)

    base = f"""
class Base(nn.Module):
    def set_up(self):
        for letter in "a" * 90:
            self.letter = letter
        {work}
"""
    net = """
class Net{}(Base):
    def __init__(self):
        super().__init__()
        self.shift = {}(torch.ones(3))
        self.set_up()
    def forward(self, x):
        return x.relu() + self.shift
"""
    nets = "".join(net.format(at, "nn.Parameter" * (at < 9)) for at in range(10))
    (folder / "base.py").write_text(OPENING + base)
    (path := folder / "nets.py").write_text(f"{OPENING}from base import Base\n{nets}")
    project = Project()
    report = check_library(project, project.load(path), (), machine=Counting)
    assert report.internal_errors == []
    return len(report.findings), entered["Base.set_up"]


def test_a_chore_is_followed_again_only_to_confirm_a_finding(tmp_path):
    findings, followed = tried_with_a_base(tmp_path, "pass")
    assert findings == 1 and followed < 5


def test_a_chore_that_was_left_out_causes_no_finding(tmp_path):
    work = "if not isinstance(self.shift, nn.Parameter): self.shift = nn.Parameter(self.shift)"
    findings, followed = tried_with_a_base(tmp_path, work)
    assert findings == 0 and followed < 5


def test_a_call_that_stores_a_tensor_is_no_chore(tmp_path):
    assert tried_with_a_base(tmp_path, "self.shift = nn.Parameter(self.shift.data)") == (0, 10)


def test_a_remembered_call_ends_when_a_global_changes(tmp_path):
    text = """
class Deep(nn.Module):
    def forward(self, x):
        for _ in "a" * 60:
            x = x.relu()
        return x + shift
net, shift = Deep(), torch.ones(3).cuda()
for name in "abc":
    net(torch.ones(3).cuda())
    if name == "b":
        shift = shift.cpu()
"""
    assert [code_at(tmp_path, x.span) for x in report_on(tmp_path, text).findings] == ["return x + shift"]


def test_a_name_is_found_among_many_starred_modules_without_parsing_the_others(tmp_path):
    (zoo := tmp_path / "zoo").mkdir()
    (zoo / "__init__.py").write_text("".join(f"from .family{at} import *\n" for at in range(20)))
    for at in range(20):
        (family := zoo / f"family{at}").mkdir()
        (family / "__init__.py").write_text("from .model import *\n")
        (family / "model.py").write_text(f"import torch\ndef make_{at}_wide():\n    return torch.ones({at})\n")
    (path := tmp_path / "main.py").write_text(OPENING + "from zoo import make_3_wide\nmake_3_wide() + torch.ones(2)\n")
    report = analyse(project := Project(), [path], ())
    assert [finding.code for finding in report.findings] == ["shape-mismatch"]
    assert [file.parent.name for file in project.sources if file.name == "model.py"] == ["family3"]


def test_imports_past_their_limit_are_unknown_and_said_to_be(tmp_path, monkeypatch):
    monkeypatch.setattr("typednn._check.project.loading.MAX_IMPORTED", 100)
    for name in ("first", "second"):
        (tmp_path / f"{name}.py").write_text(f"import torch\nx = torch.ones(3)\n{'#' * 100}\n")
    report = report_on(tmp_path, "import first, second\nfirst.x + torch.ones(2)\nsecond.x + torch.ones(2)\n")
    assert [finding.span.line for finding in report.findings] == [FIRST + 1]
    assert [notice.line for notice in report.limits if "the rest of it is unknown" in notice.message] == [FIRST + 2]


def library_reports(folder, *names):
    project, found = Project(), {}
    for name in names:
        with project.recording() as reads:
            found[name] = check_library(project, project.load(folder / f"{name}.py"), ()), reads
    return found


def test_a_setting_of_torch_stays_with_the_file_that_makes_it(tmp_path):
    model = "class Net(torch.nn.Module):\n    def forward(self, x):\n        return x.float() @ TABLE\n"
    imports = "import torch\nfrom table import TABLE\n"
    (tmp_path / "table.py").write_text("import torch\nTABLE = torch.ones(2, 2, device='cuda')\n")
    (tmp_path / "doubles.py").write_text(f"{imports}torch.set_default_dtype(torch.float64)\n{model}")
    (tmp_path / "plain.py").write_text(imports + model)
    alone = library_reports(tmp_path, "plain")["plain"]
    assert library_reports(tmp_path, "doubles", "plain")["plain"] == alone
    assert alone[0].findings == []


def test_a_file_has_one_report_whatever_was_checked_before(tmp_path):
    files = {
        "__init__": "",
        "table": "import torch\nPARTS = {'shift': torch.zeros_like}\nSIZE = torch.ones(2)\n",
        "adds": "import torch\nfrom .table import PARTS\nPARTS['shift'] = lambda x: torch.ones(3)\n",
        "uses": "from .table import PARTS\n",
    }
    tail = "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n"
    tail += "        return x + PARTS['shift'](x.relu())\n"
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text + (tail if name in ("adds", "uses") else ""))
    reports = partial(library_reports, tmp_path)
    together = reports("adds", "uses", "table")
    assert together == reports("table", "uses", "adds") == {name: reports(name)[name] for name in together}
    assert len(together["adds"][0].findings) == 1 and together["uses"][0].findings == []


def test_a_shape_finding_has_a_note_where_each_clashing_size_was_given(tmp_path):
    text = """import torch
WIDTH = 12
class Stage(torch.nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.conv = torch.nn.Conv2d(before, after, 1)
    def forward(self, x):
        return self.conv(x).relu()
first = Stage(3, 7)
second = Stage(8, 16)
table = torch.nn.Embedding(100, 6)
offset = torch.nn.Parameter(torch.zeros(1, WIDTH))
head = torch.nn.Linear(out_features=2, in_features=5)
second(first(torch.ones(1, 3, 4, 4)))
table(torch.arange(3)) + offset
head(torch.ones(9))
"""
    report = report_on(tmp_path, text)
    notes = [
        {note.span.line - FIRST + 1: note.text.split()[2] for note in finding.notes} for finding in report.findings
    ]
    assert notes == [{10: "8", 9: "7"}, {11: "6", 2: "12"}, {13: "5"}]


def test_a_remembered_layer_has_its_note_at_its_own_caller(tmp_path):
    text = """
class Slow(Stage):
    def __init__(self, given, made):
        super().__init__(given, made)
        self.others = [nn.ReLU() for _ in "abcd"]
def build(width):
    return Slow(width, 8)
first = build(3)
second = build(3)
third = build(3)
fourth = build(3)
fourth(torch.randn(2, 6))
"""
    (finding,) = report_on(tmp_path, MODEL + text).findings
    assert code_at(tmp_path, finding.notes[0].span) == "fourth = build(3)"


def test_a_table_that_only_another_file_reads_keeps_its_sizes(tmp_path):
    rows = "".join(f'    "size{at}": {at},\n' for at in range(30))
    (tmp_path / "sizes.py").write_text(f"WIDTHS = {{\n{rows}}}\n")
    text = """from sizes import WIDTHS
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, WIDTHS["size7"]), nn.Linear(8, 2)
    def forward(self, x):
        return self.second(self.first(x))
"""
    (finding,) = report_on(tmp_path, text).findings
    assert "(..., 7)" in finding.message
