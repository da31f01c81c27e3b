"""Benchmark whole commands: a run, a sweep, checkpoints, and a sweep that is killed.

Needs `cargo build --release` and an idle machine, since these are wall times. Prints a Markdown table.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

BINARY = Path(__file__).resolve().parent.parent / "target/release/soundwood"
SWEEP = "sweep mountain-car --depths 1..8 --seeds 0..4"


def command(line: str, out: str) -> list[str]:
    return [str(BINARY), *line.split(), "--json", "--threads", "2", "--out", out]


def timed(line: str, out: str | None = None) -> tuple[Any, float]:
    """What the command prints, and its wall time."""
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        done = subprocess.run(command(line, out or scratch), stdout=subprocess.PIPE, check=False)
        return json.loads(done.stdout), time.perf_counter() - start


def timeless(value: Any) -> Any:
    if isinstance(value, list):
        return [timeless(item) for item in value]
    if isinstance(value, dict):
        return {key: timeless(item) for key, item in value.items() if not key.endswith("seconds")}
    return value


def run() -> str:
    runs = [timed(f"run mountain-car --seed {seed}") for seed in range(10)]
    proved = sum(result["properties"][0]["verdict"] == "proved" for result, _ in runs)
    times = [seconds for _, seconds in runs]
    return f"{proved} of 10 proved; median {statistics.median(times):.2f} s, at most {max(times):.2f} s"


def sweep() -> str:
    table, seconds = timed(SWEEP)
    return f"{len(table['cells'])} cells in {seconds:.1f} s"


def checkpoints() -> str:
    """Ten checkpoints, in a training of full length and in one that stops early."""
    parts = []
    for settings in ["--set train.early_stop=false", ""]:
        line = f"train mountain-car {settings}"
        steps = timed(line)[0]["train"]["steps"]
        checked = f"{line} --set train.verify_every={steps // 10}"
        pairs = [(timed(line)[1], timed(checked)[1]) for _ in range(7)]
        alone, both = (statistics.median(times) for times in zip(*pairs))
        parts.append(f"{steps} steps: {alone:.2f} s alone, {both:.2f} s ({both / alone - 1:+.0%})")
    return "; ".join(parts)


def kills() -> str:
    """Twenty sweeps, each killed at a random moment and then resumed."""
    line = "sweep mountain-car --depths 1..4 --seeds 0..1"
    unbroken, seconds = timed(line)
    moments, equal = random.Random(0), 0
    for _ in range(20):
        with tempfile.TemporaryDirectory() as out:
            with subprocess.Popen(command(line, out), stdout=subprocess.DEVNULL) as victim:
                time.sleep(moments.uniform(0, seconds))
                victim.kill()
            equal += timeless(timed(line, out)[0]) == timeless(unbroken)
    return f"{equal} of 20 tables equal the unbroken sweep's"


def main() -> None:
    parts: dict[str, Callable[[], str]] = {f.__name__: f for f in [run, sweep, checkpoints, kills]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    print("| Part | Result |\n|---|---|")
    for name in parser.parse_args().only or parts:
        print(f"| {name} | {parts[name]()} |", flush=True)


if __name__ == "__main__":
    main()
