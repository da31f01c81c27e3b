"""Benchmark repair: each experiment from nothing, on several seeds and two threads.

Needs `cargo build --release`. Prints a line for each run, and then a Markdown table. A tree's score is its
share of the way from the best constant action's return to a reference controller's, or else to its teacher's.
"""

import argparse
import json
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
ON_THE_TRACK = """[env]
name = "swing-up"
[distill]
repair = true
[[property]]
always = "cos(theta) >= 0.98"
after = 250
[[property]]
always = "abs(x) <= 2.4"
"""
ACROBOT_BOX = """[env]
name = "Acrobot-v1"
[[property]]
initial = { theta1 = BOX, theta2 = BOX, theta1_dot = BOX, theta2_dot = BOX }
eventually = "-cos(theta1) - cos(theta1 + theta2) > 1"
within = 500
"""
RADII = [0.001, 0.003, 0.01, 0.015, 0.02, 0.03, 0.05, 0.1]
HOVERING = {
    "two-rotors": "1 - (abs(x) + abs(y)) / 4 - abs(tilt)",
    "hover-12": "1 - (abs(x) + abs(y) + abs(z)) / 6 - abs(roll) - abs(pitch)",
}


class Case(NamedTuple):
    experiment: str | Path
    seeds: range
    options: tuple[str, ...] = ()
    returns: tuple[float, float] | None = None


class Run(NamedTuple):
    proved: bool
    score: float
    leaves: int
    wall: float
    cpu: float


def rows(shared: Path | None, scratch: Path) -> Iterator[tuple[str, list[Case]]]:
    def written(name: str, text: str) -> Path:
        (scratch / f"{name}.toml").write_text(text)
        return scratch / f"{name}.toml"

    yield "cart-pole", [Case("cart-pole", range(50))]
    yield "cart-pole-axis", [Case("cart-pole", range(40, 50), ("--set", "distill.splits=axis"))]
    yield "swing-up-on-track", [Case(written("swing-up-on-track", ON_THE_TRACK), range(10))]
    small = ["mountain-car", "pendulum", "thermostat", "boost-converter"]
    for name in ["swing-up", "quadrotor", "acrobot", *small]:
        yield name, [Case(name, range(10))]
    yield "systems", [Case(path, range(3)) for path in sorted(ROOT.glob("benches/systems/*.toml"))]
    for radius in RADII:
        name, box = f"acrobot-box-{radius}", f"[-{radius}, {radius}]"
        path = written(name, ACROBOT_BOX.replace("BOX", box))
        yield name, [Case(path, range(1), ("--deadline", "60"))]
    if shared is None:
        return
    problems = []
    for name, known in json.loads((shared / "problems/returns.json").read_text()).items():
        returns = known["constant_return"], known["good_return"]
        problems.append(Case(shared / f"problems/{name}.toml", range(3), returns=returns))
    yield "problems", problems
    for name, reward in HOVERING.items():
        lines = (shared / f"hard/{name}.toml").read_text().splitlines()
        text = "\n".join(line for line in lines if not line.startswith("policy"))
        path = written(name, text.replace("[system]", f'[system]\nreward = "{reward}"'))
        yield name, [Case(path, range(3))]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def score(tree: dict[str, Any], returns: tuple[float, float] | None) -> float:
    """NaN where the plain tree was proved and useful, and there is no reference."""
    own = tree.get("repair", {}).get("returns", {"constant": float("nan"), "teacher": 0.0})
    constant, good = returns or (own["constant"], own["teacher"])
    return float((tree["return"] - constant) / (good - constant or float("nan")))


def run(binary: Path, case: Case, seed: int, out: Path) -> Run:
    command = [binary, "run", case.experiment, "--json", "--threads", "2", "--seed", str(seed)]
    wall, cpu = time.perf_counter(), cpu_seconds()
    done = subprocess.run(
        [*map(str, command), *case.options, "--out", str(out)], stdout=subprocess.PIPE, check=False
    )
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    tree = json.loads(done.stdout)["distill"]
    return Run(done.returncode == 0, score(tree, case.returns), tree["leaves"], wall, cpu)


def summary(name: str, runs: list[Run]) -> str:
    good = [run for run in runs if run.proved and not run.score < 0.8]
    walls = [run.wall for run in runs]
    cells = [
        name,
        f"{len(good)} of {len(runs)}",
        f"{statistics.median(run.leaves for run in good or runs):g}",
        f"{statistics.median(walls):.1f}",
        f"{max(walls):.1f}",
        f"{statistics.median(run.cpu for run in runs):.1f}",
    ]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="only these rows; `acrobot-box` is all its radii")
    parser.add_argument("--shared", type=Path, help="the reference data, for three more rows")
    parser.add_argument("--seeds", type=int, help="at most so many for each experiment")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/soundwood")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    args = parser.parse_args()
    table, is_too_wide = [], False
    with tempfile.TemporaryDirectory() as scratch:
        for name, cases in rows(args.shared, Path(scratch)):
            is_box = name.startswith("acrobot-box")
            is_chosen = not args.rows or name in args.rows or is_box and "acrobot-box" in args.rows
            if not is_chosen or is_box and is_too_wide:
                continue
            runs = []
            for case in cases:
                for seed in case.seeds[: args.seeds]:
                    label = f"{Path(case.experiment).stem}-{seed}"
                    out = (args.keep or Path(scratch)) / name / label
                    runs.append(run(args.binary, case, seed, out))
                    print(label, runs[-1], flush=True)
            is_too_wide = is_box and not runs[0].proved
            table.append(summary(name, runs))
    print("| Experiment | Proved and useful | Median leaves | Median s | Most s | Median CPU s |")
    print("|---" * 6 + "|", *table, sep="\n")


if __name__ == "__main__":
    main()
