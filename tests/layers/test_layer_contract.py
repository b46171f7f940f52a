"""What every layer promises, checked for each row of `layer_cases.CASES`."""

import copy
import doctest
import inspect
import pickle
import re

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import typednn
from tests.layers.cases import CASES
from typednn import Cpu, Cuda, Device, DeviceError, Meta, Module
from typednn._rules.layers import TYPED
from typednn._rules.op import parse_signature

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor", "ignore:LSTM with projections")

LAYERS = [
    value
    for value in (getattr(typednn, name) for name in typednn.__all__)
    if isinstance(value, type) and value.__module__.startswith("typednn._layers.")
]

ARGUMENTS_BEHIND = {
    "D": {"device"},
    "E": {"dtype"},
    "In": {"in_features", "in_channels", "input_size"},
    "Out": {"out_features", "out_channels"},
    "W": {"normalized_shape", "num_features"},
    "C": {"num_features", "num_channels", "num_parameters"},
    "Vocab": {"num_embeddings"},
    "Width": {"embedding_dim"},
    "Hidden": {"hidden_size"},
    "Layers": {"num_layers"},
    "Groups": {"num_groups"},
    "Kernel": {"kernel_size"},
    "Axis": {"dim"},
    "Shape": {"unflattened_size"},
    "ScaleFactor": {"upscale_factor", "downscale_factor"},
    "Start": {"start_dim"},
    "End": {"end_dim"},
}


def cases(wanted=lambda case: True):
    return pytest.mark.parametrize("case", [case for case in CASES if wanted(case)], ids=lambda case: case.name)


def scrambled(layer):
    """Gives every weight a value of its own: fresh norms and zero biases would hide a mix-up."""
    generator = torch.Generator().manual_seed(2)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(0.2 * torch.randn(parameter.shape, generator=generator).to(parameter))
    return layer


def observe(case, layer, device):
    """The outputs, the gradients and the state after one step."""
    inputs = [tensor.requires_grad_(tensor.is_floating_point()) for tensor in case.inputs(device)]
    torch.manual_seed(3)
    outputs = tree_leaves(case.run(layer, inputs))
    sum(output.sin().sum() for output in outputs).backward()
    return {
        "outputs": outputs,
        "input gradients": [tensor.grad for tensor in inputs if tensor.requires_grad],
        "gradients": {name: parameter.grad for name, parameter in layer.named_parameters()},
        "state": dict(layer.state_dict()),
    }


def on_cpu(value):
    return [leaf.detach().cpu() for leaf in tree_leaves(value)]


def test_every_layer_has_a_case():
    # The collections cannot be called; test_layer_collections.py covers them.
    assert {type(case.make()) for case in CASES} == set(LAYERS) - {typednn.ModuleList, typednn.ModuleDict}


@cases()
@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
def test_outputs_and_gradients_match_the_twin(case, device, training):
    twin = scrambled(case.make_twin(device=device)).train(training)
    layer = case.make(device=device).train(training)
    layer.load_state_dict(twin.state_dict())
    ours, theirs = observe(case, layer, device), observe(case, twin, device)
    assert all(output.device.type == device.type for output in ours["outputs"])
    assert list(ours["state"]) == list(theirs["state"])
    for aspect in ours:
        assert_close(on_cpu(ours[aspect]), on_cpu(theirs[aspect]), atol=1e-4, rtol=1e-4)


@cases(lambda case: case.starts_as_twin)
def test_a_seed_gives_the_weights_of_the_twin(case):
    torch.manual_seed(0)
    layer = case.make()
    torch.manual_seed(0)
    assert_close(layer.state_dict(), case.make_twin().state_dict(), atol=0, rtol=0)


@cases(lambda case: case.subclasses_twin)
def test_is_an_instance_of_the_twin(case):
    layer = case.make()
    assert isinstance(layer, type(case.make_twin()))
    assert isinstance(layer, Module)


