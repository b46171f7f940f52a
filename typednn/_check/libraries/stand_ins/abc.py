"""`abc`."""

from typednn._check.libraries.stand_ins.typing import final as abstractmethod  # noqa: F401
