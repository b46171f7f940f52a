import os
import signal

import pytest
import safetensors.torch
import torch
from torch import nn

from tests.weights.weights_models import Net, Stateful, assert_same, holding
from typednn import WeightsError, load, save
from typednn._weights.replacing import replacing
from typednn._weights.writing import save_with_notes


def test_save_keeps_links_and_permissions(tmp_path, path):
    (tmp_path / "plain").touch()
    save(Net(), path)
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o640)
    (link := tmp_path / "latest").symlink_to(path)
    save(source := Net(), link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert_same(source, safetensors.torch.load_file(path))
    with pytest.raises(WeightsError, match="a folder"):
        save(source, tmp_path)
    with pytest.raises(FileNotFoundError, match="absent/net"):
        save(source, tmp_path / "absent" / "net")


def test_save_syncs_the_file_before_it_replaces_and_the_folder_after(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.exists())))
    save(Net(), path)
    assert synced == [(path.stat().st_ino, False), (path.parent.stat().st_ino, True)]


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_failed_save_leaves_the_old_file(tmp_path, path, killed):
    resource = pytest.importorskip("resource")
    save(old := Net(), path)
    large = nn.Linear(64, 64)
    if (child := os.fork()) == 0:
        try:
            # Writing past the limit kills the process, or else fails as on a full disk.
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
            save(large, path)
        except OSError as error:
            os._exit(7 if error.filename == str(path) else 1)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (-signal.SIGXFSZ if killed else 7)
    load(model := Net(), tmp_path)
    assert_same(model, old)
    assert (os.listdir(tmp_path) == [path.name]) != killed
    save(old, tmp_path / "next")
    assert sorted(os.listdir(tmp_path)) == ["next", path.name]


def test_a_save_clears_only_what_dead_saves_left(tmp_path, path):
    (tmp_path / ".weights.0123456789ab.tmp").touch()
    (other := tmp_path / ".notes.0123456789ab.tmp").touch()
    with replacing(path) as unfinished:
        unfinished.write_text("slow")
        save(Net(), path)
    assert path.read_text() == "slow"
    assert sorted(tmp_path.iterdir()) == [other, path]


def test_whatever_is_saved_loads(path):
    saved = 0
    for dtype in {value for value in vars(torch).values() if isinstance(value, torch.dtype)}:
        source, target = (torch.full((2, 16), byte, dtype=torch.uint8).view(dtype) for byte in (1, 0))
        try:
            save(holding(a=source), path)
        except WeightsError as error:
            assert f"{dtype}, which safetensors cannot hold" in str(error)
            continue
        load(holding(a=target), path)
        save(Stateful(source), path)
        load(model := Stateful(None), path)
        assert (target.view(torch.uint8) == 1).all() and (model.state.view(torch.uint8) == 1).all()
        saved += 1
    assert saved == 20
    with pytest.raises(WeightsError, match="__metadata__"):
        save(holding(__metadata__=torch.ones(1)), path)


def test_notes_go_into_the_metadata(path):
    save_with_notes(source := Net(), path, {"typednn.split": "a note"})
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata()["typednn.split"] == "a note"
    load(model := Net(), path)
    assert_same(model, source)
