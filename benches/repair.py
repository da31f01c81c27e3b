"""Benchmark repair: each experiment from nothing, on several seeds and two threads.

Needs `cargo build --release`. Prints a line for each run, and then a Markdown table.
"""

import argparse
import json
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILT_INS = ["cart-pole", "quadrotor", "swing-up", "acrobot"]


class Run(NamedTuple):
    proved: bool
    plain_proved: bool
    leaves: int
    agreement: float
    wall: float
    cpu: float


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(binary: Path, experiment: str, seed: int, out: Path) -> Run:
    command = [str(binary), "run", experiment, "--json", "--threads", "2", "--seed", str(seed)]
    wall, cpu = time.perf_counter(), cpu_seconds()
    done = subprocess.run([*command, "--out", str(out)], stdout=subprocess.PIPE, check=False)
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    tree = json.loads(done.stdout)["distill"]
    plain = all(p["verdict"] == "proved" for p in tree["repair"]["plain"]["properties"])
    return Run(done.returncode == 0, plain, tree["leaves"], tree["agreement"], wall, cpu)


def summary(name: str, runs: list[Run]) -> str:
    leaves = [run.leaves for run in runs if run.proved] or [0]
    cells = [
        name,
        f"{sum(run.proved for run in runs)} of {len(runs)}",
        sum(run.plain_proved for run in runs),
        f"{min(leaves)} to {max(leaves)}",
        f"{statistics.median(run.agreement for run in runs):.0%}",
        f"{statistics.median(run.wall for run in runs):.1f}",
        f"{statistics.median(run.cpu for run in runs):.1f}",
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=BUILT_INS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/soundwood")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for experiment in args.experiments:
            name, runs = Path(experiment).stem, []
            for seed in range(args.seeds):
                out = (args.keep or Path(scratch)) / f"{name}-{seed}"
                runs.append(run(args.binary, experiment, seed, out))
                print(name, seed, runs[-1], flush=True)
            rows.append(summary(name, runs))
    print("| Experiment | Proved | Plain trees proved | Leaves | Agreement | Wall s | CPU s |")
    print("|---" * 7 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
