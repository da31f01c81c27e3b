"""Breaks the verifier on purpose, in one way at a time, and checks that its tests fail each time.

A copy of the workspace is built once, with every break behind a switch. With `--dry`, this only
checks that each break still fits the code.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CHECKERS = ["markov", "ltl", "planar"]

# For each file of `verifier/src`: what is wrong, the code in which «…» is replaced, and by what.
BREAKS = {
    "arithmetic/round.rs": [
        ("intervals round inward", "«direction * i64::from(step)»", "-direction * i64::from(step)"),
        ("intervals round to nearest", "next_up_if(«error > 0.0», sum)", "false"),
        ("sums have no rounding error", "«f64::from(count as u32 + 2)» * UNIT", "0.0"),
    ],
    "arithmetic/elementary.rs": [
        ("a sine is taken as exact", "«computed.next_up().next_up()»", "computed"),
    ],
    "arithmetic/interval.rs": [
        (
            "a literal is its nearest double",
            "None => «Self::beside(value.nearest(), &ratio(value))»",
            "Self::point(value.nearest())",
        ),
    ],
    "arithmetic/models.rs": [
        (
            "a function's remainder is dropped",
            "coefficients[degree + 1] * «last_power»",
            "Ball::default()",
        ),
        ("a product's high terms are dropped", "up(remainder + «dropped» +", "0.0"),
    ],
    "arithmetic/generators.rs": [
        ("old error terms are dropped", "q * «up(extent)»", "0.0"),
    ],
    "step/flow.rs": [
        (
            "the remainder in time is dropped",
            "«self.remainder[variable] * last_power»",
            "Ball::default()",
        ),
        ("a stride is not validated", "if «used < 0.99» {", "true"),
    ],
    "step/tiles.rs": [
        ("cells skip the time between instants", "if «rate.lo >= 0.0 || rate.hi <= 0.0» {", "true"),
        ("a tile is taken as affine", "up(«curve.radius» + rounding(1, size))", "0.0"),
    ],
    "step/state.rs": [
        ("an overflow goes unnoticed", "all(|&range| «finite.contains(range)»)", "true"),
    ],
    "problem/rules.rs": [
        (
            "the cast to float32 is forgotten",
            "«rounding_boundary(largest_f32_at_most(threshold))»; let level",
            "(threshold, Side::Low)",
        ),
        ("sensor noise is forgotten", "match «noise[sensor].hi» {", "0.0"),
    ],
    "problem/mod.rs": [
        (
            "the simulator's rounding is forgotten",
            "(false, _) => «Arithmetic::Simulated»",
            "Arithmetic::Real",
        ),
        ("late overflows are not looked for", "«may_overflow».then", "false"),
        (
            "disturbances are zero",
            "Input::Disturbance(i) => «self.system.disturbances[i].1»",
            "Range::point(0.into())",
        ),
        (
            "only the first box of starts counts",
            ".map(|start| enclosed(«start», 0..carried))",
            "&property.initial[0]",
        ),
    ],
    "problem/slice.rs": [
        (
            "a variable that blows up is dropped",
            "«untamed(system, equations, &kept, time, last_index)»",
            "Vec::new()",
        ),
    ],
    "problem/stage.rs": [
        ("time stands still", "«self.last_index.max(first)»", "first"),
        ("every action is the first", "«(self.dynamics.len() - 1) as f64»", "0.0"),
    ],
    "pieces/check.rs": [
        (
            "pieces skip the time between instants",
            "«always.truth(tube, self.values) == Some(true)» || {",
            "true",
        ),
    ],
    "pieces/piece.rs": [
        ("one side of a threshold is lost", "«self.aside.push(others)»;", "drop(others)"),
    ],
    "pieces/follow/mod.rs": [
        (
            "the horizon ends a period early",
            "let last = «period == self.problem.end()»;",
            "period + 1 >= self.problem.end()",
        ),
        (
            "`after` binds a period late",
            "«self.piece.period >= self.problem.property.after»",
            "self.piece.period > self.problem.property.after",
        ),
    ],
    "cells/explore/mod.rs": [
        ("a piece outside the cells is dropped", "«!footprint.is_within(marks)»", "false"),
    ],
    "hulls/mod.rs": [
        (
            "a box that grew is not followed again",
            "«!parts::holds(known, &part)»",
            "known[0].lo > known[0].hi",
        ),
    ],
    "boxes.rs": [
        ("the safe set is taken as invariant", "«self.truth(next) == Some(true)»", "true"),
    ],
    "exact/cases.rs": [
        ("`<` is read as `<=`", "below_zero(«operator == Operator::Less»)", "false"),
    ],
    "refute/confirm.rs": [
        (
            "a counterexample is not confirmed",
            "let (failing, actions) = «result»?;",
            "result.or(Ok(((Clause::Always, latest, 0.0), Vec::new())))",
        ),
    ],
    "../../checkers/markov/src/solve.rs": [
        ("a probability's guess is trusted", "«above(image, error) <= value»", "true"),
    ],
    "../../checkers/planar/src/cycle.rs": [
        ("a spiral is not followed", "«self.skip(edge, span, side, steps).is_some()»", "true"),
    ],
    "../../checkers/ltl/src/search.rs": [
        (
            "only one step from the first states counts",
            "self.core_within(space, «self.reachable(space)?»)",
            "space.or(&self.first, &space.after(&self.first, &self.steps)?)?",
        ),
    ],
}

QUIET = "#![allow(unused_parens)]\n"
SWITCH = """
fn broken(number: usize) -> bool {
    static CHOSEN: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("BROKEN").ok()?.parse().ok());
    *CHOSEN == Some(number)
}
"""


def pattern(code: str) -> str:
    """Matches `code` however it is laid out."""
    return r"\s*".join(map(re.escape, re.findall(r"\w+|\S", code)))


def broken_sources() -> tuple[list[str], dict[str, str]]:
    """The breaks' names, and each file with its breaks switched in."""
    names: list[str] = []
    roots = ["lib.rs", *(f"../../checkers/{name}/src/lib.rs" for name in CHECKERS)]
    sources = {root: QUIET + (ROOT / "verifier/src" / root).read_text() + SWITCH for root in roots}
    for file, breaks in BREAKS.items():
        text = (ROOT / "verifier/src" / file).read_text()
        for name, code, wrong in breaks:
            before, right, after = map(pattern, re.split("[«»]", code))
            found = list(re.finditer(rf"{before}\s*({right})\s*{after}", text))
            if len(found) != 1:
                raise SystemExit(f"{file} has {len(found)} places for: {name}")
            choice = f"(if crate::broken({len(names)}) {{ {wrong} }} else {{ {found[0][1]} }})"
            text = text[: found[0].start(1)] + choice + text[found[0].end(1) :]
            names.append(name)
        sources[file] = text
    return names, sources


