"""The Python package beside Gymnasium.

Run it where the wheel is installed: python benches/python.py
"""

import time
from functools import partial
from typing import Any

import gymnasium
import numpy as np

import soundwood  # noqa: F401 (it registers the environments)

NAMES = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
ROUNDS = 5
# Each round of each side steps for at least this long.
SECONDS = 0.1


def rate(env: Any, count: int | None) -> float:
    """Steps a CPU second, under random actions and with resets."""
    env.reset(seed=0)
    choices = env.single_action_space if count else env.action_space
    shape = (max(2, 1024 // count), count) if count else 1000
    drawn = np.random.default_rng(0).integers(choices.n, size=(50, *np.atleast_1d(shape)))
    start, steps = time.process_time(), 0
    while (spent := time.process_time() - start) < SECONDS:
        batch = drawn[steps // drawn[0].size % len(drawn)]
        if count:
            for actions in batch:
                env.step(actions)
        else:
            for action in batch.tolist():
                _, _, terminated, truncated, _ = env.step(action)
                if terminated or truncated:
                    env.reset()
        steps += batch.size
    return steps / spent


def environments() -> None:
    print(
        "| Environment | Copies | Ours, million steps/s | Gymnasium | Ratio |\n|---|---|---|---|---|"
    )
    for name in NAMES:
        for count in None, 16, 256, 4096:
            # `make_vec` picks Gymnasium's NumPy version where there is one, and otherwise "sync".
            make: Any = partial(gymnasium.make_vec, num_envs=count) if count else gymnasium.make
            envs = make(f"soundwood/{name}"), make(name)
            ours, theirs = np.max([[rate(e, count) for e in envs] for _ in range(ROUNDS)], axis=0)
            cells = f"{ours / 1e6:.3g} | {theirs / 1e6:.3g} | {ours / theirs:.1f}"
            print(f"| {name} | {count or 'single'} | {cells} |", flush=True)


if __name__ == "__main__":
    environments()
