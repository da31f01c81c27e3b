"""Anyone's Gymnasium environment, as something to learn in."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from . import _native
from ._source import BUILTINS

Maker = Callable[[], gymnasium.Env[Any, Any]]

# A policy may never end an episode, so an environment with no time limit gets this one.
MAX_STEPS = 10_000


def maker(experiment: Any) -> Maker | None:
    """What makes copies of a Gymnasium environment. `None` for an experiment of ours."""
    if isinstance(experiment, gymnasium.Env):
        return lambda: copy.deepcopy(experiment)
    if isinstance(experiment, str) and experiment in gymnasium.registry:
        ours = experiment in BUILTINS or _native.is_packaged(experiment)
        return None if ours or Path(experiment).exists() else lambda: gymnasium.make(experiment)
    return experiment if callable(experiment) else None


def _features(observation: Any) -> NDArray[np.float32]:
    return np.asarray(observation, dtype=np.float32).ravel()


class Episodes:
    """An environment with flat observations, actions from 0 or flat controls, and a time limit."""

    def __init__(self, env: gymnasium.Env[Any, Any], max_steps: int) -> None:
        self.env, self.max_steps, self.steps = env, max_steps, 0
        self.space: Any = env.action_space

    def reset(self, seed: int | None) -> NDArray[np.float32]:
        self.steps = 0
        # Many environments pass the seed to a generator that takes only 32 bits.
        return _features(self.env.reset(seed=None if seed is None else seed % 2**32)[0])

    def step(self, choice: int | list[float]) -> tuple[NDArray[np.float32], float, bool, bool]:
        action: Any
        if isinstance(choice, int):
            action = int(self.space.start) + choice
        else:
            action = np.array(choice, self.space.dtype).reshape(self.space.shape)
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self.steps += 1
        truncated = truncated or self.steps >= self.max_steps
        return _features(observation), float(reward), bool(terminated), bool(truncated)


class World:
    def __init__(self, make: Maker) -> None:
        self.make, self.made = make, [make()]
        env = self.made[0]
        self.space, choices = env.observation_space, env.action_space
        self.actions, self.controls = range(0), []
        if isinstance(choices, spaces.Discrete):
            self.actions = range(int(choices.start), int(choices.start + choices.n))
        elif isinstance(choices, spaces.Box) and np.issubdtype(choices.dtype, np.floating):
            self.controls = list(zip(choices.low.ravel().tolist(), choices.high.ravel().tolist()))
        else:
            raise TypeError(f"a tree needs Discrete actions or a Box of floats, and not {choices}")
        try:
            width = _features(copy.deepcopy(self.space).sample()).size
        except (TypeError, ValueError):
            raise ValueError(f"wrap it in `FlattenObservation`: it observes {self.space}") from None
        self.max_steps = (env.spec and env.spec.max_episode_steps) or MAX_STEPS
        self.reward_threshold = env.spec.reward_threshold if env.spec else None
        name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.native = _native.Foreign(
            name,
            width,
            self.actions,
            self.controls,
            self.max_steps,
            self.reward_threshold,
            self._episodes,
        )

    def _episodes(self) -> Episodes:
        self.made.append(self.make())
        if self.made[-1] is self.made[0]:
            raise ValueError("the function must make a new environment each time it is called")
        return Episodes(self.made[-1], self.max_steps)

    def observations(self, rows: NDArray[np.float32]) -> NDArray[Any]:
        """Flat rows, in the environment's own shape and type."""
        if self.space.shape is None:
            return rows
        return rows.reshape(-1, *self.space.shape).astype(self.space.dtype)

    def close(self) -> None:
        for env in self.made:
            env.close()
        del self.native
