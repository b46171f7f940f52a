"""Measures two sides in turn, and reduces the samples to one row of the table."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Final, TypeAlias, TypeVar

import torch

T = TypeVar("T")
Work: TypeAlias = Callable[[], object]

# The target for "as fast as the baseline, within noise".
PAR: Final = 1.03
# Short enough that both sides of a round meet the same load, long enough for the clock.
_SAMPLE_SECONDS: Final = 0.0005
_FEWEST_ROUNDS: Final = 7


@dataclass(frozen=True)
class Row:
    """Figures are in seconds, in bytes, or a count. `quartiles` are those of the ratio."""

    name: str
    against: str
    unit: str
    ours: float
    baseline: float
    ratio: float
    quartiles: tuple[float, float] | None = None
    rounds: int = 1
    target: float | None = None

    @property
    def met(self) -> bool | None:
        """A target that lies between the quartiles is within the noise, and not missed."""
        return None if self.target is None else min((self.ratio, *(self.quartiles or ()))) <= self.target


def row(name: str, against: str, unit: str, rounds: Sequence[tuple[float, float]], target: float | None = None) -> Row:
    """The medians of `(ours, baseline)` samples. Taking the ratio within each round cancels slow changes in load."""
    ours, baseline = (statistics.median(side) for side in zip(*rounds, strict=True))
    ratios = [first / second for first, second in rounds]
    quartiles = None
    if len(ratios) > 1:
        low, _, high = statistics.quantiles(ratios, n=4, method="inclusive")
        quartiles = low, high
    return Row(name, against, unit, ours, baseline, statistics.median(ratios), quartiles, len(ratios), target)


def take_turns(ours: Callable[[], float], baseline: Callable[[], float], rounds: int) -> list[tuple[float, float]]:
    """A sample from each side per round. They swap places, since going first can be a gain or a loss."""
    return [_one_round(ours, baseline, index) for index in range(rounds)]


def _one_round(ours: Callable[[], float], baseline: Callable[[], float], index: int) -> tuple[float, float]:
    if index % 2 == 0:
        return ours(), baseline()
    second = baseline()
    return ours(), second


@dataclass(frozen=True)
class Bench:
    """The settings of a run. A quick run uses small models and two rounds: it shows errors, not speed."""

    device: torch.device
    quick: bool

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def synchronize(self) -> None:
        if self.device.type in ("cuda", "mps", "xpu"):
            torch.accelerator.synchronize(self.device)

    def seconds(self, work: Work, calls: int = 1) -> float:
        """The time of one call, including the kernels that it queued."""
        self.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        self.synchronize()
        return (time.perf_counter() - start) / calls

    def time_in_turn(self, ours: Work, baseline: Work, seconds: float = 1.5) -> list[tuple[float, float]]:
        """Warms both sides up, then times them in turn for about `seconds`."""
        calls = 1
        for _ in range(2):
            calls = max(1, round(_SAMPLE_SECONDS / min(self.seconds(ours, calls), self.seconds(baseline, calls))))
        rounds: list[tuple[float, float]] = []
        # Otherwise a full collection would walk all of torch's objects, at the cost of whichever side set it off.
        gc.collect()
        gc.freeze()
        try:
            end = time.perf_counter() + self.pick(seconds, 0)
            while len(rounds) < self.pick(_FEWEST_ROUNDS, 2) or time.perf_counter() < end:
                rounds.append(
                    _one_round(lambda: self.seconds(ours, calls), lambda: self.seconds(baseline, calls), len(rounds))
                )
        finally:
            gc.unfreeze()
        return rounds

    def peak_bytes(self, work: Work) -> int:
        """The most tensor memory that a call holds at once, beyond what was there before it."""
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
            before = torch.cuda.memory_allocated(self.device)
            work()
            return torch.cuda.max_memory_allocated(self.device) - before
        # The allocator's own events give an exact figure, which resident memory would not.
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            work()
        assert profile.kineto_results is not None
        events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
        held = peak = 0
        for event in sorted(events, key=lambda event: event.start_ns()):
            held += event.nbytes()
            peak = max(peak, held)
        return peak


def require_same(ours: Iterable[torch.Tensor], baseline: Iterable[torch.Tensor], *, tolerance: float = 1e-4) -> None:
    """Refuses to compare the speed of two sides whose results differ by more than `tolerance` of the largest."""
    pairs = [(first.detach().cpu(), second.detach().cpu()) for first, second in zip(ours, baseline, strict=True)]
    scale = max(float(second.abs().max()) for _, second in pairs)
    for first, second in pairs:
        torch.testing.assert_close(first, second, rtol=0, atol=tolerance * scale)
