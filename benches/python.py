"""The Python package beside Gymnasium, and beside the command line.

Run it where the wheel is installed: python benches/python.py [PATH TO THE BINARY]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import soundwood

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


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def commands(binary: str) -> None:
    print("\n| Command | Python, ms | Command line, ms |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        outs = (Path(scratch, str(number)) for number in range(4 * ROUNDS + 1))
        tree = Path(scratch, "tree.json")
        found = soundwood.run("MountainCar-v0").tree
        assert found
        found.save(tree)

        def shell(*words: str | Path) -> None:
            subprocess.run([binary, *words], stdout=subprocess.DEVNULL, check=True)

        pairs = {
            "verify": (
                lambda: soundwood.verify("MountainCar-v0", found),
                lambda: shell("verify", "MountainCar-v0", "--policy", tree),
            ),
            "run": (
                lambda: soundwood.run("MountainCar-v0", out=next(outs)),
                lambda: shell("run", "MountainCar-v0", "--out", next(outs)),
            ),
        }
        for name, pair in pairs.items():
            times = [[seconds(work) for work in pair] for _ in range(2 * ROUNDS)]
            ours, theirs = 1000 * np.min(times, axis=0)
            print(f"| `{name} MountainCar-v0` | {ours:.1f} | {theirs:.1f} |")


if __name__ == "__main__":
    environments()
    commands(sys.argv[1] if len(sys.argv) > 1 else "target/release/soundwood")