@cases()
def test_to_device_gives_a_copy_that_computes_the_same(case, device):
    source = scrambled(case.make()).eval()
    moved = source.to_device(device)
    assert type(moved) is type(source)
    assert (source.device, moved.device) == (Cpu(), device)
    assert not {id(module) for module in source.modules()} & {id(module) for module in moved.modules()}
    assert all(tensor.device.type == device.type for tensor in moved.state_dict().values())
    expected = case.run(source, case.inputs())
    assert_close(on_cpu(case.run(moved, case.inputs(device))), on_cpu(expected), atol=1e-4, rtol=1e-4)


@cases()
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))], ids=["deepcopy", "pickle"]
)
def test_survives_duplication(case, duplicate):
    layer = scrambled(case.make()).eval()
    restored = duplicate(layer)
    assert repr(restored) == repr(layer)
    assert_close(case.run(restored, case.inputs()), case.run(layer, case.inputs()))


@cases(lambda case: case.takes_device)
def test_is_built_where_it_is_told_and_prints_it(case, second_device):
    for given in (second_device, str(second_device), torch.device(second_device)):
        layer = case.make(device=given, dtype=torch.float64)
        assert layer.device == second_device
        assert f"device={layer.device}" in repr(layer)
        assert all(tensor.device.type == second_device.type for tensor in layer.state_dict().values())
        assert all(parameter.dtype == torch.float64 for parameter in layer.parameters())


@cases(lambda case: case.takes_device)
def test_keeps_a_users_device_class(case):
    class Host(Device):
        def __new__(cls):
            return super().__new__(cls, "cpu")

    # A combinator is given no device, so it is the layers in it that count.
    placed = [
        inner for inner in case.make(device=Host()).modules() if "device" in inspect.signature(type(inner)).parameters
    ]
    assert {type(inner.device) for inner in placed} == {Host}


@cases(lambda case: case.takes_device)
def test_is_built_on_the_default_device_when_not_told(case):
    with torch.device("meta"):
        layer = case.make()
    assert layer.device == Meta()


@cases(lambda case: case.takes_device)
def test_refuses_an_absent_device(case):
    with pytest.raises(DeviceError, match="cuda:99"):
        case.make(device=Cuda(99))


@cases()
def test_can_be_traced(case):
    layer = scrambled(case.make()).eval()
    if isinstance(layer, torch.nn.RNNBase | torch.nn.RNNCellBase) or re.match("ConvTransp|InstanceNorm", case.name):
        # Like their twins, these can be traced only as part of a model.
        layer = typednn.Sequential(layer)
    traced = torch.fx.symbolic_trace(layer)
    assert_close(case.run(traced, case.inputs()), case.run(layer, case.inputs()))


@pytest.mark.parametrize("name", sorted(TYPED.keys() & set(typednn.__all__)))
def test_the_description_agrees_with_the_class(name):
    layer, description = getattr(typednn, name), TYPED[name]
    for variable, argument in zip(layer.__parameters__, description.type_arguments, strict=True):
        assert argument in ARGUMENTS_BEHIND.get(variable.__name__, ()) or (
            argument.replace("_", "") == variable.__name__.lower()
        )
    described = inspect.signature(eval(f"lambda {description.constructor}: 0")).parameters.values()
    real = inspect.signature(layer).parameters.values()
    # A layer that takes nothing may inherit a constructor that only passes its arguments on.
    if description.constructor:
        assert [parameter.replace(annotation=parameter.empty) for parameter in real] == list(described)
    assert parse_signature(description.forward).names == tuple(inspect.signature(layer.forward).parameters)[1:]


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer.__name__)
def test_the_docstring_gives_shapes_and_an_example_that_runs(layer):
    assert "Shapes:" in layer.__doc__
    names = {"torch": torch, layer.__name__: layer}
    example = doctest.DocTestParser().get_doctest(layer.__doc__, names, layer.__name__, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
