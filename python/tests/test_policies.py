import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

import soundwood

QUICK = {"distill": {"rounds": 2, "final_episodes": 10, "selection_episodes": 5}}
TEST_SEEDS = range(2_000_000, 2_000_100)


class Line(gymnasium.Env):
    """Stay near 0, with the actions -1, 0 and 1."""

    observation_space, action_space = Box(-9, 9, (1, 1), np.float64), Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(-4, 4), 0
        return np.array([[self.x]]), {}

    def step(self, action):
        assert action in (-1, 0, 1)
        self.x, self.steps = self.x + 0.5 * action, self.steps + 1
        return np.array([[self.x]]), -abs(self.x), False, self.steps == 10, {}


class Normed(FlattenExtractor):
    def __init__(self, space):
        super().__init__(space)
        self.flatten = torch.nn.LayerNorm(4)


def mean_return(act):
    env, total = gymnasium.make("CartPole-v1"), 0
    for seed in TEST_SEEDS:
        seen, ended = env.reset(seed=seed)[0], False
        while not ended:
            seen, reward, terminated, truncated, _ = env.step(int(act(seen)))
            total, ended = total + reward, terminated or truncated
    return total / len(TEST_SEEDS)


@pytest.mark.parametrize("classes", [[0, 2], [-1, 1], [0.0, 1.0], ["right", "left"]])
def test_a_scikit_learn_tree_predicts_its_classes(classes):
    rows = np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32)
    labels = np.array(classes)[(rows.prod(axis=1) > 0).astype(int)]
    classifier = DecisionTreeClassifier(random_state=0).fit(rows, labels)
    tree = pickle.loads(pickle.dumps(soundwood.Tree.from_sklearn(classifier)))
    cuts = classifier.tree_.threshold
    rows = np.vstack([rows, np.column_stack([cuts, cuts])])
    expected = classifier.predict(rows).tolist()
    if isinstance(classes[0], str):
        tree = tree.for_experiment("mountain-car")
        expected = [["left", "none", "right"].index(name) for name in expected]
    assert tree.predict(rows)[0].tolist() == expected
    assert tree.predict(rows[0])[0].shape == ()


def test_a_scikit_learn_tree_is_verified_and_serves_stable_baselines():
    rows, labels = [[0, -0.0001], [0, 0]], [0, 2]
    classifier = DecisionTreeClassifier().fit(rows, labels)
    assert soundwood.verify("MountainCar-v0", classifier).proved
    envs = make_vec_env("soundwood/MountainCar-v0", 2, seed=0)
    assert evaluate_policy(soundwood.Tree.from_sklearn(classifier), envs, 4)[0] > -130
    with pytest.raises(ValueError, match="Classifier"):
        soundwood.Tree.from_sklearn(DecisionTreeRegressor().fit(rows, labels))


@pytest.mark.filterwarnings("ignore:the teacher's own return")
@pytest.mark.parametrize("activation", [torch.nn.ReLU, torch.nn.Tanh])
def test_a_saved_dqn_acts_as_it_did(activation, tmp_path):
    options = {"activation_fn": activation, "net_arch": [20, 9, 12]}
    model = DQN("MlpPolicy", "soundwood/CartPole-v1", policy_kwargs=options, seed=0).learn(300)
    rows = np.random.default_rng(0).normal(scale=3, size=(500, 4)).astype(np.float32)
    model.q_net.q_net[-1].bias.data -= model.q_net(torch.tensor(rows)).mean(0).detach()
    model.save(tmp_path / "model")
    teacher = soundwood.distill("CartPole-v1", tmp_path / "model.zip", set=QUICK).teacher
    expected = model.predict(rows, deterministic=True)[0]
    assert set(expected) == {0, 1}
    np.testing.assert_array_equal(teacher.predict(rows)[0], expected)


