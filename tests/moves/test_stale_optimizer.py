import gc
import weakref
from functools import partial

import pytest
import torch
from torch import optim

from tests.marks import needs_torchscript
from typednn import Cpu, Linear, Meta, Sequential, TypedNNError, load_copy, save, to_device, to_torch


def backward(model):
    loss = model(torch.ones(2, 3, device=model[0].weight.device, dtype=model[0].weight.dtype)).square().sum()
    loss.backward()
    return loss


def train(model, optimizer, steps=3, set_to_none=True):
    for _ in range(steps):
        optimizer.zero_grad(set_to_none)
        backward(model)
        optimizer.step()


def make(kind=optim.SGD):
    model = Sequential(Linear(3, 3), Linear(3, 1))
    return model, kind(model.parameters(), lr=0.01)


def assert_stops(run):
    with pytest.raises(TypedNNError, match=r"was built before .* model, optimizer = to_device\(\(model, optimizer\)"):
        run()


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("earlier_steps", [0, 2])
@pytest.mark.parametrize("keep_source", [True, False])
def test_stale_optimizer_stops_at_its_first_step(device, keep_source, earlier_steps, set_to_none):
    source, optimizer = make()
    train(source, optimizer, earlier_steps)
    model = source.to_device(device)
    if not keep_source:
        del source
    assert_stops(lambda: train(model, optimizer, 1, set_to_none))
    assert_stops(lambda: train(model, optimizer, 1, set_to_none))


def test_old_gradients_that_are_never_cleared_do_not_hide_it():
    source, optimizer = make()
    train(source, optimizer)
    model = source.to_device(Cpu())
    assert_stops(lambda: [(model.zero_grad(), backward(model), optimizer.step()) for _ in range(3)])


def test_stops_through_a_chain_of_copies():
    model, optimizer = make()
    model = model.to_device(Cpu()).to_dtype(torch.float64)
    assert_stops(lambda: train(model, optimizer))


def test_stops_when_only_a_part_was_copied():
    model, optimizer = make()
    model[0] = model[0].to_device(Cpu())
    assert_stops(lambda: train(model, optimizer))


def test_stops_when_training_switches_to_a_snapshot():
    model, optimizer = make()
    best = model.to_device(Cpu())
    train(model, optimizer)
    assert_stops(lambda: train(best, optimizer))


def test_closures():
    source, optimizer = make(optim.LBFGS)
    model = source.to_device(Cpu())
    assert_stops(lambda: optimizer.step(lambda: backward(model)))

    source, optimizer = make(optim.LBFGS)
    teacher = source.to_device(Cpu())
    backward(teacher)
    optimizer.step(closure=lambda: (optimizer.zero_grad(), backward(source))[1])


@pytest.mark.parametrize("set_to_none", [True, False])
def test_copies_taken_during_training_stay_quiet(set_to_none):
    model, optimizer = make()
    model[0].requires_grad_(False)
    copies = [model.to_device(Cpu())]
    optimizer.step()
    for _ in range(3):
        optimizer.zero_grad(set_to_none)
        backward(model)
        copies.append(model.to_device(Cpu()))
        backward(copies[-1])
        optimizer.step()
    train(model, optimizer, 1, set_to_none)
    for _ in range(2):
        optimizer.zero_grad(set_to_none)
        optimizer.step()


def test_two_models_each_with_an_optimizer_stay_quiet():
    first, idle = make()
    second, active = to_device((first, idle), Cpu())
    for _ in range(3):
        backward(second)
        idle.step()
        active.step()


def test_nothing_is_kept_alive():
    source, optimizer = make()
    copy = source.to_device(Cpu())
    train(source, optimizer)
    references = [weakref.ref(x) for x in (source, source[0].weight, optimizer)]
    del source, optimizer
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    reference = weakref.ref(copy[0].weight)
    del copy
    assert reference() is None


def test_the_source_can_still_be_swapped():
    source, optimizer = make()
    copy = source.to_device(Cpu())
    train(source, optimizer)
    source.zero_grad()
    torch.utils.swap_tensors(source[0].weight, copy[0].weight)


