"""Train a policy, distil it into a small decision tree, and prove what the tree does.

Importing this package registers its environments with Gymnasium, as `soundwood/CartPole-v1` and so on.
"""

import os

from . import _envs, _native
from ._commands import check, distill, evaluate, largest, run, sweep, train, verify
from ._envs import Env, VectorEnv
from ._native import convert_figures
from ._policies import Teacher, Tree
from ._results import LargestResult, Result, SweepResult

# OxiDD reserves 1 GiB for the stack of a thread that we give no work, which fails under `ulimit -v`.
os.environ.setdefault("OXIDD_STACK_SIZE", "2097152")

__all__ = [
    "Env",
    "LargestResult",
    "Result",
    "SweepResult",
    "Teacher",
    "Tree",
    "VectorEnv",
    "check",
    "convert_figures",
    "distill",
    "evaluate",
    "largest",
    "run",
    "sweep",
    "train",
    "verify",
]
__version__ = _native.VERSION

_envs.register()
