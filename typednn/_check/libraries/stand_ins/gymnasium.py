"""Gymnasium. The spaces of the classic control tasks are known, and of a vector of environments its length."""

from typing import Any

import numpy as np

from typednn._check.libraries.primitives import host_call, host_data, is_known, surely

MODULES = ("gymnasium", "gymnasium.vector", "gymnasium.spaces", "gymnasium.wrappers")

# The size of an observation, and the number of actions or the shape of one.
_TASKS: dict[str, Any] = {
    "Acrobot-v1": (6, 3),
    "CartPole-v0": (4, 2),
    "CartPole-v1": (4, 2),
    "MountainCar-v0": (2, 3),
    "MountainCarContinuous-v0": (2, (1,)),
    "Pendulum-v1": (3, (1,)),
}

call_other = host_call


class _Data:
    """Code that is not read, as a wrapper's, leaves it as it is."""

    def __getattr__(self, name: str) -> Any:
        return host_data()


class _Box(_Data):
    _changeable = ()

    def __init__(self, shape: Any) -> None:
        self.shape, self.dtype = shape, np.float32
        self.low = self.high = np.zeros(shape, np.float32)

    def sample(self) -> Any:
        return self.low


class _Discrete(_Data):
    _changeable = ()
    shape = ()

    def __init__(self, n: int) -> None:
        self.n = n


class _Environment(_Data):
    _changeable = ()

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, **settings: object) -> Any:
        return self.observation_space.sample(), host_data()

    def step(self, action: object) -> Any:
        return self.observation_space.sample(), host_data(), host_data(), host_data(), host_data()


def make(id: Any, *others: object, **settings: object) -> Any:
    if not (surely(id, str) and is_known(id) and id in _TASKS):
        return host_data()
    width, actions = _TASKS[id]
    return _Environment(_Box((width,)), _Discrete(actions) if surely(actions, int) else _Box(actions))


def RecordEpisodeStatistics(env: Any, *others: object, **settings: object) -> Any:
    return env if surely(env, _Environment) else host_call("gymnasium.wrappers", env, *others, **settings)


RecordVideo = TimeLimit = ClipAction = NormalizeReward = TransformReward = RecordEpisodeStatistics


class SyncVectorEnv(_Data):
    _changeable = ()

    def __init__(self, env_fns: Any, *others: object, **settings: object) -> None:
        makers = list(env_fns)
        self.num_envs = len(makers)
        first = makers[0]()
        self._is_plain = surely(first, _Environment)
        if self._is_plain:
            self.single_observation_space, self.single_action_space = first.observation_space, first.action_space

    def _observations(self) -> Any:
        if not self._is_plain:
            return host_data()
        return np.zeros((self.num_envs, *self.single_observation_space.shape), np.float32)

    def reset(self, **settings: object) -> Any:
        return self._observations(), host_data()

    def step(self, actions: object) -> Any:
        ended = np.zeros(self.num_envs, np.bool_)
        return self._observations(), np.zeros(self.num_envs), ended, ended, host_data()


AsyncVectorEnv = SyncVectorEnv
