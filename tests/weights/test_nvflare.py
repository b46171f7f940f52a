"""Our HEPTModelReaderWriter beside NVFlare's own."""

import copy
import inspect
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

pytest.importorskip("nvflare")

from nvflare.apis.fl_context import FLContext
from nvflare.app_opt.pt.he_model_reader_writer import HEPTModelReaderWriter as Original
from nvflare.fuel.utils.class_utils import instantiate_class

from typednn import extract_weights
from typednn.nvflare import HEPTModelReaderWriter as Ours

COUNTER = "1.num_batches_tracked"
# NVFlare passes tensors to np.reshape.
pytestmark = pytest.mark.filterwarnings("ignore:__array_wrap__:DeprecationWarning")
both = pytest.mark.parametrize("writer", [Original, Ours], ids=["original", "ours"])


def make_model(seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Linear(2, 4))
    for _ in range(seed):
        model(torch.randn(8, 3))
    return model


def update(**changes):
    return {name: tensor.flatten().tolist() for name, tensor in make_model(5).state_dict().items()} | changes


def apply(writer, model, params, multi_processes=False):
    return writer().apply_model(model, multi_processes, params, FLContext())


def same(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a.cpu(), b.cpu()) for a, b in pairs)


@pytest.mark.parametrize("method", ["__init__", "apply_model", "extract_model"])
def test_the_signature_is_the_originals(method):
    def parameters(writer):
        return [(p.name, p.kind, p.default) for p in inspect.signature(getattr(writer, method)).parameters.values()]

    assert parameters(Ours) == parameters(Original)


def test_a_job_config_can_name_it():
    component = instantiate_class("typednn.nvflare.HEPTModelReaderWriter", {})
    assert type(component) is Ours
    assert isinstance(component, Original)


