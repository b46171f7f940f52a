"""The replay buffer of Stable-Baselines3, which programs that are otherwise plain torch borrow."""

from typing import Any, NamedTuple

import torch

from typednn._check.libraries.primitives import is_known, many, surely, unknown, with_spare_axis

MODULES = ("stable_baselines3.common.buffers",)

call_other = None


class _Samples(NamedTuple):
    observations: Any
    actions: Any
    next_observations: Any
    dones: Any
    rewards: Any


class ReplayBuffer:
    def __init__(
        self,
        buffer_size: object,
        observation_space: Any,
        action_space: object,
        device: Any = "auto",
        *others: object,
        **settings: object,
    ) -> None:
        self.device = torch.device("cuda" if is_known(device) and surely(device, str) and device == "auto" else device)
        shape = observation_space.shape
        self.obs_shape = (
            shape if surely(shape, tuple) and is_known(shape) and shape else (*many(unknown("int")), unknown("int"))
        )

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def sample(self, batch_size: Any, env: object = None) -> Any:
        def rows(*shape: Any, dtype: Any) -> Any:
            return torch.empty((batch_size, *shape), dtype=dtype, device=self.device)

        return _Samples(
            rows(*self.obs_shape, dtype=unknown("dtype")),
            rows(unknown("int"), dtype=unknown("dtype")),
            rows(*self.obs_shape, dtype=unknown("dtype")),
            with_spare_axis(rows(1, dtype=torch.float32)),
            with_spare_axis(rows(1, dtype=torch.float32)),
        )