def build(sources: dict[str, str], copy: Path) -> list[str]:
    """Builds the verifier's tests in a copy of the workspace, and returns their programs."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("target", ".git", "results"))
    for file, text in sources.items():
        (copy / "verifier/src" / file).write_text(text)
    command = ["cargo", "test", "-p", "soundwood-verifier", "--no-run"]
    command += [f"--package=soundwood-{name}" for name in CHECKERS]
    command += ["--message-format=json-render-diagnostics", f"--target-dir={ROOT}/target/mutants"]
    printed = subprocess.check_output(command, cwd=copy, text=True)
    return [path for line in printed.splitlines() if (path := json.loads(line).get("executable"))]


def failures(programs: list[str], number: int | None) -> list[str]:
    """The tests that fail. The slow random one runs only if no other does."""
    for choice in ["--skip", "random::"], ["random::"]:
        for program in programs:
            environment = os.environ | {"BROKEN": str(number)}
            command = [program, *choice]
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, check=False
            )
            if done.returncode:
                return re.findall(r"^test (\S+) \.\.\. FAILED", done.stdout, re.MULTILINE)
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for the breaks' names")
    options = parser.parse_args()
    names, sources = broken_sources()
    if options.dry:
        return
    programs = build(sources, ROOT / "target/mutants/soundwood")
    if failed := failures(programs, None):
        raise SystemExit(f"these fail with nothing broken: {failed}")
    missed = 0
    for number, name in enumerate(names):
        if re.search(options.only, name):
            failed = failures(programs, number)
            missed += not failed
            caught = f"{len(failed)} fail, such as {failed[0]}" if failed else "NOT CAUGHT"
            print(f"{name}: {caught}", flush=True)
    sys.exit(missed > 0)


if __name__ == "__main__":
    main()
