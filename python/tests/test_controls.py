import json
import math
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import soundwood

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
CONTINUOUS = ["Pendulum-v1", "MountainCarContinuous-v0"]
PLANE = {
    "system": {
        "state": ["x", "y"],
        "controls": {"u": [-0.5, 0.25], "w": [-1, 1]},
        "next": {"x": "x + u", "y": "y + w"},
        "reset": {"x": [-2, 2], "y": [-2, 2]},
        "reward": "-abs(x)",
    },
    "property": [{"name": "bounded", "always": "abs(x) <= 2.1 and abs(y) <= 2.1", "within": 5}],
}


def law(sign=-1):
    """Its features and its controls are both in the opposite order to the system's."""
    root = {"gain": [[sign * 0.5, 0.125], [0.125, sign * 0.5]], "offset": [0, 0]}
    tree = {"format": 2, "features": ["y", "x"], "controls": ["w", "u"], "root": root}
    return soundwood.Tree.from_json(json.dumps(tree))


@pytest.mark.parametrize("name", CONTINUOUS)
def test_it_matches_gymnasium_seed_for_seed(name):
    ours, theirs = gymnasium.make(f"soundwood/{name}"), gymnasium.make(name)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert ours.spec.reward_threshold == theirs.spec.reward_threshold
    for seed in range(6):
        seen = ours.reset(seed=seed)[0]
        np.testing.assert_array_equal(seen, theirs.reset(seed=seed)[0])
        ours.action_space.seed(seed)
        ended = False
        while not ended:
            action = ours.action_space.sample()
            # Pushing along the motion takes the car to the wall and the flag.
            action = np.copysign(action, seen[-1]) if seed % 2 else action
            found, expected = ours.step(action), theirs.step(action)
            np.testing.assert_array_equal(seen := found[0], expected[0])
            # NumPy squares a `float32` torque by `powf`, which may round the other way.
            assert found[1] == pytest.approx(expected[1], abs=1e-9)
            assert found[2:] == expected[2:]
            ended = any(found[2:4])


def test_a_systems_controls_are_a_box_and_are_clipped():
    env, envs = soundwood.Env(PLANE), soundwood.VectorEnv(PLANE, 3)
    box = Box(np.float32([-0.5, -1]), np.float32([0.25, 1]))
    assert env.action_space == envs.single_action_space == box
    env.reset()
    env.state = [0, 0]
    assert env.step([9, -0.5])[0].tolist() == [0.25, -0.5]
    before = envs.reset(seed=0)[0]
    moved = envs.step(np.array([[9, 0, -9], [0.5, -9, 0]]).T)[0] - before
    np.testing.assert_allclose(moved, [[0.25, 0.5], [0, -1], [-0.5, 0]], atol=1e-6)


def test_bad_controls_raise():
    env, envs = soundwood.Env(PLANE), soundwood.VectorEnv(PLANE, 3)
    for each, good in (env, np.zeros(2)), (envs, np.zeros((3, 2))):
        with pytest.raises(ValueError, match="reset"):
            each.step(good)
        each.reset()
        for bad in 0, good[:1], np.zeros((2, 3)):
            with pytest.raises(ValueError, match="shape"):
                each.step(bad)
        with pytest.raises(ValueError, match="NaN"):
            each.step(good + math.nan)


def test_controls_are_learnt_and_their_teacher_predicts():
    result = soundwood.distill(PLANE, set={"train.steps": 3000, "system.max_steps": 20})
    teacher = pickle.loads(pickle.dumps(result.teacher))
    assert teacher.controls == result.tree.controls == {"u": (-0.5, 0.25), "w": (-1, 1)}
    for policy in teacher, result.tree:
        pushes = policy.predict([[-1.5, 0], [1.5, 0]])[0][:, 0]
        np.testing.assert_allclose(pushes, [0.25, -0.5], atol=0.1)


def test_a_function_is_repaired_and_swept_but_not_saved(tmp_path):
    def careless(rows):
        return np.stack([-0.5 * rows[:, 0], 0.1 + 0 * rows[:, 1]], axis=1)

    result = soundwood.run(PLANE, teacher=careless, out=tmp_path / "run")
    assert result["distill"]["repair"]["plain"]["properties"][0]["verdict"] == "refuted"
    assert result.proved and soundwood.check(tmp_path / "run").proved
    with pytest.raises(ValueError, match="function"):
        soundwood.distill(PLANE, tmp_path / "run")
    with pytest.raises(ValueError, match="2 controls for each"):
        soundwood.distill(PLANE, lambda rows: rows[:, 0])
    swept = soundwood.sweep(PLANE, depths=[0, 1], teacher=careless, out=tmp_path / "sweep")
    assert [cell["leaves"] for cell in swept["cells"]] == [1, 1]


def test_a_tree_predicts_controls_and_clips_them_once_it_is_matched():
    free = law()
    assert free.actions == [] and free.controls["u"] == (-math.inf, math.inf)
    assert free.predict([0, 4])[0].tolist() == [0.5, -2]
    matched = free.for_experiment(PLANE)
    for tree in matched, pickle.loads(pickle.dumps(matched)):
        assert tree == matched and tree.features == ["x", "y"]
        assert tree.controls == {"u": (-0.5, 0.25), "w": (-1, 1)}
        controls = tree.predict([[4, 0], [0, 4], [0.5, 0]])[0]
        assert controls.dtype == np.float32
        assert controls.tolist() == [[-0.5, 0.5], [0.25, -1], [-0.25, 0.0625]]
    assert soundwood.Tree.from_json(matched.export("json")) != matched
    with pytest.raises(ValueError, match="features are x, y"):
        matched.predict([1, 2, 3])


def test_a_runs_tree_keeps_its_ranges(tmp_path):
    result = soundwood.verify(PLANE, law(), out=tmp_path)
    assert result.proved and soundwood.check(result).proved
    assert soundwood.verify(PLANE, law(+1)).verdicts == {"bounded": "refuted"}
    assert "u to [-0.5, 0.25]" in result.report()
    copy = pickle.loads(pickle.dumps(result))
    for tree in result.tree, copy.tree, soundwood.Tree.load(tmp_path):
        assert tree.predict([4, 0])[0].tolist() == [-0.5, 0.5]
        assert "0.25" in tree.export("python")
    assert "0.25" not in law().export("python")


def test_a_network_is_verified_and_predicts_but_is_not_exported():
    experiment, file = EXPERIMENTS / "network.toml", EXPERIMENTS / "network.onnx"
    result = soundwood.verify(experiment, policy=str(file))
    assert result.proved and "The network" in result.report()
    assert soundwood.verify(experiment, soundwood.Tree.load(file)).proved
    network = pickle.loads(pickle.dumps(result.tree))
    assert network.controls == {"torque": (-5, 5)} and "network" in repr(network)
    env = soundwood.Env(experiment, set={"system.reward": "-abs(theta)"})
    seen = env.reset(seed=0)[0]
    for _ in range(100):
        seen = env.step(network.predict(seen)[0])[0]
        assert abs(seen[0]) <= 0.2
    with pytest.raises(ValueError, match="network"):
        network.export("c")
