"""Benchmark proofs about networks: claims close to their limit, our own teacher, and the limits.

Needs `cargo build --release`, the reference data and `pip install numpy onnx`. Each part prints a
Markdown table. `plants.py` has the reference networks' own claims, and `controls.py` their trees.
"""

import argparse
import ast
import io
import itertools
import json
import re
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from learning import ROOT, header, row
from workloads import network, steered

# A claim asks for this share more, or less, than the margin of the worst run.
CLOSENESS = 0.02
# The search for that run tries the corners of the starts, and so many other starts.
DRAWS = 16
# It then moves along each variable by these shares of its range.
MOVES = [0.25, 0.1, 0.04, 0.015]
# How often a counterexample may show a worse run than the search had found.
RETRIES = 4
# A run may pass an obstacle's corner between two rows, so each gap is filled with so many points.
BETWEEN = 16

Start = dict[str, float]


class Junction(NamedTuple):
    """`and` or `or` of conditions, in which a text stands for "this is at least 0"."""

    word: str
    parts: list["Junction | str"]


def condition(node: ast.expr, is_negated: bool = False) -> Junction:
    """The negation normal form, but for the strictness of comparisons."""
    if isinstance(node, ast.UnaryOp):
        return condition(node.operand, not is_negated)
    word = "or" if is_negated != isinstance(getattr(node, "op", None), ast.Or) else "and"
    if isinstance(node, ast.BoolOp):
        return Junction(word, [condition(part, is_negated) for part in node.values])
    assert isinstance(node, ast.Compare)
    sides = [f"({ast.unparse(side)})" for side in (node.left, *node.comparators)]
    gaps: list[Junction | str] = [
        f"{b} - {a}" if isinstance(sign, ast.Lt | ast.LtE) != is_negated else f"{a} - {b}"
        for a, sign, b in zip(sides, node.ops, sides[1:])
    ]
    return Junction(word, gaps)


def with_margin(claim: Junction | str, margin: float) -> str:
    if isinstance(claim, str):
        return f"{claim} >= {margin:.9g}"
    return f" {claim.word} ".join(f"({with_margin(part, margin)})" for part in claim.parts)


def robustness(claim: Junction | str, names: dict[str, Any]) -> Any:
    if isinstance(claim, str):
        return eval(claim, names)
    join = np.minimum if claim.word == "and" else np.maximum
    return reduce(join, (robustness(part, names) for part in claim.parts))


