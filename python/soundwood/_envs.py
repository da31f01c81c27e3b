"""Our environments, under Gymnasium's interface."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._source import BUILTINS, Experiment, source

Floats = NDArray[np.float32]
NO_LIMIT = 2**63


def _spaces(spec: "_native.Spec") -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    low, high = np.array([spec["low"], spec["high"]], dtype=np.float32)
    if not spec["controls"]:
        return spaces.Box(low, high), spaces.Discrete(len(spec["actions"]))
    least, most = np.array([ends for _, ends in spec["controls"]], dtype=np.float32).T
    return spaces.Box(low, high), spaces.Box(least, most)


def _controls(given: ArrayLike, space: spaces.Space[Any]) -> Floats:
    """`given` in the space's shape. With one control, that axis may be left out."""
    controls = np.asarray(given).astype(np.float32, order="C", casting="same_kind", copy=False)
    if controls.shape == space.shape:
        return controls
    if (*controls.shape, 1) == space.shape:
        return controls[..., np.newaxis]
    raise ValueError(f"expected controls of shape {space.shape}, found {controls.shape}")


def _checked(render_mode: str | None) -> str | None:
    if render_mode not in (None, "rgb_array"):
        raise ValueError('the only `render_mode` is "rgb_array"; `HumanRendering` shows its frames')
    return render_mode


class Env(gymnasium.Env[Floats, Any], EzPickle):
    """The environment of an experiment, or of a PRISM file.

    With `truncate=False`, a system leaves its time limit to Gymnasium's `TimeLimit`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        experiment: Experiment,
        *,
        constants: Mapping[str, Any] | None = None,
        set: Mapping[str, Any] | None = None,
        truncate: bool = True,
        render_mode: str | None = None,
    ) -> None:
        EzPickle.__init__(
            self,
            experiment,
            constants=constants,
            set=set,
            truncate=truncate,
            render_mode=render_mode,
        )
        found = source(experiment, {"env.constants": constants, **(set or {})})
        self._env, self._spec = _native.Env.make(found, None if truncate else NO_LIMIT)
        self.observation_space, self.action_space = _spaces(self._spec)
        self.features, self.actions = self._spec["features"], self._spec["actions"]
        self.controls = dict(self._spec["controls"])
        self.render_mode = _checked(render_mode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.reset(seed, options or {})
        return self._env.observation(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self.controls:
            return self._env.drive(_controls(action, self.action_space))
        return self._env.step(action)

    def render(self) -> Any:
        from ._render import frame

        return frame(self._spec, self._env.observation()) if self.render_mode else None

    @property
    def state(self) -> NDArray[np.float64]:
        """A copy of a system's state, which may be assigned to; a PRISM model's features."""
        return self._env.state()

    @state.setter
    def state(self, state: ArrayLike) -> None:
        self._env.set_state(np.asarray(state, dtype=float).tolist())


class VectorEnv(gymnasium.vector.VectorEnv):
    """Many environments in one call, seeded and reset as in Gymnasium's `SyncVectorEnv`."""

    metadata = {**Env.metadata, "autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        experiment: Experiment,
        num_envs: int = 1,
        *,
        constants: Mapping[str, Any] | None = None,
        set: Mapping[str, Any] | None = None,
        truncate: bool = True,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        found = source(experiment, {"env.constants": constants, **(set or {})})
        limit = max_episode_steps or (None if truncate else NO_LIMIT)
        self._envs, self._spec = _native.VectorEnv.make(found, num_envs, limit)
        self._seen: Floats = np.empty(0, np.float32)
        self.num_envs, self.render_mode = num_envs, _checked(render_mode)
        self.single_observation_space, self.single_action_space = _spaces(self._spec)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._seen = self._envs.reset(seed, options or {})
        return self._seen, {}

    def step(self, actions: ArrayLike) -> tuple[Floats, Any, Any, Any, dict[str, Any]]:
        if self._spec["controls"]:
            steps = self._envs.drive(_controls(actions, self.action_space))
        else:
            given = np.asarray(actions)
            numbers = given.astype(np.int64, order="C", casting="same_kind", copy=False)
            steps = self._envs.step(numbers)
        self._seen, rewards, terminated, truncated = steps
        return self._seen, rewards, terminated, truncated, {}

    def render(self) -> Any:
        from ._render import frame

        return tuple(frame(self._spec, row) for row in self._seen) if self.render_mode else None


def register() -> None:
    def add(name: str, **options: Any) -> None:
        # Our environments check their own input and order of calls, faster than these wrappers.
        gymnasium.register(
            name,
            entry_point="soundwood:Env",
            vector_entry_point="soundwood:VectorEnv",
            order_enforce=False,
            disable_env_checker=True,
            **options,
        )

    add("soundwood/Experiment-v0")
    for theirs, spec in _native.builtins():
        builtin = str(spec["builtin"])
        name = "soundwood/" + (theirs or builtin.title().replace("-", "") + "-v0")
        BUILTINS[name] = theirs or builtin
        add(
            name,
            kwargs={"experiment": builtin, "truncate": False},
            max_episode_steps=spec["max_steps"],
            reward_threshold=spec["reward_threshold"],
        )
