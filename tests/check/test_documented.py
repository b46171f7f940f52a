"""A script that its defaults do not take far is started as the project's documents and shell scripts say."""

import pytest

from typednn._check.configs.documented import commands_for
from typednn._check.project.sources import Project
from typednn._check.search.analysis import Interpreter, analyse

SCRIPT = """\
import argparse, json, torch
parser = argparse.ArgumentParser()
parser.add_argument("--model", required=True)
parser.add_argument("--width", type=int, default=5)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--settings")
args = parser.parse_args()
width = json.load(open(args.settings))["width"] if args.settings else args.width
layer = getattr(torch.nn, args.model)(width, 2)
layer(torch.ones(3, 4, device={device!r}))
"""


def write(folder, files):
    for name, text in {"pyproject.toml": "", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def commands(folder, files, script="train.py"):
    write(folder, {script: "pass", **files})
    m = Interpreter(Project(), ())
    m.script = m.project.load(folder / script)
    found = commands_for(m, m.script)
    return [(" ".join(command.words), command.is_whole) for command in found]


def report_on(folder, readme, device="cpu", arguments=(), script=SCRIPT, **files):
    write(folder, {"train.py": script.format(device=device), "README.md": readme, **files})
    report = analyse(Project(), [folder / "train.py"], arguments)
    assert report.internal_errors == report.refused == []
    return report


@pytest.mark.parametrize(
    ("text", "words", "is_whole"),
    [
        ("$ CUDA_VISIBLE_DEVICES=0 python3 -u train.py --a 1 2>&1 | tee log", "--a 1", True),
        ("Run `python train.py --a 1` and wait.", "--a 1", True),
        ("<pre>python train.py --a 1</pre>", "--a 1", True),
        ("python train.py --a 1  # or 2", "--a 1", True),
        ("python train.py --a 1 > log &", "--a 1", True),
        ("python train.py --a 1 [--b 2]", "--a 1", True),
        ("\ufeffpython train.py \\\r\n  --a 'x y' \\ \r\n  --b\r\n", "--a x y --b", True),
        ("torchrun --nproc_per_node=8 ./train.py --a 1", "--a 1", True),
        ("python -m torch.distributed.launch --nproc_per_node $N train.py --a 1", "--a 1", True),
        ("python -m train model=wide sizes=[1,2]", "model=wide sizes=[1,2]", True),
        ('a=1\nexport b="x_$a"\npython train.py --b $b --c ${c:-3}', "--b x_1 --c 3", True),
        ("for a in 1 2; do\n  python train.py --a $a\ndone", "--a 1", True),
        ("a=$(date)\npython train.py --a $a --b 1", "--b 1", False),
        ("python train.py --a <your name> --b [NAME] --c={c} --d 1 ...", "--d 1", False),
        ("python train.py --step STEP --data DATA_ROOT --name '' --model RNN", "--model RNN", False),
        ("python train.py --data $ROOT/train", "--data $/train", False),
        ("python train.py --config missing.yaml --a 1", "--a 1", False),
    ],
)
def test_a_command_is_read_as_people_write_it(tmp_path, text, words, is_whole):
    assert commands(tmp_path, {"README.md": text}) == [(words, is_whole)]


@pytest.mark.parametrize(
    "text",
    [
        "# python train.py --a 1",
        "python train.py --help",
        "python train.py",
        "python train.py --a 'never closed",
        "python other.py train.py --a 1",
        "python tools/train.py --a 1",
        "See train.py --a 1",
        "python train.py " + "--a 1 " * 1_000,
    ],
)
def test_what_is_no_command_for_the_script_is_passed_over(tmp_path, text):
    assert commands(tmp_path, {"README.md": text, "tools/train.py": ""}) == []


def test_whole_commands_come_first_and_each_comes_once(tmp_path):
    files = {"README.md": "python train.py --a $1 --b 1\n", "scripts/run.sh": "python train.py --a 2\n" * 2}
    assert commands(tmp_path, files) == [("--a 2", True), ("--b 1", False)]


def test_a_command_may_be_meant_for_a_folder_below(tmp_path):
    assert commands(tmp_path, {"README.md": "cd src\npython train.py --a 1"}, "src/train.py") == [("--a 1", True)]


def test_a_finding_has_a_note_at_the_command(tmp_path):
    assert report_on(tmp_path, "").findings == []
    (finding,) = report_on(tmp_path, "# Use\n\n    python train.py --model Linear --width 8\n").findings
    assert (finding.code, finding.span.line) == ("shape-mismatch", 10)
    assert finding.notes[-1].span[:2] == (tmp_path / "README.md", 3)


def test_only_devices_count_where_an_option_was_left_out(tmp_path):
    readme = "python train.py --model Linear --width 8 --seed $1"
    assert report_on(tmp_path, readme).findings == []
    assert [x.code for x in report_on(tmp_path, readme.replace("8", "4"), "cuda").findings] == ["device-mismatch"]


def test_a_command_that_is_out_of_date_gives_way_to_the_next(tmp_path):
    readme = "python train.py --net Linear\npython train.py --model Linear --width 8"
    assert report_on(tmp_path, readme).findings[0].notes[-1].span.line == 2


def test_the_users_arguments_take_the_place_of_the_documents(tmp_path):
    readme = "python train.py --model Linear --width 8"
    assert report_on(tmp_path, readme, arguments=["--model", "Linear", "--width", "4"]).findings == []


def test_a_document_cannot_have_a_file_outside_the_project_read(tmp_path):
    (outside := tmp_path / "outside.json").write_text('{"width": 8}')
    words = ["--model", "Linear", "--settings", str(outside)]
    assert report_on(tmp_path / "project", f"python train.py {' '.join(words)}").findings == []
    assert len(report_on(tmp_path / "project", "", arguments=words).findings) == 1


def test_a_file_of_settings_is_found_for_a_default_that_is_missing(tmp_path):
    script = SCRIPT.replace('"--settings"', '"--settings", default="mine.yaml"').replace("json.load", "yaml.safe_load")
    script = script.replace("json,", "yaml,").replace("getattr(torch.nn, args.model)", "torch.nn.Linear")
    report = report_on(tmp_path, "", script=script, **{"wide.yaml": "width: 8\nsettings: any\n"})
    assert report.findings[0].notes[-1].span.path == tmp_path / "wide.yaml"
