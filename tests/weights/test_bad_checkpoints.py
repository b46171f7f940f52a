import io
import json
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
import torch

from tests.weights.weights_models import holding, refused
from typednn import load
from typednn._weights import checkpoints


def safetensors_bytes(size=8, metadata=None):
    header = {"__metadata__": metadata or {}, "a": {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(8)


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


HUGE_NPY = {"descr": "<f4", "fortran_order": False, "shape": (2**40,)}
FILES = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "web page": b"<!DOCTYPE html><html></html>",
    "not a safetensors, torch or .npz file": b"name,weight\na,1\n",
    "weight_map": b'{"meta":{"hidden": 3}}',
    "damaged JSON": b'{"weight_map": {',
    "claims 18,446,744,073,709,551,623 bytes": b"\xff" * 8 + b"{}",
    "claims 1,099,511,627,": safetensors_bytes(size=2**40),
    "header is damaged": struct.pack("<Q", 4) + b"{abc",
    "format version 2 but this release reads up to 1": safetensors_bytes(metadata={"typednn.format_version": "2"}),
    "metadata is damaged": safetensors_bytes(metadata={"typednn.tied": "[1]"}),
    "single .npy": written(lambda file: np.save(file, np.zeros(2))),
    "pickled objects": written(lambda file: np.savez(file, a=np.array([1, None]))),
    "must hold numbers": written(lambda file: np.savez(file, a=np.array(["1", "2"]))),
    "claims 4,398,046,511,104": zipped({"a.npy": written(lambda f: np.lib.format.write_array_header_1_0(f, HUGE_NPY))}),
    "neither a torch checkpoint nor an .npz": zipped({"notes.txt": b""}),
    "TorchScript": zipped({"net/data.pkl": b"", "net/constants.pkl": b""}),
    "holds a Tensor": written(lambda file: torch.save(torch.zeros(2), file)),
    "pickled torch.nn.modules.linear.Linear": written(lambda file: torch.save(torch.nn.Linear(1, 1), file)),
    "pickles are never run": pickle.dumps({"a": [1, 2]}),
}


@pytest.mark.parametrize("cause", FILES)
def test_the_error_names_the_file_and_the_cause(tmp_path, cause):
    (path := tmp_path / "model.safetensors").write_bytes(FILES[cause])
    with refused(model := holding(a=torch.ones(2)), path, cause):
        load(model, path)


def test_pickled_code_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"a": MakesAFolder()}, path := tmp_path / "model.pt")
    with refused(model := holding(a=torch.ones(2)), path, "could run code"):
        load(model, path)
    assert not (tmp_path / "ran").exists()


def test_a_file_that_unpacks_to_far_more_than_the_model_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_SPARE_BYTES", 1000)
    monkeypatch.setattr(np.lib.format, "read_array", lambda *args, **options: pytest.fail("unpacked"))
    model, path = holding(a=torch.ones(2)), tmp_path / "model.npz"
    np.savez_compressed(path, a=np.zeros(10**5))
    with refused(model, "has shape (100000,)"):
        load(model, path)
    with refused(model, "far more than the model could use"):
        load(model, path, convert=lambda name, tensor: tensor)
    path.write_bytes(zipped({"net/data.pkl": bytes(10**6)}))
    with refused(model, "far more than the model could use"):
        load(model, path)


def test_an_absent_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load(holding(), tmp_path / "absent")
