"""Anyone's model, as a function from observations to action values or controls."""

import io
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._policies import Teacher

Floats = NDArray[np.float32]


def is_sb3(model: Any) -> bool:
    return hasattr(model, "get_vec_normalize_env")


def statistics(model: Any, given: Any) -> Any:
    """The `VecNormalize` that a model's observations pass through, if any."""
    found = model.get_vec_normalize_env() if given is None and is_sb3(model) else given
    return found if found is not None and getattr(found, "norm_obs", True) else None


def as_network(model: Any, source: _native.Source) -> Teacher | None:
    """A plain Stable-Baselines3 model as our own teacher, which is faster and can be saved."""
    if not is_sb3(model):
        return None
    file = io.BytesIO()
    model.save(file)
    native = _native.Teacher.from_sb3(file.getvalue(), source)
    return Teacher(native) if native else None


def _ask(model: Any, observations: NDArray[Any]) -> Any:
    """The model's action values if it has any, and otherwise its actions."""
    if is_sb3(model):
        if not hasattr(model, "q_net"):
            return model.predict(observations, deterministic=True)[0]
        model.policy.set_training_mode(False)
        return model.q_net(model.policy.obs_to_tensor(observations)[0])
    if hasattr(model, "predict"):
        answer = model.predict(observations)
        return answer[0] if isinstance(answer, tuple) else answer
    return model(observations)


def _as_controls(answer: NDArray[Any], count: int, controls: int) -> Floats:
    if answer.shape[:1] != (count,) or answer.size != count * controls:
        raise ValueError(
            f"for {count} observations the teacher gave the shape {answer.shape}: "
            f"expected {controls} controls for each"
        )
    if np.isnan(answer).any():
        raise ValueError("the teacher gave a control that is NaN")
    return np.ascontiguousarray(answer.reshape(count, controls), dtype=np.float32)


def as_function(
    model: Any,
    normalize: Any,
    actions: range,
    controls: int,
    shaped: Callable[[Floats], NDArray[Any]] = lambda rows: rows,
) -> Callable[[Floats], Floats]:
    if not (callable(model) or hasattr(model, "predict")):
        raise TypeError(f"a teacher is a path, a model or a function, and not {model!r}")

    # Episodes run on several threads, and models keep state from one line to the next.
    lock = threading.Lock()

    def action_values(rows: Floats) -> Floats:
        observations = shaped(rows)
        observations = normalize.normalize_obs(observations) if normalize else observations
        with lock:
            answer = _ask(model, observations)
            answer = answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer
            answer = np.array(answer)
        if controls:
            return _as_controls(answer, len(rows), controls)
        if answer.shape == (len(rows), len(actions)):
            if np.isnan(answer).any():
                raise ValueError("the teacher gave an action value that is NaN")
            return np.ascontiguousarray(answer, dtype=np.float32)
        if answer.shape not in [(len(rows),), (len(rows), 1)]:
            raise ValueError(
                f"for {len(rows)} observations the teacher gave the shape {answer.shape}: "
                f"expected an action for each, or {len(actions)} action values for each"
            )
        chosen = answer.reshape(-1, 1) == np.array(actions)
        if not (known := chosen.any(axis=1)).all():
            raise ValueError(
                f"the teacher chose {answer.ravel()[~known][0]}, "
                f"and the actions are {actions[0]} to {actions[-1]}"
            )
        return chosen.astype(np.float32)

    return action_values
