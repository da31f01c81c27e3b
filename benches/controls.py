"""Benchmark whole runs with continuous controls, and with teachers that are given.

Needs `cargo build --release` and the reference data. Prints a Markdown row for each run.
"""

import argparse
import json
import re
import resource
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Case = tuple[str, list[object]]


def with_ranges(problem: Path, folder: Path) -> Path:
    """A copy in which each value that the actions set is a control, over their range."""
    text = problem.read_text()
    actions = tomllib.loads(text)["system"]["actions"]
    values = {key: [action[key] for action in actions] for key in actions[0] if key != "name"}
    ranges = ", ".join(f"{key} = [{min(all)}, {max(all)}]" for key, all in values.items())
    copy = folder / problem.name
    copy.write_text(re.sub(r"(?ms)^actions = \[.*?\]$", f"controls = {{ {ranges} }}", text))
    return copy


def cases(shared: Path, folder: Path) -> Iterator[Case]:
    for name in "Pendulum-v1", "MountainCarContinuous-v0":
        yield f"built-in/{name}", [name]
    for problem in sorted(shared.glob("problems/*.toml")):
        yield f"problems/{problem.stem}", [with_ranges(problem, folder)]
    for tree in sorted(shared.glob("arch-comp/*/tree.toml")):
        network = next(tree.parent.glob("*.onnx"))
        yield (
            f"arch-comp/{tree.parent.name}",
            [tree.with_name("network.toml"), "--teacher", network],
        )
    for model in (
        *sorted(shared.glob("zoo/*-CartPole-v1/model.zip")),
        shared / "sb3/CartPole-v1.zip",
    ):
        yield f"cart-pole/{model.parent.name}", ["cart-pole", "--teacher", model]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: list[object]) -> list[object]:
    wall, cpu = time.perf_counter(), cpu_seconds()
    done = subprocess.run([*map(str, command), "--json"], capture_output=True, check=False)
    times = [f"{time.perf_counter() - wall:.1f}", f"{cpu_seconds() - cpu:.1f}"]
    if "distill" not in (result := json.loads(done.stdout or "{}")):
        return [done.stderr.decode().strip(), *[""] * 5, *times]
    tree = result["distill"]
    teacher = result.get("train", {}).get("return", tree.get("teacher_return"))
    floor = tree.get("repair", {}).get("returns", {}).get("floor")
    figures = [teacher, floor, tree["return"], tree.get("distance")]
    verdicts = ", ".join(found["verdict"] for found in result["properties"])
    return [verdicts, tree["leaves"], *("" if x is None else f"{x:.4g}" for x in figures), *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the cases' names")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--options", default="--threads 2", help="for every run")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/soundwood")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    args = parser.parse_args()
    print("| Case | Seed | Verdicts | Leaves | Teacher | Floor | Return | Distance | s | CPU s |")
    print("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, arguments in cases(args.shared.resolve(), Path(scratch)):
            for seed in args.seeds if any(part in name for part in args.only) else []:
                out = (args.keep or Path(scratch)) / f"{name}-{seed}"
                options = [*args.options.split(), "--seed", seed, "--out", out]
                row = run([args.binary, "run", *arguments, *options])
                print(f"| {' | '.join(map(str, [name, seed, *row]))} |", flush=True)


if __name__ == "__main__":
    main()
