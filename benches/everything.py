"""Times every feature through the command line, Rust and Python, and beside its peer if it has one.

Run it on an idle machine, where the wheel and the peers are installed:

    cargo build --release --bins --examples
    pip install ./python stable-baselines3 sbx-rl scikit-learn safetensors stormpy onnx
    python benches/everything.py [--nusmv PYTHON]

It needs GNU time, and prints a Markdown table of wall times and peak memory.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from learning import PEER, header, row
from workloads import Job, jobs

BENCHES = Path(__file__).resolve().parent
# A job is repeated until it has had this many seconds or runs, and its best time counts.
SECONDS, RUNS = 1.0, 5
WRITERS = "train", "distill", "run", "sweep", "hybridize"
NOT_IN_PYTHON = "simulate", "hybridize"
PEERS = {
    "sbx": "SBX",
    "viper": "scikit-learn",
    "gymnasium": "Gymnasium",
    "storm": "Storm",
    "nusmv": "NuSMV",
}


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    printed: str

    def __str__(self) -> str:
        rounded = float(f"{self.seconds:.3g}")
        time = f"{rounded:g} s" if rounded >= 1 else f"{1000 * rounded:g} ms"
        return f"{time}, {self.megabytes:,.0f} MB"


def measure(command: list[object], out: Path, is_timed: bool) -> Measured:
    """The best of some runs. A command that `is_timed` prints its own seconds last."""
    runs: list[Measured] = []
    began = time.perf_counter()
    while len(runs) < RUNS and time.perf_counter() - began < SECONDS:
        shutil.rmtree(out, ignore_errors=True)
        # A child of this process would report this process's peak as its own.
        words = ["time", "--quiet", "--format=%M", *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode not in ((0,) if is_timed else (0, 1, 3)):
            raise SystemExit(f"{words}: {done.stderr}")
        seconds = float(done.stdout.split()[-1]) if is_timed else seconds
        runs.append(Measured(seconds, int(done.stderr.split()[-1]) / 1024, done.stdout))
    return min(runs)


def arguments(job: Job, out: Path | None) -> list[object]:
    if job.command == "export":
        return ["export", job.policy, "--to", "c"]
    files = {"--policy": job.policy, "--teacher": job.teacher, "--out": out}
    own: dict[str, list[object]] = {
        "verify": ["--json"],
        "run": ["--json"],
        "check": ["--json"],
        "largest": ["--of", "initial"],
        "eval": ["--episodes", job.count],
        "simulate": ["--steps", job.count],
        "hybridize": ["--cells", f"{job.count}x{job.count}"],
        "sweep": ["--depths", "1..8", "--seeds", f"101..{100 + job.count}"],
    }
    words = [job.command, job.experiment, *own.get(job.command, [])]
    words += [f"--set={key}={json.dumps(value)}" for key, value in job.set.items()]
    return words + [f"{option}={file}" for option, file in files.items() if file]


def bench(job: Job, folder: Path, options: argparse.Namespace) -> None:
    writes = job.report or job.command in WRITERS
    # The command line's files are kept, for later jobs to read.
    kept, scratch = folder / job.feature, folder / "scratch"
    line = arguments(job, kept if writes else None)
    shell = measure([options.build / "soundwood", *line], kept, is_timed=False)
    text = json.dumps(
        asdict(job) | {"out": str(scratch) if writes else None, "nusmv": options.nusmv}
    )

    def through(*command: object) -> Measured:
        return measure([*command, text], scratch, is_timed=True)

    rust, script = through(options.build / "examples/timed"), BENCHES / "timed.py"
    python = "" if job.command in NOT_IN_PYTHON else through(sys.executable, script, "package")
    beside = ["", ""]
    is_missing = {"nusmv": not options.nusmv, "viper": not PEER.exists()}
    if job.peer and not is_missing.get(job.peer):
        peer = through(sys.executable, script, job.peer)
        beside = [f"{PEERS[job.peer]}: {peer}", f"{peer.seconds / rust.seconds:,.1f}"]
    results = json.loads(shell.printed)["properties"] if "--json" in line else []
    verdicts = ", ".join(result["verdict"] for result in results)
    row(job.feature, job.size, verdicts, shell, rust, python, *beside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nusmv", help="a Python that has pynusmv")
    parser.add_argument("--only", nargs="+", help="features, as the table names them")
    parser.add_argument("--build", type=Path, default=BENCHES.parent / "target/release")
    options = parser.parse_args()
    header("Feature", "Input", "Verdict", "Command line", "Rust", "Python", "Peer", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for job in jobs(Path(folder)):
            if not options.only or job.feature in options.only:
                bench(job, Path(folder), options)


if __name__ == "__main__":
    main()