@pytest.mark.parametrize("algorithm", [A2C, DDPG, PPO, SAC, TD3])
def test_a_saved_model_of_controls_acts_as_it_did(algorithm, tmp_path):
    envs = VecNormalize(make_vec_env("soundwood/Pendulum-v1", 1, seed=0), clip_obs=2)
    model = algorithm("MlpPolicy", envs, policy_kwargs={"net_arch": [20, 9]}, seed=0).learn(110)
    model.save(zipped := tmp_path / "model.zip")
    envs.save(statistics := tmp_path / "vecnormalize.pkl")
    teacher = soundwood.distill("Pendulum-v1", zipped, normalize=statistics, set=QUICK).teacher
    rows = np.random.default_rng(0).normal(scale=3, size=(500, 3)).astype(np.float32)
    expected = model.predict(envs.normalize_obs(rows), deterministic=True)[0]
    np.testing.assert_allclose(teacher.predict(rows)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "options", "name"),
    [
        (PPO, {"activation_fn": torch.nn.ELU}, "ELU"),
        (DQN, {"activation_fn": torch.nn.ELU}, "ELU"),
        (DQN, {"features_extractor_class": Normed}, "Normed"),
    ],
)
def test_any_model_is_distilled_but_its_file_is_refused_by_name(algorithm, options, name, tmp_path):
    model = algorithm("MlpPolicy", "CartPole-v1", policy_kwargs=options, seed=0, device="cpu")
    found = soundwood.distill("CartPole-v1", model, set=QUICK)["distill"]["teacher_return"]
    assert found == pytest.approx(mean_return(lambda x: model.predict(x, deterministic=True)[0]))
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=name):
        soundwood.distill("CartPole-v1", tmp_path / "model.zip")


def test_vec_normalize_is_honoured_or_warned_of(tmp_path):
    envs = VecNormalize(make_vec_env("soundwood/CartPole-v1", 1, seed=0), clip_obs=2)
    model = DQN("MlpPolicy", envs, policy_kwargs={"net_arch": []}, seed=0).learn(600)
    # It pushes the way that the pole falls, with an offset that is too large for raw observations.
    model.q_net.q_net[0].weight.data = torch.tensor([[0.0, 0, 0, 0], [0, 0, 1, 1]])
    model.q_net.q_net[0].bias.data = torch.tensor([0.0, 1.5])
    expected = mean_return(lambda x: model.predict(envs.normalize_obs(x), deterministic=True)[0])
    model.save(tmp_path / "model")
    loaded = DQN.load(tmp_path / "model")

    def own_return(*arguments, **options):
        result = soundwood.distill("CartPole-v1", *arguments, set=QUICK, **options)
        return result["distill"]["teacher_return"]

    assert own_return(model) == own_return(loaded, normalize=envs) == pytest.approx(expected)
    with pytest.warns(UserWarning, match="VecNormalize"):
        assert own_return(loaded) != pytest.approx(expected)


def test_any_environment_is_learnt_in_but_not_verified(tmp_path):
    result = soundwood.distill(Line(), set={"train.steps": 4000, **QUICK}, out=tmp_path)
    assert result.tree.predict([[[-3]], [[3]]])[0].tolist() == [1, -1]
    assert soundwood.Tree.load(tmp_path) == result.tree and "<svg" in result._repr_html_()
    assert soundwood.distill(Line, result.teacher, set=QUICK).tree == result.tree
    tree = soundwood.distill(Line, lambda x: np.where(x[:, 0, 0] < 0, 1, -1), set=QUICK).tree
    assert tree.predict([[-3]])[0] == 1
    with pytest.raises(ValueError, match="overwritten"):
        soundwood.train(Line, out=tmp_path)
    with pytest.raises(ValueError, match="needs a model"):
        soundwood.verify(Line(), tree)
    pendulum = soundwood.distill(gymnasium.make("Pendulum-v1"), lambda x: -x[:, 2:] / 8, set=QUICK)
    assert pendulum.tree.predict([1, 0, 4])[0] == pytest.approx([-0.5], abs=0.03)
    assert soundwood.train("FrozenLake-v1", set={"train.steps": 300}).teacher.features == ["x_0"]


def test_a_classifier_that_sends_nan_left_is_not_copied_in_silence():
    learnt = DecisionTreeClassifier().fit([[0], [np.nan], [1], [2], [3]], [0, 0, 1, 1, 1])
    assert learnt.predict([[np.nan]]) == [0]
    with pytest.raises(ValueError, match="missing values"):
        soundwood.Tree.from_sklearn(learnt)
    unseen = DecisionTreeClassifier().fit([[0], [1], [2]], [0, 0, 1])
    tree = pickle.loads(pickle.dumps(soundwood.Tree.from_sklearn(unseen)))
    assert tree.predict([2])[0] == 1
    with pytest.raises(ValueError, match="missing values"):
        tree.predict([np.nan])
