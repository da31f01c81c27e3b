"""Trees and teachers, with Stable-Baselines3's `predict`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._source import Experiment, Place, source

NAN_GOES_LEFT = "the classifier sends missing values left at some split, and a Tree sends all right"


class Policy:
    _native: _native.Tree | _native.Teacher
    # Whether it is a copy of a classifier that treats NaN otherwise.
    _refuses_nan = False

    @property
    def features(self) -> list[str]:
        return self._native.names()[0]

    @property
    def actions(self) -> list[str]:
        return self._native.names()[1]

    @property
    def controls(self) -> dict[str, tuple[float, float]]:
        """Each control, and the range that it is clipped to. A tree's file holds no ranges."""
        return dict(self._native.controls())

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[NDArray[Any], None]:
        """The action for one observation, or for each of a batch, and no hidden state.

        An action is an `int64`, or a row of `float32` controls.
        """
        seen, width = np.asarray(observation, dtype=np.float32), len(self.features)
        if self._refuses_nan and np.isnan(seen).any():
            raise ValueError(f"an observation has NaN, and {NAN_GOES_LEFT}")
        is_batch = (
            seen.ndim > 0 and seen.size == len(seen) * width and (seen.ndim > 1 or len(seen) > 1)
        )
        rows = seen.reshape(-1, width) if is_batch else seen.reshape(1, -1)
        actions = self._act(np.ascontiguousarray(rows))
        return actions if is_batch else actions.reshape(actions.shape[1:]), None

    def _act(self, rows: NDArray[np.float32]) -> NDArray[Any]:
        return self._native.control(rows) if self.controls else self._native.act(rows)

    def save(self, path: Place) -> None:
        self._native.save(path)


class Teacher(Policy):
    """A trained network or table, of actions or of controls."""

    def __init__(self, native: _native.Teacher) -> None:
        self._native = native

    @classmethod
    def load(cls, path: Place) -> Self:
        """Reads a `teacher.safetensors`."""
        return cls(_native.Teacher.load(path))


class Tree(Policy):
    """A decision tree. It decides exactly as the tree that the verifier reads.

    Its leaves are actions or affine control laws. An ONNX network is a tree with one leaf.
    """

    def __init__(self, native: _native.Tree, refuses_nan: bool = False) -> None:
        self._native = self._tree = native
        self._refuses_nan = refuses_nan

    @classmethod
    def load(cls, path: Place) -> Self:
        """Reads our tree file, dtControl's, an ONNX network, or a run's folder."""
        return cls(_native.Tree.load(path))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(_native.Tree(text))

    @classmethod
    def from_sklearn(
        cls,
        classifier: Any,
        features: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
    ) -> Self:
        """A fitted `DecisionTreeClassifier` whose classes are the actions' numbers or names.

        `features` names its columns, and `actions` lists all of the environment's in order.
        """
        if not (hasattr(classifier, "tree_") and getattr(classifier, "n_outputs_", 0) == 1) or (
            not hasattr(classifier, "classes_")
        ):
            raise ValueError("expected a fitted DecisionTreeClassifier with one output")
        count = classifier.n_features_in_
        if features is None:
            features = getattr(classifier, "feature_names_in_", [f"x_{i}" for i in range(count)])
        if len(features) != count:
            raise ValueError(f"the classifier has {count} features, and {len(features)} are named")
        names, indices = _actions(classifier.classes_.tolist(), actions)
        tree = classifier.tree_
        sends_left = _sends_nan_left(tree)
        chosen = np.array(indices)[tree.value[:, 0].argmax(axis=1)]
        columns = tree.children_left, tree.children_right, tree.feature, tree.threshold, chosen
        nodes = list(zip(*(column.tolist() for column in columns)))
        return cls(_native.Tree.from_nodes(list(features), names, nodes), sends_left)

    def for_experiment(self, experiment: Experiment) -> "Tree":
        """The same policy with the experiment's features and actions, in its order.

        Controls are then clipped to the experiment's ranges.
        """
        return Tree(self._tree.for_source(source(experiment, {})), self._refuses_nan)

    def export(self, to: str) -> str:
        """The tree as "c", "rust", "python", "dot", "latex", "svg", "json" or "text".

        A network has only the last three.
        """
        return self._tree.export(to)

    @property
    def depth(self) -> int:
        return self._tree.depth()

    @property
    def leaves(self) -> int:
        return self._tree.leaves()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tree):
            return False
        return self.export("json") == other.export("json") and self.controls == other.controls

    def __hash__(self) -> int:
        return hash(self.export("json"))

    def __repr__(self) -> str:
        return self.export("text")

    def _repr_svg_(self) -> str:
        return self.export("svg")


def _sends_nan_left(tree: Any) -> bool:
    """Whether some split of scikit-learn's does. A tree that learnt from missing values is refused."""
    splits = tree.children_left >= 0
    left = splits & (getattr(tree, "missing_go_to_left", 0) == 1)
    # Having seen none, scikit-learn sends them to the larger child.
    is_smaller = tree.n_node_samples[tree.children_left] < tree.n_node_samples[tree.children_right]
    if (left & is_smaller).any() or np.isinf(tree.threshold[splits]).any():
        raise ValueError(
            "the classifier learnt where to send missing values, and a Tree sends every NaN right: "
            "fill them in before fitting"
        )
    return bool(left.any())


def _actions(classes: list[Any], names: Sequence[str] | None) -> tuple[list[str], list[int]]:
    """The tree's actions, and where each class is among them."""
    if isinstance(classes[0], str):
        listed = list(names or classes)
        return listed, [listed.index(name) for name in classes]
    numbers = [int(number) for number in classes]
    if names is not None:
        if numbers[0] < 0 or numbers[-1] >= len(names):
            raise ValueError(f"the classes {numbers} are not indices of {names}")
        return list(names), numbers
    # An action that the data lacks keeps its place, so that exported programs return the classes.
    every = range(min(0, numbers[0]), numbers[-1] + 1)
    # A float or a negative class may be the value that an action sets.
    kind = "label" if isinstance(classes[0], float) or numbers[0] < 0 else "action"
    return [f"{kind}_{number}" for number in every], [every.index(number) for number in numbers]