def test_nvflare_is_imported_only_on_request():
    code = (
        "import sys; sys.modules['nvflare'] = None\n"
        "import typednn; print('imported', flush=True)\n"
        "import typednn.nvflare"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert "pip install nvflare" in result.stderr.splitlines()[-1]


PAYLOADS = {
    "flat lists": update,
    "flat arrays": lambda: extract_weights(make_model(5), flat=True),
    "shaped arrays": lambda: extract_weights(make_model(5)),
    "tensors": lambda: dict(make_model(5).state_dict()),
    "reversed": lambda: dict(reversed(update().items())),
    "partial": lambda: {"2.weight": update()["2.weight"]},
    "unknown name": lambda: update(extra=[1.0]),
    "empty": dict,
}


@pytest.mark.parametrize("multi_processes", [False, True])
@pytest.mark.parametrize("payload", PAYLOADS)
def test_the_model_and_the_result_are_the_originals(payload, multi_processes):
    def run(writer):
        model = make_model()
        network = nn.ModuleDict({"module": model}) if multi_processes else model
        return model, apply(writer, network, PAYLOADS[payload](), multi_processes)

    (model, result), (expected_model, expected) = run(Ours), run(Original)
    assert same(model, expected_model)
    assert same(model, make_model()) == (payload == "empty")
    assert type(result) is list
    for value, expected_value in zip(result, expected, strict=True):
        assert type(value) is type(expected_value)
        np.testing.assert_array_equal(value, expected_value, strict=True)


@both
@pytest.mark.parametrize(
    ("params", "multi_processes"),
    [(update(**{"0.bias": [1.0]}), False), ({"other": [1.0]}, False), (None, False), (update(), True)],
    ids=["wrong count", "no match", "no mapping", "no wrapper"],
)
def test_a_failure_is_a_runtime_error(writer, params, multi_processes):
    with pytest.raises(RuntimeError, match=r"^HEPTModelReaderWriter apply_model Exception: "):
        apply(writer, make_model(), copy.deepcopy(params), multi_processes)


@both
def test_secure_logging_hides_the_details(writer, monkeypatch):
    monkeypatch.setenv("NVFLARE_SECURE_LOGGING", "true")
    with pytest.raises(RuntimeError, match=r"apply_model Exception: <class '[\w.]+'>$"):
        apply(writer, make_model(), {"other": [1.0]})


@both
def test_an_unknown_name_is_logged(writer, caplog):
    apply(writer, make_model(), update(stray=[1.0]))
    assert ["stray" in record.getMessage() for record in caplog.records if record.levelname == "WARNING"] == [True]


@pytest.mark.parametrize("multi_processes", [False, True])
def test_extracted_weights_are_the_originals(multi_processes):
    network = nn.ModuleDict({"module": make_model(5)}) if multi_processes else make_model(5)
    ours, expected = (writer().extract_model(network, multi_processes, {}, FLContext()) for writer in (Ours, Original))
    assert list(ours) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(ours[name], expected[name], strict=True)


@both
def test_a_model_without_values_is_a_value_error(writer):
    with pytest.raises(ValueError, match="meta"):
        writer().extract_model(make_model().to("meta"), False, {}, FLContext())


def test_decrypted_vectors_land_on_the_models_device(device):
    tenseal = pytest.importorskip("tenseal")
    context = tenseal.context(tenseal.SCHEME_TYPE.CKKS, 8192, coeff_mod_bit_sizes=[60, 40, 60])
    params = {name: tenseal.ckks_vector(context, values, 2**40).decrypt() for name, values in update().items()}
    model = make_model().to(device)
    assert len(apply(Ours, model, params)) == len(params)
    for name, tensor in model.state_dict().items():
        assert tensor.device == device
        torch.testing.assert_close(tensor.cpu(), make_model(5).state_dict()[name])


# Where ours differs on purpose.


@pytest.mark.parametrize(("writer", "count"), [(Original, 4), (Ours, 5)])
def test_ours_rounds_counters(writer, count):
    model = make_model()
    apply(writer, model, update(**{COUNTER: [4.9999999]}))
    assert model.state_dict()[COUNTER] == count


class Versioned(nn.Module):
    def get_extra_state(self):
        return torch.tensor([1])

    def set_extra_state(self, state):
        if state.item() != 1:
            raise ValueError("unknown version")


@both
def test_ours_writes_nothing_when_the_model_refuses_one_entry(writer):
    model = make_model().append(Versioned())
    with pytest.raises(RuntimeError, match="unknown version"):
        apply(writer, model, update(**{"3._extra_state": [2]}))
    assert same(model[:3], make_model()) == (writer is Ours)


@pytest.mark.parametrize("bad", [np.ones((3, 2)), [np.nan] * 6, [1e300] * 6], ids=["transposed", "nan", "overflow"])
def test_ours_refuses_what_would_ruin_the_model(bad):
    theirs, ours = make_model(), make_model()
    apply(Original, theirs, {"0.weight": bad})
    assert not same(theirs, make_model())
    with pytest.raises(RuntimeError, match=r"0\.weight"):
        apply(Ours, ours, update(**{"0.weight": bad}))
    assert same(ours, make_model())


@both
def test_ours_leaves_the_payload_alone(writer):
    params = update()
    apply(writer, make_model(), params)
    assert isinstance(params["0.weight"], list) == (writer is Ours)


@both
def test_ours_extracts_a_copy(writer):
    model = make_model()
    extracted = writer().extract_model(model, False, {}, FLContext())
    assert np.shares_memory(extracted["0.weight"], model[0].weight.detach().numpy()) == (writer is Original)


def test_ours_round_trips_bfloat16():
    source, target = make_model(5).bfloat16(), make_model().bfloat16()
    with pytest.raises(ValueError, match="BFloat16"):
        Original().extract_model(source, False, {}, FLContext())
    apply(Ours, target, Ours().extract_model(source, False, {}, FLContext()))
    assert same(source, target)


@pytest.mark.parametrize("wrapped", ["model", "names"])
def test_ours_sees_through_wrappers(wrapped):
    model = make_model()
    network = nn.DataParallel(model) if wrapped == "model" else model
    params = {("module." if wrapped == "names" else "") + name: values for name, values in update().items()}
    with pytest.raises(RuntimeError, match="None of the"):
        apply(Original, network, dict(params))
    result = apply(Ours, network, params)
    assert same(model, make_model(5))
    assert [value.shape for value in result] == [tensor.shape for tensor in model.state_dict().values()]
