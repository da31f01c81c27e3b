"""Benchmark the verifier on published, foreign and reference problems.

Needs `cargo build --release`, the reference data and an idle machine. Prints a Markdown table.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Quick proofs are repeated, and the best time counts.
REPEAT_UNDER_SECONDS, REPEATS = 0.3, 5
FOREVER = "always = 'abs(x) <= 2.4 and abs(theta) <= 12 * pi / 180'"
SWING_UP = """initial = { theta = [3.0915926, 3.1915927] }
always = 'abs(theta) <= 0.12'
after = 120"""
ACROBOT = ["theta1", "theta2", "theta1_dot", "theta2_dot"]
SIGN = {
    "format": 1,
    "features": ["theta2_dot"],
    "actions": ["left", "none", "right"],
    "root": {"feature": 0, "threshold": 0, "le": {"action": 0}, "gt": {"action": 2}},
}

Problem = tuple[str, list[object]]


def problems(shared: Path, scratch: Path, widths: list[float]) -> Iterator[Problem]:
    def experiment(env: str, claim: str = "") -> Path:
        path = scratch / "experiment.toml"
        path.write_text(f"[env]\nname = '{env}'\n" + (f"[[property]]\n{claim}" if claim else ""))
        return path

    for name in ["mountain-car", "cart-pole", "acrobot-depth2", "acrobot-depth3", "quadrotor"]:
        tree = shared / f"table-1/{name}.tree.json"
        yield f"Table 1: {name}", [ROOT / f"experiments/paper/{name}.toml", "--policy", tree]
    for tree in sorted(shared.glob("foreign-trees/*.tree.json")):
        name = tree.name.removesuffix(".tree.json")
        yield f"Foreign: {name}", [experiment(name.split("-depth")[0]), "--policy", tree]
    for case in sorted(shared.glob("cases/*.toml")):
        yield f"Case: {case.stem}", [case]
    forever = [("9-leaves", "stepped"), ("9-leaves", "continuous")]
    for name, time in [*forever, ("repaired-0", "stepped"), ("repaired-1", "stepped")]:
        tree = shared / f"provable-trees/cart-pole-{name}.tree.json"
        claim = f"{FOREVER}\ntime = '{time}'"
        yield f"Forever: {name}, {time}", [experiment("cart-pole", claim), "--policy", tree]
    tree = shared / "provable-trees/swing-up-16-leaves.tree.json"
    yield "Swing-up", [experiment("cart-pole", SWING_UP), "--policy", tree]
    (scratch / "sign.json").write_text(json.dumps(SIGN))
    for width in widths:
        box = [f"--set=property.task.initial.{name}=[-{width},{width}]" for name in ACROBOT]
        yield f"Acrobot: ±{width}", [experiment("acrobot"), "--policy", scratch / "sign.json", *box]


def verify(binary: Path, arguments: list[object], threads: int) -> list[dict[str, Any]]:
    command = [binary, "verify", *arguments, "--json", "--threads", threads, "--timeout", 12]
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
    properties: list[dict[str, Any]] = json.loads(done.stdout)["properties"]
    return properties


def slowest(properties: list[dict[str, Any]]) -> float:
    return float(max(p["seconds"] for p in properties))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", default="", help="a part of the problems' names")
    parser.add_argument("--widths", type=float, nargs="*", default=[0.015])
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/soundwood")
    args = parser.parse_args()
    print("| Problem | Verdicts | Slowest, ms | Two threads, times as fast |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, arguments in problems(args.shared.resolve(), Path(scratch), args.widths):
            if args.only not in name:
                continue
            properties = verify(args.binary, arguments, 1)
            seconds, speed_up = slowest(properties), ""
            for _ in range(REPEATS - 1 if seconds < REPEAT_UNDER_SECONDS else 0):
                seconds = min(seconds, slowest(verify(args.binary, arguments, 1)))
            if seconds > 1 and all(p["verdict"] == "proved" for p in properties):
                speed_up = f"{seconds / slowest(verify(args.binary, arguments, 2)):.2f}"
            verdicts = ", ".join(p["verdict"] for p in properties)
            print(f"| {name} | {verdicts} | {1000 * seconds:.1f} | {speed_up} |", flush=True)


if __name__ == "__main__":
    main()
