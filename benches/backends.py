"""A DQN gradient step on each back end, by network size.

It needs a build with the `torch` feature: python benches/backends.py [PATH TO THE BINARY]
"""

import resource
import subprocess
import sys
import tempfile

# Hidden width, batch size, and gradient steps to time.
SIZES = [
    (64, 64, 20_000),
    (256, 64, 4000),
    (1024, 64, 300),
    (1024, 512, 60),
    (2048, 512, 20),
    (2048, 2048, 8),
]
WARM_UP = 100


def cpu_seconds(binary: str, backend: str, width: int, batch: int, steps: int) -> float:
    """One burst of `steps` gradient steps, and everything around it."""
    settings = {
        "backend": backend,
        "net_arch": [width, width],
        "batch_size": batch,
        "steps": WARM_UP + 1,
        "learning_starts": WARM_UP,
        "train_freq": 1,
        "gradient_steps": steps,
        # The teacher then stays as it is, and its test takes the same time in every run.
        "learning_rate": 1e-12,
        "eval_freq": 0,
    }
    sets = [f"--set=train.{key}={value}" for key, value in settings.items()]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as out:
        command = [binary, "train", "CartPole-v1", "--threads=1", "--out", out, *sets]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(binary: str) -> None:
    print("| Hidden layers | Batch | Native, ms a step | torch | Ratio |\n|---|---|---|---|---|")
    for width, batch, steps in SIZES:
        times = []
        for backend in "native", "torch":
            few, many = (cpu_seconds(binary, backend, width, batch, n) for n in (1, steps + 1))
            times.append(1000 * (many - few) / steps)
        cells = f"{times[0]:.3g} | {times[1]:.3g} | {times[1] / times[0]:.1f}"
        print(f"| {width}, {width} | {batch} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "target/release/soundwood")
