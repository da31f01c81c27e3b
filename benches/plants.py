"""Prove and check the reference plants: given trees, hard cases, networks, and our own.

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


def problems(shared: Path) -> Iterator[tuple[str, list[object]]]:
    for tree in sorted(shared.glob("problems/*.tree.json")):
        name = tree.name.removesuffix(".tree.json")
        yield f"problems/{name}", [tree.with_name(f"{name}.toml"), "--policy", tree]
    for tree in sorted(shared.glob("continuous/*.tree.json")):
        name = tree.name.removesuffix(".tree.json")
        env = "MountainCarContinuous-v0" if name.startswith("car") else "Pendulum-v1"
        yield f"continuous/{name}", [env, "--policy", tree]
    for pattern in ["hard/*.toml", "arch-comp/*/tree.toml", "arch-comp/*/network.toml"]:
        for case in sorted(shared.glob(pattern)):
            yield str(case.relative_to(shared).with_suffix("")), [case]
    for case in sorted(ROOT.glob("benches/disturbed/*.toml")):
        yield f"disturbed/{case.stem}", [case]


def properties(*command: object) -> list[dict[str, Any]]:
    done = subprocess.run([*map(str, command), "--json"], stdout=subprocess.PIPE, check=False)
    found: list[dict[str, Any]] = json.loads(done.stdout)["properties"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the problems' names")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/soundwood")
    args = parser.parse_args()
    print("| Problem | Property | Verdict | Method | Prove, s | Check, s |\n" + "|---" * 6 + "|")
    for name, arguments in problems(args.shared.resolve()):
        if not any(part in name for part in args.only):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch) / "run"
            found = properties(args.binary, "verify", *arguments, "--out", out)
            for result, checked in zip(found, properties(args.binary, "check", out), strict=True):
                if checked["verdict"] != result["verdict"]:
                    raise SystemExit(f"{name}: its certificate does not check")
                times = [f"{timed['seconds']:.3f}" for timed in (result, checked)]
                row = [name, result["name"], result["verdict"], result.get("method", ""), *times]
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
