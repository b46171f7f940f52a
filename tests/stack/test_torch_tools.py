"""Each of torch's tools gives the eager results on a model with convolutions, combinators and attention."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.func import functional_call, grad, stack_module_state, vmap
from torch.nn.modules import module as global_hooks
from torch.nn.utils import parametrizations, parametrize, prune
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

from tests.stack.tool_model import Net, make_batch, make_model
from typednn import GRU, LSTM, Cpu, Dropout, Linear, Meta, ReLU, Sequential, TransformerEncoderBlock


@pytest.fixture
def model():
    return make_model()


@pytest.fixture
def x():
    return make_batch()


def step(model, x, run=None):
    """The output, gradients and state after one forward and backward pass."""
    output = (model if run is None else run)(x)
    output.square().sum().backward()
    return output, {name: weight.grad for name, weight in model.named_parameters()}, model.state_dict()


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compile_as_one_graph(model, x, backend):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    assert_close(step(model, x, compiled), step(make_model(), x))


def test_compile_in_place_with_any_batch_size(model):
    torch.compiler.reset()
    graphs, eager = [], make_model().eval()
    model.eval().compile(fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph)
    for size in (5, 6, 7):
        assert_close(model(make_batch(size)), eager(make_batch(size)))
    assert len(graphs) == 1


@pytest.mark.parametrize("strict", [False, True])
def test_export(model, x, strict):
    program = torch.export.export(model.eval(), (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=strict)
    assert program.state_dict.keys() == model.state_dict().keys()
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    assert_close(torch.export.load(file).module()(make_batch(7)), model(make_batch(7)))


def test_symbolic_trace(model, x):
    traced = torch.fx.symbolic_trace(model)
    eager = make_model()
    assert_close(step(model, x, traced), step(eager, x))
    assert_close(traced.eval()(make_batch(7)), eager.eval()(make_batch(7)))


def test_a_traced_model_still_follows_its_mode():
    model, x = Sequential(Dropout(), TransformerEncoderBlock(8, 2, 16, dropout=0.5)), torch.randn(2, 3, 8)
    traced = torch.fx.symbolic_trace(model)
    assert not torch.equal(traced(x), traced(x))
    assert_close(traced.eval()(x), model.eval()(x))


@pytest.mark.parametrize("base", [LSTM, GRU])
def test_a_recurrent_subclass_is_not_traced_into_another_function(base):
    class Doubling(base):
        def forward(self, input, hx=None):
            return super().forward(2 * input, hx)

    # As for the twin. Recording the inner call as one of the layer would double the input twice.
    with pytest.raises(torch.fx.proxy.TraceError):
        torch.fx.symbolic_trace(Sequential(Doubling(3, 3)))


def test_functional_call_uses_the_given_tensors(model, x):
    other = Net(Cpu())
    assert_close(functional_call(model.to_device(Meta()), other.state_dict(), (x,)), other(x))


def test_grad(model, x):
    def loss(weights, buffers):
        return functional_call(model, (weights, buffers), (x,)).square().sum()

    found = grad(loss)(dict(model.named_parameters()), dict(model.named_buffers()))
    assert_close(found, step(make_model(), x)[1])


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_gives_per_sample_gradients(model, x):
    def loss(weights, sample):
        return functional_call(model, weights, (sample[None],)).square().sum()

    found = vmap(grad(loss), (None, 0))(dict(model.eval().named_parameters()), x)
    for index, sample in enumerate(x):
        assert_close({name: g[index] for name, g in found.items()}, step(make_model().eval(), sample[None])[1])


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_over_an_ensemble(model, x):
    members, skeleton = [model, Net(Cpu())], model.to_device(Meta())
    found = vmap(lambda state: functional_call(skeleton, state, (x,)))(stack_module_state(members))
    assert_close(found, torch.stack([member(x) for member in members]))


def test_autocast(model, x, device):
    model, x = model.to_device(device), x.to(device)
    with torch.autocast(device.type, torch.bfloat16):
        output = model(x)
    output.sum().backward()
    assert output.dtype == torch.bfloat16
    assert {weight.grad.dtype for weight in model.parameters()} == {torch.float32}
    assert_close(output.float().cpu(), model(x).cpu(), atol=0.03, rtol=0.03)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(model, x, reentrant):
    found = step(model, x.requires_grad_(), lambda x: checkpoint(model, x, use_reentrant=reentrant))
    assert_close(found[:2], step(make_model(), x)[:2])


def test_checkpoint_sequential(model, x):
    layers, eager = model.stem + model.tower, make_model()
    found = step(layers, x, lambda x: checkpoint_sequential(layers, 3, x, use_reentrant=False))
    assert_close(found[:2], step(eager.stem + eager.tower, x)[:2])


def test_module_hooks(model, x):
    gradients = []
    model.register_forward_pre_hook(lambda _, args, kwargs: ((), {"x": kwargs["x"] * 2}), with_kwargs=True)
    model.head.register_forward_hook(lambda _, args, output: output + 1)
    model.head[1][0].register_full_backward_hook(lambda _, of_input, of_output: gradients.append(of_output[0]))
    output = model(x=x)
    output.sum().backward()
    assert_close(output, make_model()(x * 2) + 1)
    assert_close(gradients, [torch.ones(4, 5)])


def test_global_hooks_see_every_layer(model, x):
    before, after = [], []
    with (
        global_hooks.register_module_forward_pre_hook(lambda module, args: before.append(module)),
        global_hooks.register_module_forward_hook(lambda module, args, output: after.append(module)),
    ):
        output = model(x)
    assert set(before) == set(after) == set(model.modules())
    assert_close(output, make_model()(x))


class Doubled(nn.Module):
    def forward(self, weight):
        return weight * 2


def test_parametrizations(model, x, device):
    expected = make_model()
    expected.block.self_attn.in_proj_weight.data *= 2
    parametrizations.weight_norm(model.stem[0])
    parametrize.register_parametrization(model.block.self_attn, "in_proj_weight", Doubled())
    moved = model.to_device(device)
    assert moved.stem[0].device == device
    assert_close(moved(x.to(device)).cpu(), expected(x))
    parametrize.remove_parametrizations(model.stem[0], "weight")
    parametrize.remove_parametrizations(model.block.self_attn, "in_proj_weight")
    assert_close(step(model, x)[:2], step(expected, x)[:2])


@pytest.mark.parametrize("move", ["to_device", "to"])
def test_pruning(model, x, device, move):
    def targets(net):
        return [(net.stem[0], "weight"), (net.block.self_attn, "in_proj_weight"), (net.block.linear1, "weight")]

    expected = make_model()
    prune.global_unstructured(targets(model), prune.L1Unstructured, amount=0.5)
    for (pruned, name), (dense, _) in zip(targets(model), targets(expected), strict=True):
        getattr(dense, name).data *= getattr(pruned, f"{name}_mask")
    model = getattr(model, move)(device)
    output, gradients, state = step(model, x.to(device))
    assert_close(output.cpu(), expected(x))
    assert not gradients["stem.0.weight_orig"][state["stem.0.weight_mask"] == 0].any()
    for layer, name in targets(model):
        prune.remove(layer, name)
    assert_close(model.state_dict(), expected.state_dict(), check_device=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_deepcopy_and_pickle(model, x, device, duplicate):
    model, x = model.to_device(device), x.to(device)
    twin = duplicate(model)
    assert (type(twin), twin.device) == (Net, device)
    found = step(twin, x)
    assert all(weight.grad is None for weight in model.parameters())
    assert_close(found, step(model, x))


def test_typed_layers_inside_stock_ones(model, x, second_device):
    weightless = Sequential(ReLU())
    parent = nn.Sequential(model, nn.Sequential(Linear(5, 2), weightless))
    expected = parent(x)
    assert parent.to(second_device) is parent
    assert model.device == model.block.self_attn.device == weightless.device == second_device
    assert_close(parent(x.to(second_device)).cpu(), expected)
    parent.cpu()
    assert model.device == weightless.device == Cpu()