def test_a_compiled_step_works():
    model, optimizer = make()
    snapshot = model.to_device(Cpu())
    backward(model)
    torch.compile(lambda: optimizer.step(), backend="eager")()
    assert not torch.equal(model[0].weight, snapshot[0].weight)


@pytest.mark.parametrize("weight", [0, 1])
def test_a_teacher_that_gets_gradients_while_the_students_are_zero_stays_quiet(weight):
    student, optimizer = make()
    teacher = student.to_device(Cpu())
    x = torch.ones(3)
    ((student(x) - teacher(x)).square() + weight * teacher(x)).sum().backward()
    optimizer.step()


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_optimizer_for_another_part_does_not_hide_it(order):
    source, _ = make()
    early = optim.SGD(source[0].parameters())
    model = source.to_device(Cpu())
    backward(model)
    assert_stops(lambda: [optimizer.step() for optimizer in (early, optim.SGD(model[1].parameters()))[::order]])


def test_a_new_optimizer_that_is_never_stepped_does_not_hide_it():
    source, old = make()
    model, _new = to_device((source, old), Cpu())
    assert_stops(lambda: train(model, old))


def test_weights_that_are_unfrozen_or_added_later():
    source = make()[0].requires_grad_(False)
    optimizer, growing = optim.SGD(source.parameters()), optim.SGD(make()[0].parameters())
    model = source.to_device(Cpu())
    optimizer.step()
    growing.step()
    model[1].requires_grad_(True)
    assert_stops(lambda: train(model, optimizer, 1))
    growing.add_param_group({"params": source.parameters()})
    assert_stops(lambda: train(model, growing, 1))


@pytest.mark.parametrize("keep_source", [True, False])
def test_lazy_layers(keep_source):
    source = Sequential(torch.nn.LazyLinear(3))
    optimizer = optim.SGD(source.parameters())
    model = source.to_device(Cpu())
    if not keep_source:
        del source
        gc.collect()
    assert_stops(lambda: train(model, optimizer, 1))


@pytest.mark.parametrize(
    "copy",
    [
        to_torch,
        lambda model: model.to_dtype(torch.float64),
        lambda model: to_device({"net": [model]}, Cpu())["net"][0],
        lambda model: torch.nn.Sequential(*model.to_device(Cpu())),
        lambda model: (model.to_device(Cpu()), model.double())[0],
    ],
    ids=["to_torch", "to_dtype", "in a container", "only its layers are kept", "the source changes afterwards"],
)
def test_every_way_of_copying(copy):
    source, optimizer = make()
    model = copy(source)
    assert_stops(lambda: train(model, optimizer, 1))


def test_load_copy(tmp_path):
    save(make()[0], tmp_path / "net")
    source = make()[0].to(Meta())
    optimizer = optim.SGD(source.parameters())
    model = load_copy(source, tmp_path / "net", Cpu())
    assert_stops(lambda: train(model, optimizer, 1))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@needs_torchscript
def test_a_scripted_part():
    source = Sequential(torch.jit.script(torch.nn.Linear(3, 1)))
    optimizer = optim.SGD(source.parameters())
    model = source.to_device(Cpu())
    assert_stops(lambda: train(model, optimizer, 1))


def test_a_weight_in_a_plain_list_that_a_move_in_place_replaced(second_device):
    model = Linear(1, 1)
    model.scales = [torch.nn.Parameter(torch.ones(1))]
    optimizer = optim.SGD(model.scales)
    model.to(second_device).scales[0].sum().backward()
    assert_stops(optimizer.step)


def test_a_compiled_step_stops_too():
    source, optimizer = make()
    model = source.to_device(Cpu())
    backward(model)
    assert_stops(torch.compile(lambda: optimizer.step(), backend="eager"))


def test_clipping_cleared_gradients_does_not_hide_it():
    source, optimizer = make()
    train(source, optimizer)
    model = source.to_device(Cpu())
    optimizer.zero_grad(set_to_none=False)
    backward(model)
    torch.nn.utils.clip_grad_norm_(source.parameters(), 1)
    assert_stops(optimizer.step)


