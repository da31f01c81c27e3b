"""Benchmark soundwood's learners beside Stable-Baselines3, SBX and VIPER on scikit-learn.

Needs `cargo build --release` and
`pip install gymnasium stable-baselines3 sbx-rl scikit-learn safetensors`.
Everything runs on one core and is timed in CPU seconds. Each part prints a Markdown table.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEER = ROOT.parent / "shared/peers/sb3_viper.py"
BUILT_INS = {"CartPole-v1": "cart-pole", "Acrobot-v1": "acrobot", "MountainCar-v0": "mountain-car"}
SOLVED = {"cart-pole": 475, "acrobot": -100, "mountain-car": -120}
ZOO_NETWORK = [256, 256]
# Stable-Baselines3's plain DQN, where soundwood's defaults differ.
PLAIN_DQN = {
    "net_arch": ZOO_NETWORK,
    "n_steps": 1,
    "double_q": False,
    "learning_rate_decay": 0,
    "exploration_repeat": 1,
    "normalize_observations": False,
    "reward_scale": 1,
    "eval_freq": 0,
    "early_stop": False,
}
# What every TD3 is given, and Stable-Baselines3's behaviour where soundwood's defaults differ.
TD3 = {"learning_rate": 1e-3, "batch_size": 256, "learning_starts": 1000, "tau": 0.005}
PLAIN_TD3 = {"double_q": True, "exploration_initial_eps": 0, "exploration_final_eps": 0}
TD3_NETWORKS = [[64, 64], [400, 300]]
TD3_STEPS = 20_000
# A peer's clock starts here, after its first gradient steps, so that JAX's compiling is free.
WARM_UP_STEPS = 1600


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def load_peer(script: Path) -> Any:
    """The peer script, which holds the Zoo's settings and VIPER in Python."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(script.parent))
    peer = importlib.import_module(script.stem)
    peer.torch.set_num_threads(1)
    return peer


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.runs = args, folder, 0

    def soundwood(
        self, stage: str, name: str, settings: dict[str, Any], *options: str
    ) -> tuple[dict[str, Any], float, Path]:
        """Run one stage; return its results, the whole process's CPU time and its folder."""
        self.runs += 1
        out = self.folder / str(self.runs)
        file = ROOT / f"experiments/defaults/{name}.toml"
        command = [self.args.binary, stage, file, "--json", "--threads", "1", "--out", str(out)]
        for key, value in settings.items():
            command += ["--set", f"{stage}.{key}={json.dumps(value)}"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run([*command, *options], stdout=subprocess.PIPE, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return json.loads(done.stdout)[stage], seconds, out

    def teachers(self) -> None:
        header("Default teacher", "Seeds 0-9 solved", "Lowest return", "Median s", "Most s")
        for name in [*SOLVED, "quadrotor"]:
            runs = [self.soundwood("train", name, {}, "--seed", str(seed)) for seed in range(10)]
            returns, times = [run[0]["return"] for run in runs], [run[1] for run in runs]
            solved = sum(value >= SOLVED[name] for value in returns) if name in SOLVED else ""
            median = statistics.median(times)
            row(name, solved, f"{min(returns):.1f}", f"{median:.2f}", f"{max(times):.2f}")

    def dqn(self) -> None:
        peer, sbx = load_peer(self.args.peer), importlib.import_module("sbx")
        header("µs a gradient step", "Steps", "soundwood", "SBX", "SB3", "SBX / us", "SB3 / us")
        for env, name in BUILT_INS.items():
            zoo_steps, values = peer.ZOO[env]
            steps, zoo = round(zoo_steps * self.args.fraction), dict(zip(peer.KEYS, values))
            result, seconds, _ = self.soundwood("train", name, {**PLAIN_DQN, **zoo, "steps": steps})
            ours = seconds / result["gradient_steps"]
            jax, torch = (step_cost(dqn, env, zoo, steps) for dqn in (sbx.DQN, peer.DQN))
            costs = (f"{cost * 1e6:.0f}" for cost in (ours, jax, torch))
            row(env, steps, *costs, f"{jax / ours:.1f}", f"{torch / ours:.1f}")

    def td3(self) -> None:
        load_peer(self.args.peer)
        peers = [importlib.import_module(name).TD3 for name in ("sbx", "stable_baselines3")]
        steps = max(round(TD3_STEPS * self.args.fraction), 2 * WARM_UP_STEPS)
        header("µs a TD3 step", "Steps", "soundwood", "SBX", "SB3", "SBX / us", "SB3 / us")
        for network in TD3_NETWORKS:
            settings = {**PLAIN_DQN, **PLAIN_TD3, **TD3, "net_arch": network, "steps": steps}
            result, seconds, _ = self.soundwood("train", "pendulum-v1", settings)
            ours = seconds / result["gradient_steps"]
            jax, torch = (step_cost(td3, "Pendulum-v1", TD3, steps, network) for td3 in peers)
            costs = (f"{cost * 1e6:.0f}" for cost in (ours, jax, torch))
            row(network, steps, *costs, f"{jax / ours:.1f}", f"{torch / ours:.1f}")

    def viper(self) -> None:
        peer = load_peer(self.args.peer)
        header("VIPER", "Depth", "soundwood s", "Python s", "Ratio", "Our return", "Python's")
        for env_id, name in BUILT_INS.items():
            out = self.soundwood("train", name, {"net_arch": ZOO_NETWORK})[2]
            teacher, env = out / "teacher.safetensors", peer.gym.make(env_id)
            model = peer.DQN("MlpPolicy", env_id, policy_kwargs={"net_arch": ZOO_NETWORK})
            model.q_net.q_net.load_state_dict(torch_weights(teacher))
            for depth in self.args.depths:
                settings = {"depth": depth, "rounds": peer.ITERATIONS, "rollouts": peer.ROLLOUTS}
                runs = []
                for seed in range(self.args.seeds):
                    options = "--teacher", str(teacher), "--seed", str(seed)
                    ours, seconds, _ = self.soundwood("distill", name, settings, *options)
                    start = time.process_time()
                    policy = peer.tree_policy(peer.viper(env, model, depth, seed))
                    theirs = time.process_time() - start
                    score = peer.rollout(env, policy, peer.TEST_EPISODES, peer.TEST_SEED)[1]
                    runs.append((seconds, theirs, ours["return"], float(score)))
                our_times, their_times, *returns = zip(*runs)
                seconds, theirs = statistics.mean(our_times), statistics.mean(their_times)
                times = f"{seconds:.2f}", f"{theirs:.1f}", f"{theirs / seconds:.0f}"
                row(env_id, depth, *times, *map(with_error, returns))


def with_error(values: tuple[float, ...]) -> str:
    """The mean, and its standard error."""
    error = statistics.stdev(values) / len(values) ** 0.5 if values[1:] else float("nan")
    return f"{statistics.mean(values):.1f} ± {error:.1f}"


def step_cost(
    agent: Any, env: str, zoo: dict[str, Any], steps: int, network: list[int] = ZOO_NETWORK
) -> float:
    """A peer's CPU seconds for each gradient step, acting included, once it is warm."""
    model = agent("MlpPolicy", env, policy_kwargs={"net_arch": network}, seed=0, **zoo)
    warm: list[tuple[float, int]] = []

    def watch(*_: object) -> bool:
        if model.num_timesteps == WARM_UP_STEPS:
            warm.append((time.process_time(), model._n_updates))
        return True

    model.learn(steps, callback=watch)
    return float((time.process_time() - warm[0][0]) / (model._n_updates - warm[0][1]))


def torch_weights(teacher: Path) -> dict[str, Any]:
    """A soundwood teacher as the state of an `nn.Sequential` of linear layers and ReLUs."""
    state = {}
    for name, tensor in importlib.import_module("safetensors.torch").load_file(teacher).items():
        _, index, part = name.split(".")
        state[f"{2 * int(index)}.{part}"] = tensor
    return state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["teachers", "dqn", "td3", "viper"])
    parser.add_argument("--fraction", type=float, default=1, help="of the Zoo's steps, from 0.05")
    parser.add_argument("--depths", type=int, nargs="+", default=[2, 3, 4, 6])
    parser.add_argument("--seeds", type=int, default=5, help="for each row of VIPER")
    parser.add_argument("--binary", default=str(ROOT / "target/release/soundwood"))
    parser.add_argument("--peer", type=Path, default=PEER)
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        for part in args.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
