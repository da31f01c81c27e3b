"""Does one job of `everything.py` through the Python package or a peer, and prints its seconds.

Imports are not timed. Usage: python timed.py WHO JOB, where JOB is JSON.
"""

import importlib
import json
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import learning
import prism

Job = dict[str, Any]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def package(job: Job) -> float:
    import soundwood

    place, policy, count = job["experiment"], job["policy"], job["count"]
    options = {"set": job["set"], "out": job["out"]}
    commands: dict[str, Callable[[], object]] = {
        "run": lambda: soundwood.run(place, teacher=job["teacher"], **options),
        "train": lambda: soundwood.train(place, **options),
        "distill": lambda: soundwood.distill(place, job["teacher"], **options),
        "verify": lambda: soundwood.verify(place, policy, **options),
        "check": lambda: soundwood.check(place),
        "largest": lambda: soundwood.largest(place, policy, of="initial", set=job["set"]),
        "eval": lambda: soundwood.evaluate(place, policy, count, **options),
        "export": lambda: soundwood.Tree.load(policy).export("c"),
        "sweep": lambda: soundwood.sweep(
            place, depths=range(1, 9), seeds=range(101, 101 + count), **options
        ),
    }
    return timed(commands[job["command"]])


def sbx(job: Job) -> float:
    """SBX's DQN or TD3 at our default settings. Its steps are timed once JAX has compiled them."""
    space = importlib.import_module("gymnasium").make(job["experiment"]).action_space
    name, every = ("TD3", 1) if space.shape else ("DQN", 2)
    settings = {"learning_starts": 1000, "batch_size": 64, "train_freq": every, "gradient_steps": 1}
    network = {"net_arch": job["set"]["train.net_arch"]}
    agent = getattr(importlib.import_module("sbx"), name)
    model = agent("MlpPolicy", job["experiment"], policy_kwargs=network, seed=0, **settings)
    model.learn(1100)
    # Our first 1,000 steps are random ones too, and cost next to nothing.
    return timed(lambda: model.learn(job["set"]["train.steps"] - 1000, reset_num_timesteps=False))


def viper(job: Job) -> float:
    """VIPER on scikit-learn, with our teacher, depth and rounds."""
    peer = learning.load_peer(learning.PEER)
    weights = learning.torch_weights(Path(job["teacher"]))
    network = {"net_arch": [len(weights["0.bias"]), len(weights["2.bias"])]}
    model = peer.DQN("MlpPolicy", job["experiment"], policy_kwargs=network)
    model.q_net.q_net.load_state_dict(weights)
    return timed(lambda: peer.viper(peer.gym.make(job["experiment"]), model, 4, 0))


def gymnasium(job: Job) -> float:
    """The same episodes in Gymnasium. Past 2,000 of them, the time is scaled up from those."""
    env = importlib.import_module("gymnasium").make(job["experiment"])
    root, episodes = json.loads(Path(job["policy"]).read_text())["root"], min(job["count"], 2000)

    def work() -> None:
        for seed in range(episodes):
            seen, done = env.reset(seed=seed)[0], False
            while not done:
                node, seen = root, seen.tolist()
                while "action" not in node:
                    node = node["le" if seen[node["feature"]] <= node["threshold"] else "gt"]
                seen, _, terminated, truncated, _ = env.step(node["action"])
                done = terminated or truncated

    return float(timed(work) * job["count"] / episodes)


def claim(job: Job, key: str) -> tuple[str, str]:
    """The model's file, and the formula about it."""
    experiment = tomllib.loads(Path(job["experiment"]).read_text())
    return experiment["env"]["file"], experiment["property"][0][key]


def storm(job: Job) -> float:
    model, query = claim(job, "pctl")
    case = {"model": model, "property": query, "constants": {}}
    return float(prism.run_storm(Path(), case)["seconds"])


def nusmv(job: Job) -> float:
    """NuSMV's time to build the model and check the formula."""
    model, formula = claim(job, "ltl")
    command = [job["nusmv"], str(Path(__file__).with_name("nusmv.py")), model]
    printed = subprocess.check_output(command, input=formula, text=True)
    return sum(map(float, printed.split()[-2:]))


if __name__ == "__main__":
    doers = {doer.__name__: doer for doer in (package, sbx, viper, gymnasium, storm, nusmv)}
    print(doers[sys.argv[1]](json.loads(sys.argv[2])))
