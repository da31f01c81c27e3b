import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import soundwood

ROOT = Path(__file__).parents[2]
TANK = ROOT / "experiments" / "starter.toml"
WALK = {
    "system": {
        "state": ["x"],
        "actions": [{"name": "down", "u": -0.1}, {"name": "up", "u": 0.1}],
        "next": {"x": "x + u"},
        "reset": {"x": np.array([-1, 1])},
        "reward": "-abs(x)",
        "max_steps": 20,
    },
    "property": [{"name": "bounded", "always": "abs(x) <= 1.15", "within": 20}],
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_run_is_the_installed_commands():
    result = soundwood.run(TANK, seed=1)
    assert os.listdir() == []
    command = [Path(sys.executable).with_name("soundwood"), "run", TANK, "--json"]
    done = subprocess.run([*command, "--seed=1", "--out=cli"], capture_output=True, check=False)
    assert done.returncode == 0 and result.proved
    assert json.loads(done.stdout)["train"]["curve"] == result["train"]["curve"]
    assert soundwood.Tree.load("cli") == result.tree
    assert soundwood.verify("cli").verdicts == {"in-band": "proved", "fills": "proved"}
    assert soundwood.evaluate("cli", episodes=7)["eval"]["episodes"] == 7
    assert soundwood.distill("cli").tree == result.tree
    assert "in-band: proved" in repr(result) and "&lt;svg" in result._repr_html_()


def test_stages_hand_on_their_results():
    trained = soundwood.train(TANK, set={"train": {"steps": 3000}})
    assert trained["train"]["steps"] == 3000 and not trained.proved
    assert soundwood.evaluate(TANK, trained)["eval"]["return"] == pytest.approx(
        trained["train"]["return"]
    )
    distilled = soundwood.distill(TANK, trained.teacher, set={"distill.depth": 1}, out="tank")
    assert distilled.tree.depth == 1 and (distilled.folder / "report.html").exists()
    swept = soundwood.sweep(TANK, depths=np.arange(1, 3), teacher=trained, out="grid")
    assert len(swept["cells"]) == 2 and "&lt;svg" in swept._repr_html_()


def test_a_dict_is_an_experiment_and_a_function_a_teacher():
    result = soundwood.run(WALK, teacher=lambda x: (x[:, 0] < 0).astype(int), out="walk")
    assert result.proved and repr(result).startswith("teacher: return")
    assert result.tree.predict([[-0.5], [0.5]])[0].tolist() == [1, 0]
    assert soundwood.verify("walk").proved
    away = soundwood.distill(WALK, lambda x: np.hstack([-x, x])).tree
    assert soundwood.verify(WALK, away).verdicts == {"bounded": "refuted"}


def test_errors_are_ordinary():
    with pytest.raises(FileNotFoundError):
        soundwood.run("missing.toml")
    with pytest.raises(ValueError, match="steps"):
        soundwood.run("cart-pole", set={"train.stepz": 5})
    with pytest.raises(TypeError, match="sead"):
        soundwood.run("cart-pole", sead=5)
    with pytest.raises(ZeroDivisionError):
        soundwood.distill(WALK, lambda x: 1 / 0)
    with pytest.raises(ValueError, match="chose 2"):
        soundwood.distill(WALK, lambda x: np.full(len(x), 2))
    with pytest.raises(ValueError, match="shape"):
        soundwood.distill(WALK, lambda x: np.zeros((len(x), 5)))


def test_other_threads_run_and_ctrl_c_stops_it():
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        soundwood.train(TANK, set={"train.steps": 10**7})
    assert time.monotonic() - start < 30


def test_ctrl_c_stops_an_episode_that_would_take_days():
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        changes = {"system.max_steps": 10**14, "system.terminate": "false", "train.steps": 100}
        soundwood.train(TANK, set=changes)


def test_results_and_teachers_are_pickled():
    result = soundwood.run(TANK)
    copy = pickle.loads(pickle.dumps(result))
    assert (dict(copy), copy.tree, copy.settings) == (dict(result), result.tree, result.settings)
    assert (repr(copy), copy.report()) == (repr(result), result.report())
    rows = np.linspace(0, 3, 50).reshape(-1, 1)
    for teacher in copy.teacher, pickle.loads(pickle.dumps(result.teacher)):
        np.testing.assert_array_equal(teacher.predict(rows)[0], result.teacher.predict(rows)[0])


def test_a_policy_in_set_takes_the_place_of_a_saved_runs_own(tmp_path):
    run = soundwood.run(TANK, out=tmp_path / "run")
    stuck = {"format": 1, "features": [], "actions": run.tree.actions, "root": {"action": 0}}
    (tmp_path / "stuck.json").write_text(json.dumps(stuck))
    again = soundwood.verify(run.folder, set={"policy": tmp_path / "stuck.json"})
    assert run.proved and "refuted" in again.verdicts.values()


def test_a_run_is_checked_and_its_starts_are_scaled():
    tree = {"feature": 0, "threshold": 0, "le": {"action": 1}, "gt": {"action": 0}}
    names = {"format": 1, "features": ["x"], "actions": ["down", "up"]}
    Path("tree.json").write_text(json.dumps({**names, "root": tree}))
    result = soundwood.verify(WALK, "tree.json", out="run")
    assert soundwood.check(result).proved
    for found in (
        soundwood.largest("run", of="initial"),
        soundwood.largest(WALK, result.tree, of="initial"),
    ):
        proved, refuted = found.factors["bounded"]
        assert proved <= 1.15 <= refuted <= 1.01 * proved
    Path("run/certificates/bounded.cert").unlink()
    assert soundwood.check("run")["properties"][0]["cause"] == "missing"
    with pytest.raises(ValueError, match="one of"):
        soundwood.largest("run", of="wind")


def test_mlflow_holds_settings_curves_verdicts_and_files(tmp_path):
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    result = soundwood.run(TANK)
    run_id, client = result.log_to_mlflow(), mlflow.MlflowClient()
    data = client.get_run(run_id).data
    assert data.params["train.gamma"] == "0.9" and data.tags["verdict.in-band"] == "proved"
    assert data.metrics["distill.return"] == result["distill"]["return"]
    curve = client.get_metric_history(run_id, "curve.return")
    assert [point.step for point in curve] == [point["step"] for point in result["train"]["curve"]]
    assert soundwood.Tree.load(client.download_artifacts(run_id, "tree.json")) == result.tree


MANUAL = "".join(
    page.read_text(encoding="utf-8")
    for folder in ("", "docs", "results")
    for page in sorted((ROOT / folder).glob("*.md"))
)


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))
def test_the_manuals_examples_run(code):
    Path("tank.toml").write_text(TANK.read_text())
    exec(code, {})  # noqa: S102
