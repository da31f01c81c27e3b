"""Train a policy, distil it into a small decision tree, and prove what the tree does.

Importing this package registers its environments with Gymnasium, as `soundwood/CartPole-v1` and so on.
"""

from . import _envs, _native
from ._commands import distill, evaluate, run, sweep, train, verify
from ._envs import Env, VectorEnv
from ._policies import Teacher, Tree
from ._results import Result, SweepResult

__all__ = [
    "Env",
    "Result",
    "SweepResult",
    "Teacher",
    "Tree",
    "VectorEnv",
    "distill",
    "evaluate",
    "run",
    "sweep",
    "train",
    "verify",
]
__version__ = _native.VERSION

_envs.register()
