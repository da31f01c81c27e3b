import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import soundwood

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
CLASSIC = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
BUILTINS = [n for n in gymnasium.registry if n.startswith("soundwood/") and "Experiment" not in n]
FILES = [EXPERIMENTS / "starter.toml", EXPERIMENTS / "frozen-lake.prism", "taxi"]


@pytest.mark.filterwarnings("ignore:.*infinity", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in BUILTINS]
    + [("soundwood/Experiment-v0", {"experiment": file}) for file in FILES],
)
def test_it_passes_check_env_and_draws_its_state(name, options):
    env = gymnasium.make(name, render_mode="rgb_array", **options)
    check_env(env.unwrapped)
    env.reset(seed=0)
    env.action_space.seed(0)
    frames = {env.render().tobytes()}
    for _ in range(8):
        env.step(env.action_space.sample())
        frames.add(env.render().tobytes())
    assert env.render().shape == (400, 600, 3) and len(frames) > 1
    assert pickle.loads(pickle.dumps(env)).observation_space == env.observation_space


@pytest.mark.parametrize("name", CLASSIC)
def test_it_matches_gymnasium_seed_for_seed(name):
    ours, theirs = gymnasium.make(f"soundwood/{name}"), gymnasium.make(name)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert ours.spec.reward_threshold == theirs.spec.reward_threshold
    for seed in range(3):
        np.testing.assert_array_equal(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])
        ours.action_space.seed(seed)
        ended = False
        while not ended:
            action = ours.action_space.sample()
            found, expected = ours.step(action), theirs.step(action)
            np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
            assert found[1:] == expected[1:]
            ended = any(found[2:4])
        np.testing.assert_array_equal(ours.reset()[0], theirs.reset()[0])


@pytest.mark.parametrize("count", [3, 130])
@pytest.mark.parametrize("name", [*CLASSIC, "Pendulum-v1", "MountainCarContinuous-v0"])
def test_vectors_match_gymnasiums_sync_mode(name, count):
    ours = gymnasium.make_vec(f"soundwood/{name}", count, max_episode_steps=20)
    theirs = gymnasium.make_vec(name, count, "sync", max_episode_steps=20)
    assert isinstance(ours, soundwood.VectorEnv) and ours.action_space == theirs.action_space
    np.testing.assert_array_equal(ours.reset(seed=5)[0], theirs.reset(seed=5)[0])
    ours.action_space.seed(0)
    for _ in range(45):
        actions = ours.action_space.sample()
        for found, expected in zip(ours.step(actions)[:4], theirs.step(actions)):
            assert found.dtype == expected.dtype
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_constants_state_and_time_limits_are_gymnasiums():
    ours = gymnasium.make("soundwood/CartPole-v1", constants={"gravity": 3})
    theirs = gymnasium.make("CartPole-v1")
    theirs.unwrapped.gravity = 3
    for env in ours, theirs:
        env.reset(seed=0)
        env.unwrapped.state = np.array([0.1, 0, 0.1, 0])
    np.testing.assert_allclose(ours.step(1)[0], theirs.step(1)[0])

    longer = gymnasium.make("soundwood/MountainCar-v0", max_episode_steps=250)
    longer.reset(seed=0)
    assert [longer.step(1)[3] for _ in range(250)].index(True) == 249
    lakes = gymnasium.make_vec("soundwood/Experiment-v0", 2, experiment="frozen-lake")
    assert lakes.reset(seed=0)[0].shape == lakes.observation_space.shape


@pytest.mark.parametrize("count", [2, 128])
def test_bad_input_raises(count):
    env, envs = soundwood.Env("cart-pole"), soundwood.VectorEnv("cart-pole", count)
    for each, action in (env, 0), (envs, [0] * count):
        with pytest.raises(ValueError, match="reset"):
            each.step(action)
        each.reset()
    for action in -1, 2:
        with pytest.raises(ValueError, match="no action"):
            env.step(action)
        with pytest.raises(ValueError, match="no action"):
            envs.step([action] * count)
    with pytest.raises(TypeError):
        envs.step([0.5] * count)
    with pytest.raises(ValueError, match="actions, found 1"):
        envs.step([0])
