"""Times other tools' own files, unchanged, beside Storm and NuSMV, in CPU seconds.

Usage: python benches/files.py [--nusmv PYTHON] [--binary FILE] [--shared DIR]
Needs `pip install stormpy==1.14.0`. PYTHON is an interpreter that has pynusmv. Our time is the whole
process's. The peers' leave out Python's start-up, and Storm's defaults give no error bound.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from exact import ROOT, run

REPEATS = 3

Row = tuple[str, float, float]


def storm(data: Path, case: dict[str, Any]) -> float:
    import stormpy

    constants = ",".join(f"{name}={json.dumps(value)}" for name, value in case["constants"].items())
    start = time.process_time()
    program = stormpy.parse_prism_program(str(data / case["model"]))
    text = (data / case["properties"]).read_text()
    listed = stormpy.parse_properties_for_prism_program(text, program)
    program, listed = stormpy.preprocess_symbolic_input(program, listed, constants)
    wanted = [each for each in listed if each.name in case["expected"]]
    model = stormpy.build_model(program.as_prism_program(), wanted)
    for each in wanted:
        stormpy.model_checking(model, each, only_initial_states=True)
    return time.process_time() - start


def ours(binary: Path, *words: object) -> float:
    return min(run(binary, "verify", *words, "--threads=1")[1] for _ in range(REPEATS))


def prism(binary: Path, data: Path) -> Iterator[Row]:
    for case in json.loads((data / "expected.json").read_text()):
        # Neither tool can list its half a billion initial states.
        if case["model"] == "bluetooth.prism":
            continue
        constants = case["constants"].items()
        sets = [f"--set=env.constants.{name}={json.dumps(value)}" for name, value in constants]
        own = ours(binary, data / case["model"], "--properties", data / case["properties"], *sets)
        yield case["model"], own, storm(data, case)


def smv(binary: Path, data: Path, nusmv: str) -> Iterator[Row]:
    for file in sorted(data.glob("*.smv")):
        command = [nusmv, str(ROOT / "benches/nusmv.py"), str(file), "--own"]
        outputs = [subprocess.check_output(command, text=True) for _ in range(REPEATS)]
        yield file.name, ours(binary, file), min(float(out.split()[-1]) for out in outputs)


def table(peer: str, measured: Iterator[Row]) -> None:
    rows = list(measured)
    rows.append(("In all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    print(f"| File | soundwood ms | {peer} ms | Ratio |\n|---|---|---|---|")
    for name, own, theirs in rows:
        print(f"| {name} | {own * 1e3:.0f} | {theirs * 1e3:.0f} | {theirs / own:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nusmv")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/soundwood")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    options = parser.parse_args()
    if options.nusmv:
        table("NuSMV", smv(options.binary, options.shared / "smv", options.nusmv))
    table("Storm", prism(options.binary, options.shared / "qvbs"))


if __name__ == "__main__":
    main()
