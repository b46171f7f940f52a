"""Skipping torch's call wrapper changes nothing that can be observed."""

import warnings
from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn.modules import module as hooks
from torch.nn.utils import parametrize, prune

import typednn as tn
from tests.marks import needs_torchscript

X = torch.ones(2, 3)


@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook", "full_backward_hook", "full_backward_pre_hook"])
@pytest.mark.parametrize("is_global", [False, True])
def test_hooks_added_later_run(kind, is_global, monkeypatch):
    monkeypatch.setattr(hooks, "_global_is_full_backward_hook", None)
    layer, seen = tn.Linear(3, 2), []
    layer(X)
    register = getattr(hooks, f"register_module_{kind}") if is_global else getattr(layer, f"register_{kind}")
    with register(lambda module, *_: seen.append(module)):
        layer(X.clone().requires_grad_()).sum().backward()
    assert seen == [layer]


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: setattr(layer, "weight", nn.Parameter(torch.ones(2, 3))),
        lambda layer: setattr(layer, "bias", None),
        lambda layer: vars(layer).update(weight=torch.ones(2, 3)),
        lambda layer: setattr(layer, "forward", torch.neg),
        lambda layer: parametrize.register_parametrization(layer, "weight", nn.Tanh()),
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    ],
)
def test_changes_to_a_layer_are_seen(change):
    ours, theirs = tn.Linear(3, 2), nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    before = ours(X)
    change(ours)
    change(theirs)
    assert torch.equal(ours(X), theirs(X)) and not torch.equal(ours(X), before)


def test_patched_classes_and_mixins_are_honoured():
    class Doubling(nn.Module):
        def __call__(self, x):
            return 2 * super().__call__(x)

    class Both(tn.ReLU, Doubling):
        pass

    assert torch.equal(Both()(X), 2 * X)
    with mock.patch.object(nn.Linear, "forward", lambda self, input: "patched"):
        assert tn.Linear(3, 2)(X) == "patched"


def test_the_profiler_sees_layers():
    layer = tn.Linear(3, 2)
    with torch.profiler.profile(with_stack=True) as profile:
        layer(X)
    roots = profile.profiler.kineto_results.experimental_event_tree()
    names = []
    while roots:
        names.append(roots[-1].name)
        roots += roots.pop().children
    assert "nn.Module: Linear_0" in names


@needs_torchscript
def test_jit_trace_keeps_scopes_and_is_quiet():
    model = tn.Residual(tn.Linear(3, 3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", torch.jit.TracerWarning)
        traced = torch.jit.trace(model, X)
    assert "f.forward" in traced.code.replace("(f)", "f")


def test_models_do_not_share_a_limit_on_recompiling():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    count = torch._dynamo.config.recompile_limit + 2
    for index in range(count):

        def forward(self, x):
            return self.body(x)

        forward.__code__ = forward.__code__.replace(co_name=f"forward{index}")
        model = type(f"Model{index}", (tn.Module,), {"forward": forward})()
        model.body = tn.Residual(tn.Linear(3, 3))
        if index % 2:
            model.compile(backend=backend, fullgraph=True)
        else:
            model = torch.compile(model, backend=backend, fullgraph=True)
        model(X)
    assert len(graphs) == count


@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook", "full_backward_hook", "full_backward_pre_hook"])
def test_hooks_run_inside_a_sequential(kind):
    model, seen = tn.Sequential(tn.ReLU(), tn.Linear(3, 2)), []
    model(X)
    getattr(model[1], f"register_{kind}")(lambda module, *_: seen.append(module))
    model(X.clone().requires_grad_()).sum().backward()
    assert seen == [model[1]]


def test_a_global_hook_added_part_way_through_a_sequential_runs():
    seen, handles = [], []

    class Spy(tn.Module):
        def forward(self, x):
            handles.append(hooks.register_module_forward_pre_hook(lambda module, _: seen.append(module)))
            return x

    model = tn.Sequential(tn.ReLU(), Spy(), tn.Linear(3, 2))
    try:
        model(X)
    finally:
        handles[0].remove()
    assert seen == [model[2]]


def test_changed_calls_are_honoured_inside_a_sequential():
    class Doubling(tn.ReLU):
        def __call__(self, x):
            return 2 * super().__call__(x)

    assert torch.equal(tn.Sequential(Doubling())(X), 2 * X)
    model = tn.Sequential(tn.ReLU())
    with mock.patch.object(nn.ReLU, "forward", lambda self, input: "patched"):
        assert model(X) == "patched"
    model[0].forward = torch.neg
    assert torch.equal(model(X), -X)


def test_wrong_input_that_torch_takes_is_refused_inside_a_sequential():
    with pytest.raises(tn.DeviceError, match=r"^1 \(Linear\) wants"):
        tn.Sequential(tn.ReLU(), tn.Linear(3, 2, device="meta"))(X)
