import copy
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from tests.marks import needs_torchscript
from tests.weights.weights_models import Net, Stateful, Tied, Views, assert_same, holding, refused, snapshot
from typednn import WeightsError, WeightsReport, apply_weights, extract_weights


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, torch.from_numpy], ids=["array", "list", "tensor"])
def test_round_trip(device, dtype, flat, form):
    source, by_name, by_order = (Net(device).to(dtype) for _ in range(3))
    weights = {name: form(array) for name, array in extract_weights(source, flat).items()}
    assert apply_weights(by_name, weights, strict=True) == WeightsReport(list(source.state_dict()), [], [])
    apply_weights(by_order, weights.values())
    assert_same(by_name, source)
    assert_same(by_order, source)
    assert by_name.device == device


def test_extracted_arrays_are_the_callers_own(device):
    model = Net(device)
    before = snapshot(model)
    for array in extract_weights(model, flat=True).values():
        array[...] = 1
    assert_same(model, before)
    tied = extract_weights(Tied(device))
    assert not np.shares_memory(tied["embed.weight"], tied["head.weight"])


def test_an_optimizer_keeps_training_and_the_data_is_untouched(device):
    model = nn.Linear(2, 1, device=device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    weights = {"bias": np.array([5], np.float32)}
    assert apply_weights(model, weights) == WeightsReport(["bias"], ["weight"], [])
    model.bias.sum().backward()
    optimizer.step()
    assert model.bias.tolist() == [4]
    assert weights["bias"].tolist() == [5]
    with refused(model, '"weight" is missing'):
        apply_weights(model, weights, strict=True)


@pytest.mark.parametrize("options", [{}, {"strict": True}, {"add": True}])
def test_a_name_that_the_model_lacks_is_refused(options):
    model, weights = Net(), extract_weights(Net())
    weights |= {"fc.bais": weights.pop("fc.bias"), "zzz": [1]}
    with refused(model, 'did you mean "fc.bias"?', '"zzz" is not in the model; leave it out'):
        apply_weights(model, weights, **options)


@pytest.mark.parametrize("count", [6.9999999, [7.0000001], np.float32(7), np.array([6.6]), torch.tensor(7.2)])
def test_noise_is_rounded_away(device, count):
    model = Net(device)
    apply_weights(model, {"norm.num_batches_tracked": count, "flags": [-1e-9, 0.9999999, 1e-9]})
    assert model.norm.num_batches_tracked.tolist() == 7
    assert model.flags.tolist() == [False, True, False]


def test_differences_are_added_once_and_exactly(device):
    model = Tied(device)
    model.register_buffer("count", torch.tensor(2**60, device=device))
    before = snapshot(model)["embed.weight"]
    apply_weights(model, {"embed.weight": [1.0] * 12, "head.weight": [1.0] * 12, "count": 0.9999}, add=True)
    assert torch.equal(model.head.weight.cpu(), before + 1)
    assert model.count.item() == 2**60 + 1
    with refused(model, "overflows int64"):
        apply_weights(model, {"count": 2**63 - 1}, add=True)


@pytest.mark.parametrize(
    "value",
    [
        np.array([1, 2], ">f4"),
        np.array([2.0, 1.0])[::-1],
        np.frombuffer(np.array([1.0, 2.0]).tobytes()),
        np.array([1, 2], np.longdouble),
        np.array([1, 2], np.ulonglong),
        np.array([1, 2.0], object),
        np.ma.array([1, 2]),
        range(1, 3),
        [torch.tensor(1.0, requires_grad=True), torch.tensor(2.0, dtype=torch.bfloat16)],
        torch.tensor([1.0, 2.0]).to_sparse(),
        torch.tensor([1.0, 2.0]).to(torch.float8_e4m3fn),
    ],
)
@pytest.mark.filterwarnings("error")
def test_unusual_values(value):
    model = Net()
    apply_weights(model, {"fc.bias": value})
    assert model.fc.bias.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("fc.weight", [0.0] * 5, "has shape (5,) but the model's has shape (2, 3)"),
        ("fc.weight", np.zeros((3, 2)), "has shape (3, 2) but the model's has shape (2, 3)"),
        ("fc.weight", [[1, 2, 3], [4, 5]], "is ragged"),
        ("fc.bias", 1.0, "has shape ()"),
        ("fc.bias", ["1", "2"], "must hold numbers"),
        ("fc.bias", [1, None], "must hold numbers"),
        ("fc.bias", {"a": 1}, "must hold numbers"),
        ("fc.bias", None, "must hold numbers"),
        ("fc.bias", [1j, 2], "is complex"),
        ("fc.bias", np.array([127, 3], np.int8), "holds int8 but the model's is float16"),
        ("norm.running_var", torch.tensor([255, 3], dtype=torch.uint8), "holds uint8"),
        ("fc.bias", [math.nan, 2], "holds NaN"),
        ("fc.bias", [-math.inf, 2], "holds an infinity"),
        ("fc.bias", [1e5, 2], "holds 100000, which overflows float16"),
        ("fc.bias", [10**400, 2], "holds a number that overflows"),
        ("fc.bias", torch.zeros(2, device="meta"), "is a meta"),
        ("fc.bias", np.ma.array([1, 2], mask=[0, 1]), "has masked"),
        ("flags", [0, 1, 2], "holds 2, which overflows bool"),
        ("norm.num_batches_tracked", 2.0**63, "holds 9.22337e+18, which overflows int64"),
        ("norm.num_batches_tracked", math.nan, "holds NaN"),
    ],
)
def test_every_bad_value_is_named_and_nothing_is_written(name, value, cause):
    model = Net().half()
    with refused(model, f'"{name}" {cause}', '"norm.bias" has shape (1,)'):
        apply_weights(model, {"norm.weight": [3, 3], name: value, "norm.bias": [1]})


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ({"fc.wieght": [0] * 6}, 'did you mean "fc.weight" for "fc.wieght"'),
        ({"my_long_backbone.fc.bias": [0] * 2}, 'did you mean "fc.bias"'),
        ({}, "no weights were given"),
        ([[0.0] * 6], "got 1 values but its state_dict has 8 tensors"),
        (np.zeros(8), "must be a mapping"),
        ("model.pt", "must be a mapping"),
    ],
)
def test_weights_that_name_nothing(weights, cause):
    model = Net()
    with refused(model, cause):
        apply_weights(model, weights)


