"""Times the LTL and the planar checks on the reference data, beside NuSMV where it is installed.

Usage: python benches/exact.py [--nusmv PYTHON] [--binary FILE] [--shared DIR]
PYTHON is an interpreter that has pynusmv. Without one, NuSMV's times are those recorded with the data.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
REPEATS = 5


def run(binary: Path, *words: object) -> tuple[str, float]:
    """A command's output, and its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([binary, *map(str, words)], capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1, 3):
        raise SystemExit(done.stderr + done.stdout)
    return done.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def verify(binary: Path, folder: Path, model: Path, claims: list[str]) -> list[dict[str, Any]]:
    """Each claim's quickest result, with the CPU seconds of that whole command."""
    file = folder / "experiment.toml"
    tables = "".join(f"[[property]]\n{claim}\n" for claim in claims)
    file.write_text(f"[env]\nfile = {json.dumps(str(model))}\n{tables}")
    runs = [run(binary, "verify", file, "--json") for _ in range(REPEATS)]
    results = [[dict(p, whole=cpu) for p in json.loads(out)["properties"]] for out, cpu in runs]
    return [min(same, key=lambda result: result["seconds"]) for same in zip(*results)]


def temporal(binary: Path, folder: Path, data: Path, nusmv: str | None) -> None:
    specs = json.loads((data / "expected.json").read_text())["specs"]
    ratios, whole_ratios = [], []
    for model in sorted({spec["model"] for spec in specs}):
        own = [spec for spec in specs if spec["model"] == model]
        peer = [spec["nusmv_cpu_s"] for spec in own]
        built = [0.0] * len(own)
        if nusmv:
            command = [nusmv, str(ROOT / "benches/nusmv.py"), str(data / model)]
            formulas = "\n".join(spec["ltl"] for spec in own)
            lines = subprocess.check_output(command, input=formulas, text=True).splitlines()
            rows = [line.split() for line in lines if line.startswith("result")]
            peer, built = ([float(row[column]) for row in rows] for column in (2, 3))
        claims = [f"ltl = {json.dumps(spec['ltl'])}" for spec in own]
        results = verify(binary, folder, data / model, claims)
        for spec, result, theirs, building in zip(own, results, peer, built, strict=True):
            assert result["verdict"] == ("proved" if spec["holds"] else "refuted")
            ours = result["seconds"]
            ratios.append(theirs / ours)
            whole_ratios.append((theirs + building) / ours)
            times = f"{ours * 1e3:7.2f} ms, NuSMV {theirs * 1e3:7.1f} ms, {ratios[-1]:5.1f} times"
            print(f"{model:19} {spec['id']:18} {times}")
    ratios.sort()
    source = "measured now" if nusmv else "as recorded"
    print(f"NuSMV ({source}): least ratio {ratios[0]:.1f}, median {ratios[len(ratios) // 2]:.1f}")
    if nusmv:
        print(f"with NuSMV's time to build the model: least ratio {min(whole_ratios):.1f}")

    with zipfile.ZipFile(data / "complete-policy.json.zip") as archive:
        table = archive.extract("complete-policy.json", folder)
    out, cpu = run(binary, "export", table, "--to", "dnf")
    print(f"the complete table, loaded and minimised: {cpu:.2f} s, {out.count('(')} terms")


def claim(source: tuple[list[str], object], target: tuple[list[str], object]) -> str:
    places = [f"{{ edge = {json.dumps(edge)}, at = {at} }}" for edge, at in (source, target)]
    return f"from = {places[0]}\nto = {places[1]}"


def show(name: str, result: dict[str, Any]) -> None:
    times = f"{result['seconds'] * 1e3:8.2f} ms, whole command {result['whole'] * 1e3:6.0f} ms"
    print(f"{name:34} {result['verdict']:8} {times}")


def planar(binary: Path, folder: Path, data: Path) -> None:
    for query in json.loads((data / "expected.json").read_text())["queries"]:
        source, target = ((query[key]["edge"], query[key]["interval"]) for key in ("from", "to"))
        [result] = verify(binary, folder, data / query["graph"], [claim(source, target)])
        assert (result["verdict"] == "refuted") == query["reachable"]
        show(query["id"], result)

    spiral = ROOT / "experiments/spiral.graph"
    outwards = claim((["o", "e"], 0.2), (["o", "e"], [0.6, 0.7]))
    show("a spiral of 1,098,613 turns", verify(binary, folder, spiral, [outwards])[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nusmv")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/soundwood")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        temporal(options.binary, Path(folder), options.shared.resolve() / "uav", options.nusmv)
        planar(options.binary, Path(folder), options.shared.resolve() / "planar")


if __name__ == "__main__":
    main()
