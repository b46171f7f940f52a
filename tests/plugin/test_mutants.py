"""mypy catches the mistakes planted in the example models. The benchmark tries them all, and this test a sample."""

from benchmarks.mutants import DEVICE_KINDS, measure
from benchmarks.mutations import RULES, mutate
from tests.plugin.runner import CACHE


def test_each_rule_plants_its_mistake():
    mutants = mutate("model", "torch.ones(2, n, device=d).t().to(d).sum(dim=1)")
    assert {(mutant.kind, mutant.source) for mutant in mutants} == {
        ("drop device=", "torch.ones(2, n).t().to(d).sum(dim=1)"),
        ("drop a move", "(torch.ones(2, n, device=d).t()).sum(dim=1)"),
        ("change a size", "torch.ones(3, n, device=d).t().to(d).sum(dim=1)"),
        ("change a size", "torch.ones(2, n + 1, device=d).t().to(d).sum(dim=1)"),
        ("swap an axis", "torch.ones(n, 2, device=d).t().to(d).sum(dim=1)"),
        ("swap an axis", "torch.ones(2, n, device=d).t().to(d).sum(dim=0)"),
        ("drop a transpose", "(torch.ones(2, n, device=d)).to(d).sum(dim=1)"),
    }


def test_a_sample_of_mutants_is_caught():
    figures = measure(sample=6, cache=CACHE)
    assert all(figures.count([kind])[1] for kind in RULES)
    assert [mutant.change for mutant in figures.missed if mutant.kind in DEVICE_KINDS] == []
    caught, failing = figures.count()
    assert caught >= 0.9 * failing, [mutant.change for mutant in figures.missed]