def test_a_mask_keeps_its_infinities():
    model = holding(mask=torch.tensor([0, -math.inf]))
    apply_weights(model, extract_weights(model))
    apply_weights(model, {"mask": [1, 0]}, add=True)
    assert model.mask.tolist() == [1, -math.inf]


def test_tied_values_may_differ_by_noise_only(device):
    model, values = Tied(device), np.linspace(-1, 1, 12)
    apply_weights(model, {"embed.weight": values, "head.weight": values + 1e-6})
    assert model.head.weight is model.embed.weight
    assert apply_weights(model, {"head.weight": values}, strict=True).applied == ["embed.weight", "head.weight"]
    with refused(model, '"embed.weight" and "head.weight"', "conflict"):
        apply_weights(model, {"embed.weight": values * 2, "head.weight": values * 2 + 0.01})


def test_overlapping_views(device):
    model, source = Views(device), Views()
    apply_weights(model, source.state_dict())
    apply_weights(model, source.state_dict(), add=True)
    assert torch.equal(model.whole.cpu(), source.whole * 2)
    assert apply_weights(model, {"turned": [0] * 6}).missing == []
    assert apply_weights(model, {"row": [0] * 3}).missing == ["whole", "turned"]
    with refused(model, '"whole", "row"', "conflict"):
        apply_weights(model, {"whole": [1] * 6, "row": [2] * 3})


@pytest.mark.parametrize("view", [lambda tensor: tensor, lambda tensor: tensor.detach().numpy()])
def test_values_may_be_the_models_own_memory(view):
    model = holding(a=torch.zeros(2), b=torch.ones(2), c=torch.tensor([2]), d=torch.tensor([3]))
    apply_weights(model, [view(tensor) for tensor in (model.b, model.a, model.d, model.c)])
    assert [tensor.tolist() for tensor in model.buffers()] == [[1, 1], [0, 0], [3], [2]]


def test_flat_order_ignores_memory_format():
    source, model = (nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last) for _ in range(2))
    weights = extract_weights(source, flat=True)
    assert weights["weight"].tolist() == source.weight.flatten().tolist()
    apply_weights(model, weights)
    assert_same(model, source)
    assert model.weight.is_contiguous(memory_format=torch.channels_last)


