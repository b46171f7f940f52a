"""Our `dataclass` is held to Python's."""

import copy
import dataclasses
import pickle

import pytest

from typednn._rules import structs

OPTIONS = [{}, {"frozen": True}, {"eq": False, "repr": False, "slots": True}, {"frozen": True, "slots": True}]


def behaviour(module, options):
    @module.dataclass(**options)
    class Base:
        name: str
        size: int = 1
        note: str = module.field(default="", compare=False, repr=False)

    @module.dataclass(**options)
    class Derived(Base):
        parts: tuple = module.field(default_factory=tuple)

    first, noted, other = Derived("a"), Derived("a", note="b"), Derived("a", 2, parts=(3,))
    with pytest.raises(TypeError, match="'name'"):
        Derived()
    return {
        "equal": [first == x for x in (first, noted, other, Base("a"), None)],
        "distinct": Derived.__hash__ and len({first, noted, other}),
        "shown": repr(other) if options.get("repr", True) else None,
        "order": Derived.__match_args__,
        "has dict": hasattr(first, "__dict__"),
        "replaced": dataclasses.asdict(module.replace(noted, size=5)),
        "replaced by Python": dataclasses.asdict(dataclasses.replace(other, name="c")),
        "copied": dataclasses.asdict(copy.deepcopy(other)),
    }


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_class_behaves_as_a_standard_one(options):
    assert behaviour(structs, options) == behaviour(dataclasses, options)


@structs.dataclass(slots=True)
class Counted:
    items: list = structs.field(default_factory=list)

    def __post_init__(self):
        self.items.append(len(self.items))


def test_each_instance_has_its_own_defaults_and_can_be_sent_to_a_worker():
    assert Counted().items == Counted().items == [0]
    assert pickle.loads(pickle.dumps(Counted([5]))).items == [5, 1]
