"""Which files of settings are read, what is said of them, and that Hydra's composition is Hydra's."""

import json
import random

import pytest

from typednn._check.configs import composing, trees
from typednn._check.machine import Frame, Run
from typednn._check.project.cache import Cache
from typednn._check.project.sources import Project
from typednn._check.python.constants import plain
from typednn._check.search.analysis import Interpreter
from typednn._check.values.objects import Map, Scope
from typednn._cli.checking import check
from typednn._cli.settings import Settings

# It fails if the width is known, and is 5.
READS = "import json, sys, tomllib, torch, yaml\ntorch.nn.Linear({}['width'], 2)(torch.ones(6))\n"


def write(folder, files):
    for name, text in {"pyproject.toml": "", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def checked(folder, files, arguments=(), script="main.py", cache=None):
    write(folder, files)
    report = check(Project(), [folder / script], arguments, Settings(folder), cache)
    assert report.internal_errors == []
    return report


def reading(name):
    return READS.format(f"yaml.safe_load(open({str(name)!r}))")


@pytest.mark.parametrize("way", ["dots", "absolute", "link", "linked folder"])
def test_a_file_outside_the_project_is_read_only_if_an_argument_names_it(way, tmp_path):
    outside, project = tmp_path / "outside/conf.yaml", tmp_path / "project"
    write(outside.parent, {"conf.yaml": "width: 5"})
    project.mkdir()
    (project / "link.yaml").symlink_to(outside)
    (project / "linked").symlink_to(outside.parent)
    name = {"dots": "../outside/conf.yaml", "absolute": outside, "link": "link.yaml"}.get(way, "linked/conf.yaml")
    write(project, {"main.py": reading(name)})
    seen = Project()
    assert check(seen, [project / "main.py"], [], Settings(project)).findings == []
    assert not seen.disk.was_asked_about(outside)
    assert len(checked(project, {}, [f"--config={name}"]).findings) == 1


def test_a_relative_path_is_read_only_if_it_means_one_file(tmp_path):
    files = {"tools/main.py": reading("conf.yaml"), "conf.yaml": "width: 5"}
    assert len(checked(tmp_path, files, script="tools/main.py").findings) == 1
    assert checked(tmp_path, {"tools/conf.yaml": "width: 6"}, script="tools/main.py").findings == []


def test_the_cache_sees_a_file_appear_and_change(tmp_path):
    cache = Cache(tmp_path / ".typednn_cache")
    assert checked(tmp_path, {"main.py": reading("conf.yaml")}, cache=cache).findings == []
    assert len(checked(tmp_path, {"conf.yaml": "width: 5"}, cache=cache).findings) == 1
    assert checked(tmp_path, {"conf.yaml": "width: 6"}, cache=cache).findings == []


def test_a_file_as_windows_saves_it(tmp_path):
    files = {"main.py": reading("conf.yaml"), "conf.yaml": b"\xef\xbb\xbf# caf\xc3\xa9\r\nwidth: 5\r\n"}
    assert checked(tmp_path, files).findings[0].notes[-1].span[1:] == (2, 7, 2, 8)


def levels(line):
    return "a0: &a0 {k: 1}\n" + "".join(line.format(n, n - 1) for n in range(1, 30))


BAD = {
    "a list bomb": ("yaml", levels("a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n"), "values"),
    "a merge bomb": ("yaml", levels("a{0}: &a{0} {{<<: [*a{1}, *a{1}, *a{1}]}}\n"), "values"),
    "a cycle": ("yaml", "a: &a [*a]", "levels"),
    "deep YAML": ("yaml", "a:\n " + "- " * 20_000, "nested too deeply"),
    "deep JSON": ("json", "[" * 50_000, "nested too deeply"),
    "deep TOML": ("toml", "a = " + "[" * 50_000, "nested too deeply"),
    "too long": ("yaml", "a: 1\n" * 50_000, "characters"),
    "too large": ("json", " " * 3_000_000, "too large"),
    "not UTF-8": ("yaml", b"a: \xff", "UTF-8"),
    "bad YAML": ("yaml", "a: [", "not valid YAML"),
    "a tag that lies": ("yaml", "a: !!bool 7", "not valid YAML"),
    "bad JSON": ("json", "{", "not valid JSON"),
    "a huge number": ("json", "1" * 50_000, "not valid JSON"),
    "bad TOML": ("toml", "a ==", "not valid TOML"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_unknown_and_said_to_be(name, tmp_path):
    suffix, text, reason = BAD[name]
    load = {"yaml": "yaml.safe_load", "json": "json.load", "toml": "tomllib.load"}[suffix]
    report = checked(tmp_path, {"main.py": READS.format(f"{load}(open('c.{suffix}'))"), f"c.{suffix}": text})
    assert report.findings == [] and [reason in notice.message for notice in report.limits] == [True]


def test_nothing_in_a_file_is_run(tmp_path):
    mark = tmp_path / "ran"
    files = {
        "main.py": READS.format("yaml.unsafe_load(open('c.yaml'))")
        + "from omegaconf import OmegaConf\nOmegaConf.register_new_resolver('eval', eval)\n"
        + "eval(OmegaConf.load('c.yaml').c)\nOmegaConf.load('c.yaml').b",
        "c.yaml": f"width: 5\na: !!python/object/apply:os.mkdir ['{mark}']\n"
        f"b: ${{eval:open('{mark}', 'w')}}\nc: open('{mark}', 'w')",
    }
    assert len(checked(tmp_path, files).findings) == 1 and not mark.exists()


@pytest.mark.parametrize(
    "text",
    [
        "width: ${a}\na: ${width}",
        "width: ${a40}\na0: x\n" + "".join(f"a{n + 1}: ${{a{n}}}${{a{n}}}\n" for n in range(40)),
        "width: '${a'\na0: [1]\n" + "".join(f"a{n + 1}: ['${{a{n}}}', '${{a{n}}}']\n" for n in range(40)),
        "width: 5\ndefaults: [conf, conf]",
        "width: 5\ndefaults: 3",
    ],
    ids=["a cycle", "a text bomb", "a node bomb", "defaults in a cycle", "no list"],
)
def test_a_configuration_without_end_is_unknown(text, tmp_path):
    script = (
        "import hydra, omegaconf, torch\n@hydra.main('.', 'conf')\ndef main(cfg):\n"
        "    omegaconf.OmegaConf.to_container(cfg, resolve=True)\n"
        "    torch.nn.Linear(cfg.width, 2)(torch.ones(6))\nmain()"
    )
    assert checked(tmp_path, {"main.py": script, "conf.yaml": text}).findings == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", "epochs: 10  # 10\nheads: 2\nwidth: 5\nrows: 3"),
        ("c.json", '{"epochs": 10,\n"heads": 2,\n"width": 5,\n"rows": 3}'),
        ("c.toml", "epochs = 10\nheads = 2\nwidth = 5\nrows = 3"),
    ],
)
def test_a_wrong_number_has_a_note_at_its_line(name, text, tmp_path):
    load = {"c.yaml": "yaml.safe_load", "c.json": "json.load", "c.toml": "tomllib.load"}[name]
    script = (
        f"import json, tomllib, torch, yaml\nc = {load}(open('{name}'))\n"
        "torch.nn.Linear(c['heads'] * c['width'], 2)(torch.ones(c['rows'], 7))"
    )
    (finding,) = checked(tmp_path, {"main.py": script, name: text}).findings
    notes = {(note.span.path.name, note.span.line): note.text for note in finding.notes if note.span.path.name == name}
    assert notes == {(name, 2): 'this depends on the 2 in "heads"', (name, 3): 'this depends on the 5 in "width"'}


@pytest.mark.parametrize(
    ("option", "use"),
    [
        ("'--config', required=True", "c = yaml.safe_load(open(path))\nwidth, rows = c['width'], c['rows']"),
        ("'config', type=pathlib.Path", "c = yaml.safe_load(path.read_text())\nwidth, rows = c['width'], c['rows']"),
        ("'--config', required=True", "c = omegaconf.OmegaConf.load(path)\nwidth, rows = c.width, c.rows"),
    ],
)
def test_a_script_that_needs_a_config_is_tried_with_one_that_fits(option, use, tmp_path):
    script = (
        f"import argparse, omegaconf, pathlib, torch, yaml\np = argparse.ArgumentParser()\np.add_argument({option})\n"
        f"path = p.parse_args().config\n{use}\ntorch.nn.Linear(width, 2)(torch.ones(rows, 6))"
    )
    others = {"main.py": script, "a.yaml": "name: a\nwidth: 4\nchannels: [b]"}
    assert checked(tmp_path, others).findings == []
    (finding,) = checked(tmp_path, {"configs/small.yaml": "width: 5\nrows: 3"}).findings
    assert "config configs/small.yaml" in finding.notes[-2].text and finding.notes[-1].span.path.name == "small.yaml"
    assert checked(tmp_path, {"configs/small.yaml": "width: 6\nrows: 3"}).findings == []


def generated(seed):
    """A folder of Hydra's configs, and overrides."""
    rng = random.Random(seed)

    def config(name, groups, is_last=False):
        values = {rng.choice("uvw"): rng.choice([1, 2, {"x": 3}, {"y": name}, None, "???"]) for _ in range(3)}
        defaults = ["_self_"] * (rng.random() < 0.5)
        for group in rng.sample(groups, rng.randint(0, len(groups))):
            package = rng.choice(["", "", "", "@p", "@_global_", "@_here_", "@_global_.q"])
            option = rng.choice(["one", "two", "one", "two", None, ["one", "two"]])
            entries = [{group + package: option}] * 3 + [f"{group}/two{package}", {f"optional {group}": "three"}]
            defaults.insert(rng.randint(0, len(defaults)), rng.choice(entries))
        if is_last and rng.random() < 0.5:
            defaults.append({f"override /{rng.choice(['a', 'b', 'a/c'])}": "two"})
        header = rng.choice(["", "", "", "# @package _global_\n", "\n#@package h.i\n", "# note\n# @package j\n"]) * (
            name != "main"
        )
        return header + json.dumps({"defaults": defaults, "from": name, **values} if defaults else values)

    inner = {"a": ["c", "/b"], "a/c": [], "b": [], "last": ["/a/c"]}
    files = {
        f"{group}/{option}.yaml": config(group + option, inner[group], group == "last")
        for group in inner
        for option in ("one", "two")
    }
    words = ["a=two", "b=one", "a/c=two", "+last=one", "+last=two", "~b", "+b@r=one", "a@p=two", "b=[two,one]", "~u"]
    values = ["1_0", "-2.5e1", "010", "TRUE", "Null", "a b", "'3'", "[1, [x,2]]", "{x:1, z: [2]}", "", "/a/b.c", "1."]
    words += [f"++{key}={rng.choice(values)}" for key in ("u", "a.v", "new.key", "w.x")]
    files["named/two_two.yaml"] = "u: named"
    main = json.loads(config("main", ["a", "b"]))
    main.setdefault("defaults", []).insert(
        0, {"optional named": "${a}_two"} if {"a": "two"} in main.get("defaults", []) else "b/one@s"
    )
    return {**files, "main.yaml": json.dumps(main)}, rng.sample(words, rng.randint(0, 3))


def composed(folder, words):
    project = Project()
    m = Interpreter(project, ())
    m.script = source = project.load(folder / "main.py")
    with m.running(Run(), Frame(Scope({}, None, source), source.tree.body[0], True)):
        tree = trees.tree_of(m, composing.composed(m, folder, "main", words, Map()))
    return {key: plain(value, depth=-8) for key, value in tree.items()}


@pytest.mark.filterwarnings("ignore")
def test_composition_is_hydras(tmp_path, seeds=range(40)):
    hydra = pytest.importorskip("hydra")
    from omegaconf import OmegaConf

    compared = 0
    for seed in seeds:
        files, words = generated(seed)
        write(folder := tmp_path / str(seed), {**files, "main.py": "pass"})
        with hydra.initialize_config_dir(str(folder), version_base=None):
            try:
                real = OmegaConf.to_container(hydra.compose("main", words))
            except hydra.errors.HydraException:
                continue
        assert composed(folder, words) == real, (seed, words)
        compared += 1
    assert compared >= len(seeds) // 4