def test_empty_expanded_sparse_and_inference_tensors():
    with torch.inference_mode():
        frozen = torch.zeros(1)
    model = holding(
        none=torch.zeros(0, 3), wide=torch.zeros(1).expand(2), sparse=torch.eye(2).to_sparse(), frozen=frozen
    )
    apply_weights(model, [[], [4, 4], [0, 1, 2, 0], 5])
    assert [a.tolist() for a in extract_weights(model, flat=True).values()] == [[], [4, 4], [0, 1, 2, 0], [5]]
    with pytest.raises(WeightsError, match="conflict"):
        apply_weights(model, {"wide": [1, 2]})


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(2))
        self.module = nn.Linear(2, 2)


@pytest.mark.parametrize("make", [Net, Nested])
@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda model: torch.compile(model, backend="eager")])
@pytest.mark.parametrize("inside", [False, True])
def test_wrappers_on_either_side(make, wrap, inside):
    def build(wrapper):
        return nn.Sequential(wrapper(make())) if inside else wrapper(make())

    plain, wrapped = build(lambda model: model), build(wrap)
    assert list(extract_weights(wrapped)) == list(plain.state_dict())
    for source, target in [(plain, wrapped), (build(wrap), plain), (build(wrap), wrapped)]:
        apply_weights(target, source.state_dict(), strict=True)
        assert all(map(torch.equal, snapshot(source).values(), snapshot(target).values()))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@needs_torchscript
def test_scripted_modules():
    source, model = nn.Sequential(nn.Linear(2, 2)), torch.jit.script(nn.Sequential(nn.Linear(2, 2)))
    apply_weights(model, extract_weights(source), strict=True)
    assert torch.equal(model(torch.ones(2)), source(torch.ones(2)))


def test_a_real_child_named_module_comes_first():
    model = Nested()
    assert apply_weights(model, {"module.bias": [1, 2]}).applied == ["module.bias"]
    net = Net()
    with refused(net, "conflict"):
        apply_weights(net, {"fc.bias": [1, 2], "module.fc.bias": [3, 4]})


@pytest.mark.parametrize(
    "alter",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        nn.utils.parametrizations.weight_norm,
        nn.utils.weight_norm,
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_computed_weights_follow(alter):
    source, model = alter(nn.Linear(4, 4)), alter(nn.Linear(4, 4))
    apply_weights(model, extract_weights(source, flat=True), strict=True)
    assert torch.equal(model.weight, source.weight)


def test_extra_state():
    model, source = Stateful({"step": 1}), Stateful({"step": 2})
    with refused(source, '"_extra_state"', "return a tensor"):
        extract_weights(source)
    with refused(model, '"_extra_state" is missing'):
        apply_weights(model, snapshot(source), strict=True)
    with refused(model, "got 2 values"):
        apply_weights(model, snapshot(source).values())
    assert apply_weights(model, snapshot(source)).missing == ["_extra_state"]
    apply_weights(model, snapshot(source), strict=True, add=True)
    apply_weights(Stateful(None), extract_weights(Stateful(None)), strict=True)
    apply_weights(model, source.state_dict())
    assert model.state == {"step": 2}
    with refused(model, "bad state"):
        apply_weights(model, {"bias": [1, 1], "_extra_state": "bad"})
    model = Stateful(torch.tensor([1, 2]))
    apply_weights(model, {"_extra_state": [2.9, 4.1]})
    assert model.state.tolist() == [3, 4]
    apply_weights(model, extract_weights(Stateful(torch.tensor([5, 6])), flat=True), strict=True)
    assert model.state.tolist() == [5, 6]


def test_entries_that_a_hook_computes_go_back_through_the_model():
    model = nn.Linear(1, 1)
    model.register_state_dict_post_hook(lambda _, state, *rest: state.update(bias=state["bias"] * 2))
    model.register_load_state_dict_pre_hook(lambda _, state, *rest: state.update(bias=state["bias"] / 2))
    apply_weights(model, {"bias": [8], "weight": [3]})
    assert (model.bias.item(), model.weight.item()) == (4, 3)


@pytest.mark.parametrize(("model", "cause"), [(nn.LazyLinear(2), "call the lazy model"), (Net("meta"), "on meta")])
def test_models_without_data(model, cause):
    with pytest.raises(WeightsError, match=cause):
        extract_weights(model)
    with pytest.raises(WeightsError, match=cause):
        apply_weights(copy.deepcopy(model), {"bias": [1, 2]})
