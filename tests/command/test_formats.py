import json
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest

from tests.command.programs import MODEL, SCRIPT, WRONG, notebook
from typednn._cli.ci_formats import line_hash

SARIF_SCHEMA = Path(__file__).resolve().parents[3] / "shared" / "data" / "sarif-schema-2.1.0.json"
ODD_NAME = "a,b:%0A \x1b[2J\n::warning::é#.py"


@pytest.fixture
def output(project, typednn):
    project({"model.py": MODEL, "train.py": SCRIPT})
    return lambda format, *paths: typednn("check", "--format", format, *(paths or ["train.py"])).out


def test_text(output):
    error, *notes, summary = output("text").splitlines()
    assert error.startswith("model.py:13:16: error: ") and error.endswith("  [device-mismatch]")
    assert notes == [
        "model.py:11:18: note: the value was made here",
        'train.py:5:7: note: "Net.forward" was called here',
    ]
    assert summary.startswith("1 finding in 1 file. Checked ")


def test_json(output):
    result = json.loads(output("json"))
    [finding] = result["findings"]
    assert "device=x.device" in finding.pop("message")
    assert finding == {
        **{"path": "model.py", "line": 13, "column": 16, "code": "device-mismatch"},
        "origin": {"path": "model.py", "line": 11},
        "trace": [{"path": "train.py", "line": 5, "function": "Net.forward"}],
    }
    assert result["summary"]["files"] == 1 and result["summary"]["ops_checked"] > 0


def test_github(output):
    annotation, _ = output("github").splitlines()
    assert annotation.startswith("::error file=model.py,line=13,col=16,endLine=13,title=device-mismatch::")
    assert "%0Amodel.py:11:18: note: the value was made here" in annotation


def test_sarif(output):
    [result] = json.loads(output("sarif"))["runs"][0]["results"]
    region = {"startLine": 13, "startColumn": 16, "endLine": 13, "endColumn": 26}
    file = {"uri": "model.py", "uriBaseId": "%SRCROOT%"}
    assert result["locations"] == [{"physicalLocation": {"artifactLocation": file, "region": region}}]
    assert result["ruleId"] == "device-mismatch" and len(result["relatedLocations"]) == 2


@pytest.mark.skipif(not SARIF_SCHEMA.exists(), reason="the schema is kept outside the repository")
def test_sarif_fits_its_schema(project, output):
    project({ODD_NAME: WRONG, "broken.py": "def f(:"})
    jsonschema.validate(json.loads(output("sarif", ".")), json.loads(SARIF_SCHEMA.read_text()))


def test_sarif_has_what_github_asks_for(output):
    run = json.loads(output("sarif"))["runs"][0]
    for rule in run["tool"]["driver"]["rules"]:
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription", "help"))
    [result] = run["results"]
    assert all(f"]({related['id']})" in result["message"]["text"] for related in result["relatedLocations"])
    steps = [step["location"]["physicalLocation"] for step in result["codeFlows"][0]["threadFlows"][0]["locations"]]
    assert [step["artifactLocation"]["uri"] for step in steps] == ["train.py", "model.py"]
    assert result["partialFingerprints"] == {"primaryLocationLineHash": line_hash(Path("model.py").read_text(), 13)}
    assert steps[0]["artifactLocation"]["uriBaseId"] in run["originalUriBaseIds"]


def test_a_fingerprint_is_that_of_githubs_upload_action():
    """The values are those that github/codeql-action expects of itself."""
    assert line_hash("", 1) == "c129715d7a2bc9a3:1"
    assert line_hash(" a\r\nb\r  \t\tc\n d", 2) == "54703d4cd895b18:1"
    assert line_hash("Lorem ipsum dolor sit amet.\n" * 10, 6) == "a7f2ff13bc495cf2:6"


def test_ci_formats_name_the_file_behind_a_link(project, output):
    (project({"real/a.py": WRONG}) / "link.py").symlink_to("real/a.py")
    [location] = json.loads(output("sarif", "link.py"))["runs"][0]["results"][0]["locations"]
    assert location["physicalLocation"]["artifactLocation"]["uri"] == "real/a.py"


def test_ci_formats_name_real_lines_from_the_top_of_the_repository(project, typednn, monkeypatch):
    text = json.dumps(json.loads(notebook("x = 1", WRONG)), indent=1)
    monkeypatch.chdir(project({"sub/a.ipynb": text}) / "sub")
    [result] = json.loads(typednn("check", "--format=sarif").out)["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    line = place["region"]["startLine"]
    assert place["artifactLocation"]["uri"] == "sub/a.ipynb" and "ones(3)" in text.splitlines()[line - 1]
    assert typednn("check", "--format=github").out.startswith(f"::error file=sub/a.ipynb,line={line},")


def test_columns_count_characters(project, output):
    project({"a.py": "import torch\n'é😀'; torch.ones(2) + torch.ones(3)\n"})
    assert output("text", "a.py").startswith("a.py:2:7: ")


def test_file_names_and_source_stay_text(project, output, typednn):
    project({ODD_NAME: WRONG + "# \x1b[2J\n"})
    for text in (output("text", ODD_NAME), output("github", ODD_NAME), typednn("check", "--show", ODD_NAME).out):
        assert "\x1b" not in text and "\n::warning" not in text
    assert "file=a%2Cb%3A%250A \\x1b[2J%0A%3A%3Awarning%3A%3Aé#.py,line=2" in output("github", ODD_NAME)
    assert json.loads(output("json", ODD_NAME))["findings"][0]["path"] == ODD_NAME
    [location] = json.loads(output("sarif", ODD_NAME))["runs"][0]["results"][0]["locations"]
    uri = location["physicalLocation"]["artifactLocation"]["uri"]
    assert unquote(uri) == ODD_NAME and not set(uri) & set(" :#\n")