class Soundwood(NamedTuple):
    binary: Path

    def run(self, *words: object) -> tuple[subprocess.CompletedProcess[str], float]:
        start, command = time.perf_counter(), [str(word) for word in (self.binary, *words)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done, time.perf_counter() - start

    def decide(self, *words: object) -> tuple[dict[str, Any], float]:
        """The first property's result, and the whole command's wall time."""
        done, seconds = self.run(*words, "--json")
        if done.returncode not in (0, 1, 3):
            raise SystemExit(f"{words}: {done.stderr}{done.stdout}")
        return json.loads(done.stdout)["properties"][0], seconds


class Problem:
    """One property of an experiment with a network."""

    def __init__(self, soundwood: Soundwood, file: Path, claim: dict[str, Any]) -> None:
        self.soundwood, self.file, self.claim = soundwood, file, claim
        self.system = tomllib.loads(file.read_text())["system"]
        box = self.system["reset"] | claim.get("initial", {})
        self.ranges = {name: ends for name, ends in box.items() if isinstance(ends, list)}
        self.conditions = {
            key: condition(ast.parse(claim[key].replace("^", "**"), mode="eval").body)
            for key in ("always", "at_end")
            if key in claim
        }

    def margin_from(self, start: Start) -> float:
        """The least robustness along a simulated run."""
        text = ",".join(f"{name}={value!r}" for name, value in start.items())
        options = ["--time=continuous", "--from", text, "--steps", self.claim["within"]]
        done = self.soundwood.run("simulate", self.file, *options)[0]
        # The last row has no controls.
        first, rows = re.sub(",(?=,)", ",nan", done.stdout).split("\n", 1)
        columns = first.split(",")[:-1]
        table = np.loadtxt(io.StringIO(rows), delimiter=",", usecols=range(len(columns)), ndmin=2)
        at = np.arange(len(table) * BETWEEN - BETWEEN + 1) / BETWEEN
        run = {name: np.interp(at, np.arange(len(table)), x) for name, x in zip(columns, table.T)}
        names = vars(np) | self.system.get("constants", {}) | run
        for name, text in self.system.get("define", {}).items():
            names[name] = eval(text.replace("^", "**"), names)
        since = {"always": self.claim.get("after", 0), "at_end": self.claim["within"]}
        binding = (
            robustness(claim, names)[run["period"] >= since[key]]
            for key, claim in self.conditions.items()
        )
        return float(np.concatenate(list(binding)).min())

    def starts(self) -> Iterator[Start]:
        lows, highs = zip(*self.ranges.values())
        drawn = np.random.default_rng(0).uniform(lows, highs, (DRAWS, len(lows))).tolist()
        for values in (*itertools.product(*self.ranges.values()), *drawn):
            yield dict(zip(self.ranges, values))

    def descend(self, start: Start) -> float:
        """The least margin that a pattern search finds from a start."""
        least = self.margin_from(start)
        for move, name, sign in itertools.product(MOVES, self.ranges, (-1, 1)):
            low, high = self.ranges[name]
            while True:
                value = min(max(start[name] + sign * move * (high - low), low), high)
                moved = start | {name: value}
                if moved == start or (margin := self.margin_from(moved)) >= least:
                    break
                start, least = moved, margin
        return least

    def decide(self, margin: float, folder: Path, timeout: float) -> tuple[dict[str, Any], float]:
        """The verdict on the property with every comparison tightened by `margin`."""
        tightened = {key: with_margin(part, margin) for key, part in self.conditions.items()}
        claim: dict[str, Any] = self.claim | tightened
        lines = [self.file.read_text().split("[[property]]")[0], "[[property]]"]
        lines += [f"initial.{name} = {ends}" for name, ends in claim.pop("initial", {}).items()]
        lines += [f"{key} = {json.dumps(value)}" for key, value in claim.items()]
        (folder / "claim.toml").write_text("\n".join(lines))
        policy = self.file.with_name(tomllib.loads(lines[0])["policy"])
        words = ["verify", folder / "claim.toml", "--policy", policy, "--timeout", timeout]
        return self.soundwood.decide(*words)


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.soundwood = args, folder, Soundwood(args.binary)

    def margins(self) -> None:
        """A proof is wrong if a simulated run fails, and a refutation if its own run does not."""
        header("Problem", "Margin", "True by 2%", "s", "False by 2%", "s", "Wrong")
        for file in sorted(self.args.shared.resolve().glob("arch-comp/*/network.toml")):
            for claim in tomllib.loads(file.read_text())["property"]:
                name = f"{file.parent.name}, {claim['name']}"
                if any(part in name for part in self.args.only):
                    row(name, *self.close_claims(Problem(self.soundwood, file, claim)))

    def close_claims(self, problem: Problem) -> list[object]:
        least = problem.descend(min(problem.starts(), key=problem.margin_from))
        for _ in range(RETRIES):
            asked = least - CLOSENESS * abs(least)
            true, true_seconds = problem.decide(asked, self.folder, self.args.timeout)
            if true["verdict"] != "refuted":
                break
            start = true["counterexample"]["initial"]
            if problem.margin_from(start) >= asked:
                break
            least = problem.descend(start)
        asked = least + CLOSENESS * abs(least)
        false, false_seconds = problem.decide(asked, self.folder, self.args.timeout)
        wrong = (true["verdict"] == "refuted") + (false["verdict"] == "proved")
        cells = [true["verdict"], f"{true_seconds:.2f}", false["verdict"], f"{false_seconds:.2f}"]
        return [f"{least:.4g}", *cells, wrong]

    def teachers(self) -> None:
        header("The mountain car's DQN, seed", "Verdict", "Proof, s", "With training, s")
        for seed in range(self.args.seeds):
            out = self.folder / f"teacher-{seed}"
            options: list[object] = ["--set=verify.subject=teacher", "--out", out]
            options += ["--seed", seed, "--timeout", self.args.timeout]
            result, seconds = self.soundwood.decide("run", "mountain-car", *options)
            row(seed, result["verdict"], f"{result['seconds']:.2f}", f"{seconds:.2f}")

    def limits(self) -> None:
        header("Input", "Exit status", "s", "Says")
        system, wide = self.folder / "steered.toml", Path(network(1024, self.folder / "wide.onnx"))
        system.write_text(steered(1_000_000))
        for timeout in 1, 4:
            done, seconds = self.soundwood.run(
                "verify", system, "--policy", wide, "--timeout", timeout
            )
            said = done.stdout.splitlines()[0]
            row(f"1,024 wide, `--timeout {timeout}`", done.returncode, f"{seconds:.2f}", said)
        half = self.folder / "half.onnx"
        half.write_bytes(wide.read_bytes()[: wide.stat().st_size // 2])
        faults = {"Truncated": (system, half), "2 inputs for 3 features": ("Pendulum-v1", wide)}
        for name, (experiment, policy) in faults.items():
            done, seconds = self.soundwood.run("verify", experiment, "--policy", policy)
            said = " ".join(done.stderr.replace(f"{self.folder}/", "").split())
            row(name, done.returncode, f"{seconds:.2f}", said)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["margins", "teachers", "limits"])
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the problems' names")
    parser.add_argument("--timeout", type=float, default=10, help="for each claim and teacher")
    parser.add_argument("--seeds", type=int, default=10, help="of teachers")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/soundwood")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        for part in args.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