def test_switching_to_a_snapshot_with_gradients_cleared_in_place():
    model, optimizer = make()
    best = model.to_device(Cpu())
    train(model, optimizer, set_to_none=False)
    assert_stops(lambda: train(best, optimizer, 4, set_to_none=False))


def test_an_optimizer_that_was_given_the_copys_weights_stays_quiet():
    source, optimizer = make()
    model = source.to_device(Cpu())
    optimizer.step()
    optimizer.param_groups[0]["params"] = list(model.parameters())
    del source
    train(model, optimizer)


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("outer_gradients", [False, True])
def test_inner_loops_stay_quiet(by_hand, outer_gradients):
    model, outer = make()
    for _ in range(4):
        outer.zero_grad()
        fast = model.to_device(Cpu())
        if by_hand:
            backward(fast)
            with torch.no_grad():
                for weight in fast.parameters():
                    weight -= 0.01 * weight.grad
        else:
            train(fast, optim.SGD(fast.parameters()))
        for slow, adapted in zip(model.parameters(), fast.parameters(), strict=True):
            slow.grad = (slow - adapted).detach() if outer_gradients else None
        outer.step()


def test_an_averaged_copy_with_gradients_stays_quiet_through_skipped_batches():
    model, optimizer = make()
    averaged = model.to_device(Cpu())
    for step in range(6):
        optimizer.zero_grad()
        backward(averaged)
        if step == 0:
            backward(model)
        optimizer.step()
        with torch.no_grad():
            for mean, weight in zip(averaged.parameters(), model.parameters(), strict=True):
                mean.lerp_(weight, 0.1)


def test_a_loss_of_zero_beside_a_teacher_stays_quiet():
    student, optimizer = make()
    teacher = student.to_device(Cpu())
    for scale in (1, 0, 0, 0, 0):
        optimizer.zero_grad(set_to_none=False)
        backward(teacher)
        (student(torch.ones(3)) * scale).sum().backward()
        optimizer.step()


def test_a_part_that_sits_out_steps_beside_its_snapshot_stays_quiet():
    model, optimizer = make()
    old_head = model[1].to_device(Cpu())
    train(model, optimizer, 1)
    for _ in range(4):
        optimizer.zero_grad()
        old_head(model[0](torch.ones(3))).sum().backward()
        optimizer.step()


def test_master_weights_whose_gradients_come_and_go_within_the_step_stay_quiet():
    master, optimizer = make()
    working = master.to_dtype(torch.bfloat16)

    def fetch(*_):
        for weight, narrow in zip(master.parameters(), working.parameters(), strict=True):
            weight.grad = narrow.grad.float()

    optimizer.register_step_pre_hook(fetch)
    optimizer.register_step_post_hook(lambda *_: master.zero_grad())
    train(working, optimizer)


def test_gradients_that_accumulate_beside_a_teacher_stay_quiet():
    student, optimizer = make()
    teacher = student.to_device(Cpu())
    for _ in range(4):
        backward(student)
        backward(teacher)
        optimizer.step()


@pytest.mark.parametrize("fused", [False, True])
def test_a_gradient_scaler(fused):
    source, _ = make()
    optimizer, scaler = optim.SGD(source.parameters(), fused=fused), torch.amp.GradScaler("cpu", 1.0)
    model = source.to_device(Cpu())
    scaler.scale(model(torch.ones(3))).backward()
    assert_stops(lambda: scaler.step(optimizer))
    scaler.scale(source(torch.ones(3))).backward()
    scaler.step(optim.SGD(source.parameters(), fused=fused))
    assert not torch.equal(source[1].bias, model[1].bias)


def test_switching_to_any_of_many_snapshots():
    for chosen in range(3):
        model, optimizer = make()
        snapshots = []
        for _ in range(3):
            snapshots.append(model.to_device(Cpu()))
            train(model, optimizer)
        assert_stops(partial(train, snapshots[chosen], optimizer, 2))


def test_gradients_that_are_written_through_data_stay_quiet():
    master, optimizer = make()
    backward(master)
    worker = master.to_device(Cpu())
    for _ in range(5):
        backward(worker)
        for weight, twin in zip(master.parameters(), worker.parameters(), strict=True):
            weight.grad.data.copy_(twin.grad)
        optimizer.step()
