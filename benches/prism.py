"""Benchmark probabilistic checking beside Storm (`pip install stormpy==1.14.0`).

Needs `cargo build --release`. Every figure is the CPU time or peak memory of one process, except
that Storm's time leaves out Python's start-up. Prints Markdown tables.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

BINARY = Path(__file__).resolve().parent.parent / "target/release/soundwood"


class Measured(NamedTuple):
    result: Any
    seconds: float
    megabytes: float


def measure(command: list[str]) -> Measured:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    # Storm writes its warnings to standard output too.
    result = json.loads(output[output.index("{") :])
    return Measured(result, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def queries(case: dict[str, Any]) -> list[str]:
    return [each["property"] for each in case.get("properties", [case])]


def soundwood(reference: Path, case: dict[str, Any], command: str, *options: str) -> Measured:
    lines = ["[env]", f"file = {json.dumps(str(reference / case['model']))}"]
    lines += [f"constants.{name} = {value}" for name, value in case["constants"].items()]
    for query in queries(case):
        lines += ["[[property]]", f"pctl = {json.dumps(query)}"]
        if view := case.get("permissive"):
            lines.append(f"permissive.{view['feature']} = [{view['from']}, {view['to']}]")
        if view := case.get("remap"):
            lines.append(f"remap.{view['feature']} = {view['map']}")
    if "policy" in case:
        options += ("--policy", str(reference / case["policy"]))
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(*lines, sep="\n", file=file, flush=True)
        return measure([str(BINARY), command, file.name, "--json", *options])


def storm(reference: Path, case: dict[str, Any]) -> Measured:
    run = measure([sys.executable, __file__, str(reference), "--storm", json.dumps(case)])
    return run._replace(seconds=run.result["seconds"])


def guards(tree: dict[str, Any], booleans: set[str]) -> str:
    """The tree as one more module, which allows only the action that it picks."""

    def picks(node: dict[str, Any], action: int) -> str:
        if "action" in node:
            return str(node["action"] == action).lower()
        name = tree["features"][node["feature"]]
        value = f"({name} ? 1 : 0)" if name in booleans else name
        low, high = picks(node["le"], action), picks(node["gt"], action)
        return f"({value} <= {node['threshold']} ? {low} : {high})"

    root, actions = tree["root"], enumerate(tree["actions"])
    commands = "".join(f"[{name}] {picks(root, at)} -> true;\n" for at, name in actions)
    return f"\nmodule tree_policy\n{commands}endmodule\n"


def run_storm(reference: Path, case: dict[str, Any]) -> dict[str, Any]:
    """Builds and checks with Storm's defaults, which give no error bound."""
    import stormpy

    source = reference / case["model"]
    text, formulas = source.read_text(), queries(case)
    if "policy" in case:
        modules = stormpy.parse_prism_program(str(source)).modules
        booleans = {each.name for module in modules for each in module.boolean_variables}
        text += guards(json.loads((reference / case["policy"]).read_text()), booleans)
        # Storm is much faster on a chain that is declared as one.
        if case.get("kind") != "mdp":
            text = re.sub(r"^mdp\b", "dtmc", text, flags=re.MULTILINE)
    constants = ",".join(f"{name}={value}" for name, value in case["constants"].items())
    with tempfile.NamedTemporaryFile("w", suffix=".prism") as file:
        print(text, file=file, flush=True)
        start = time.process_time()
        program = stormpy.parse_prism_program(file.name)
    program = stormpy.preprocess_symbolic_input(program, [], constants)[0].as_prism_program()
    properties = stormpy.parse_properties_for_prism_program(";".join(formulas), program)
    model = stormpy.build_model(program, properties)
    first = model.initial_states[0]
    values = [stormpy.model_checking(model, each).at(first) for each in properties]
    seconds = time.process_time() - start
    return {"seconds": seconds, "states": model.nr_states, "value": values[0]}


def small(reference: Path, cases: list[dict[str, Any]]) -> None:
    print("| Case | States | soundwood ms | Storm ms | Ratio |\n|---|---|---|---|---|")
    for case in cases:
        # A module of guards expresses neither the fallback rule nor the transformations.
        if "policy" in case and (case.get("fallback_states") != 0 or "remap" in case):
            continue
        ours, peer = soundwood(reference, case, "verify"), storm(reference, case)
        assert ours.result["properties"][0]["states"] == peer.result["states"], case["id"]
        times = f"{ours.seconds * 1e3:.0f} | {peer.seconds * 1e3:.0f}"
        print(f"| {case['id']} | {case['states']} | {times} | {peer.seconds / ours.seconds:.1f} |")


def large(reference: Path, case: dict[str, Any], storm_side: int) -> None:
    def row(name: str, run: Measured) -> None:
        found = run.result.get("properties", [run.result])[0]
        figures = f"{run.seconds:.1f} | {run.megabytes:.0f}"
        print(f"| {name} | {found['states']} | {found['value']} | {figures} |", flush=True)

    def grid(side: int) -> dict[str, Any]:
        return case | {"constants": case["constants"] | {"xMax": side - 1, "yMax": side - 1}}

    print("| Run | States | Expected steps | CPU s | Peak MB |\n|---|---|---|---|---|")
    row(f"{storm_side}x{storm_side}, tree, Storm", storm(reference, grid(storm_side)))
    for side in sorted({storm_side, 10, 12}):
        row(f"{side}x{side}, tree", soundwood(reference, grid(side), "verify"))
    bare = {key: value for key, value in grid(10).items() if key != "policy"}
    for width in (64, 256):
        with tempfile.TemporaryDirectory() as out:
            sets = [f"--set=train.net_arch=[{width},{width}]", "--set=train.steps=30000"]
            soundwood(reference, bare, "train", "--out", out, *sets)
            run = soundwood(reference, bare, "verify", "--policy", f"{out}/teacher.safetensors")
            row(f"10x10, {width}-{width} DQN", run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder of expected.json")
    parser.add_argument("--large", action="store_true", help="the million-state grids")
    parser.add_argument("--storm-side", type=int, default=10, help="the grid that Storm gets")
    parser.add_argument("--storm", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    reference = arguments.reference.resolve()
    expected = json.loads((reference / "expected.json").read_text())
    if arguments.storm:
        print(json.dumps(run_storm(reference, arguments.storm)))
    elif arguments.large:
        large(reference, expected["timed"][1], arguments.storm_side)
    else:
        small(reference, expected["cases"])


if __name__ == "__main__":
    main()
