"""The commands, as functions. Each releases the GIL, and stops on Ctrl-C."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, Unpack

import gymnasium

from . import _foreign, _native, _teachers
from ._policies import Policy, Tree
from ._results import LargestResult, Result, SweepResult
from ._source import Experiment, Place, assignments, source, to_json

Learnable = Experiment | gymnasium.Env[Any, Any] | _foreign.Maker

NO_MODEL = (
    "this needs a model, and a Gymnasium environment has none: `train` and `distill` take it. "
    "To verify the tree, write the equations as a `[system]` or a PRISM file, or name a built-in"
)
MAYBE_NORMALISED = (
    "the teacher's own return is {:.1f}, short of the environment's threshold of {:g}. "
    "If it was trained under VecNormalize, pass that as `normalize=`"
)


class Options(TypedDict, total=False):
    """What every command takes. Files are written only if there is an `out`."""

    out: Place | None
    seed: int | None
    threads: int | None
    timeout: float | None
    set: Mapping[str, Any] | None


@dataclass
class Request:
    out: Place | None
    threads: int
    episodes: int = 0
    policy: Place | None = None
    teacher: Place | None = None
    normalize: Place | None = None
    function: Callable[[_teachers.Floats], _teachers.Floats] | None = None


def _read(options: Options) -> tuple[Request, dict[str, Any]]:
    """The request, and the changes to the experiment."""
    if unknown := options.keys() - Options.__annotations__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"unknown option {min(unknown)!r}: the options are {known}")
    if not 0 <= (threads := options.get("threads") or 0) <= 4096:
        raise ValueError("`threads` is from 1 to 4096")
    own = {"seed": options.get("seed"), "verify.timeout": options.get("timeout")}
    changes = {**(options.get("set") or {}), **{k: v for k, v in own.items() if v is not None}}
    return Request(options.get("out"), threads), changes


def _file(policy: Any, stack: ExitStack) -> Place | None:
    """A policy's file, which lasts as long as `stack`. `None` if it can have none."""
    if isinstance(policy, Policy):
        name = "tree.json" if isinstance(policy, Tree) else "teacher.safetensors"
        path = Path(stack.enter_context(TemporaryDirectory()), name)
        policy.save(path)
        return path
    return policy if isinstance(policy, str | os.PathLike) else None


def _policy_file(policy: Any, found: _native.Source, stack: ExitStack) -> Place:
    if isinstance(policy, Result):
        policy = policy.tree or policy.teacher
    elif hasattr(policy, "tree_"):
        policy = Tree.from_sklearn(policy)
    elif _teachers.statistics(policy, None) is None:
        policy = _teachers.as_network(policy, found) or policy
    if (path := _file(policy, stack)) is None:
        raise TypeError(f"{policy!r} is no tree and no plain network: `distill` makes a tree of it")
    return path


def _teacher_file(
    teacher: Any, normalize: Any, found: _native.Source | None, stack: ExitStack
) -> Place | None:
    if normalize is not None:
        if isinstance(teacher, str | os.PathLike) or isinstance(normalize, str | os.PathLike):
            raise TypeError(
                "give a model and `normalize` both loaded, or for an experiment both paths"
            )
        return None
    network = _teachers.as_network(teacher, found) if found else None
    return None if isinstance(teacher, Tree) else _file(network or teacher, stack)


def _teach(
    request: Request, teacher: Any, normalize: Any, found: _native.Source, stack: ExitStack
) -> None:
    """Gives the request its teacher, as a file or else as a function."""
    if isinstance(teacher, str | os.PathLike) and isinstance(normalize, str | os.PathLike):
        request.normalize, normalize = normalize, None
    if isinstance(teacher, Tree):
        teacher = Tree(teacher._tree.for_source(found))
    request.teacher = _teacher_file(teacher, normalize, found, stack)
    if request.teacher is None:
        spec = found.spec()
        actions, controls = range(len(spec["actions"])), len(spec["controls"])
        request.function = _teachers.as_function(teacher, normalize, actions, controls)


def _carry_out(
    command: str,
    experiment: Any,
    options: Options,
    *,
    policy: Any = None,
    teacher: Any = None,
    normalize: Any = None,
    episodes: int = 0,
) -> Result:
    request, changes = _read(options)
    request.episodes = episodes
    if isinstance(teacher, Result):
        teacher = teacher.teacher or teacher.tree
    if policy is not None and teacher is not None:
        raise ValueError("give a `policy` to verify or a `teacher` to distil, not both")
    if normalize is not None and teacher is None:
        raise ValueError("`normalize` belongs to a `teacher`")
    normalize = _teachers.statistics(teacher, normalize)
    threshold = None

    with ExitStack() as stack:
        if make := _foreign.maker(experiment):
            if command not in ("train", "distill"):
                raise ValueError(NO_MODEL)
            world = stack.enter_context(closing(_foreign.World(make)))
            threshold = world.reward_threshold
            request.teacher = _teacher_file(teacher, normalize, None, stack)
            if teacher is not None and request.teacher is None:
                request.function = _teachers.as_function(
                    teacher, normalize, world.actions, len(world.controls), world.observations
                )
            outcome = _native.learn(command, world.native, assignments(changes), request)
        else:
            found = source(experiment, changes)
            if policy is not None:
                request.policy = _policy_file(policy, found, stack)
            if teacher is not None:
                threshold = found.spec()["reward_threshold"]
                _teach(request, teacher, normalize, found, stack)
            outcome = _native.carry_out(command, found, request)

    result = Result(outcome)
    # A model that was loaded without its environment does not tell whether it was normalised.
    is_loaded = teacher.get_env() is None if _teachers.is_sb3(teacher) else _is_zip(teacher)
    if is_loaded and normalize is None and threshold is not None:
        own = result.get("distill", {}).get("teacher_return", threshold)
        if own < threshold:
            warnings.warn(MAYBE_NORMALISED.format(own, threshold), stacklevel=3)
    return result


def _is_zip(teacher: Any) -> bool:
    return isinstance(teacher, str | os.PathLike) and Path(teacher).suffix.lower() == ".zip"


def run(
    experiment: Experiment,
    *,
    policy: Any = None,
    teacher: Any = None,
    normalize: Any = None,
    **options: Unpack[Options],
) -> Result:
    """Trains, distils and verifies. A `teacher` skips the first stage, and a `policy` two."""
    return _carry_out(
        "run", experiment, options, policy=policy, teacher=teacher, normalize=normalize
    )


def train(experiment: Learnable, **options: Unpack[Options]) -> Result:
    """Trains a teacher, in an experiment or in any Gymnasium environment."""
    return _carry_out("train", experiment, options)


def distill(
    experiment: Learnable, teacher: Any = None, *, normalize: Any = None, **options: Unpack[Options]
) -> Result:
    """Distils a teacher, or a newly trained one, into a tree.

    `teacher` is a path, a `Teacher`, a model with `predict`, or a function from a batch of
    observations to their action values, actions or controls. `normalize` is its `VecNormalize`,
    or for the path of a zip that of its `vecnormalize.pkl`.
    """
    return _carry_out("distill", experiment, options, teacher=teacher, normalize=normalize)


def verify(
    experiment: Experiment,
    policy: Any = None,
    *,
    properties: Place | None = None,
    **options: Unpack[Options],
) -> Result:
    """Proves or refutes each property, of a `Tree`, a tree's or ONNX file, or a fitted classifier.

    `properties` is a PRISM model's file of properties.
    """
    if properties is not None:
        options["set"] = {**(options.get("set") or {}), "env.properties": properties}
    return _carry_out("verify", experiment, options, policy=policy)


def _read_without_out(options: Options) -> tuple[Request, dict[str, Any]]:
    if options.get("out") is not None:
        raise ValueError("this command writes no file, so it takes no `out`")
    return _read(options)


def check(run: Place | Result, **options: Unpack[Options]) -> Result:
    """Replays the certificates in a run's folder with the kernel alone, against its files."""
    if (folder := run.folder if isinstance(run, Result) else run) is None:
        raise ValueError("only a run that was given an `out` has certificates")
    request, changes = _read_without_out(options)
    return Result(_native.check(folder, assignments(changes), request))


def largest(
    experiment: Experiment, policy: Any = None, *, of: str, **options: Unpack[Options]
) -> LargestResult:
    """Brackets the factor by which some ranges can grow about their centres.

    `of` is "initial", "noise", "disturbances" or "constants".
    """
    if _foreign.maker(experiment):
        raise ValueError(NO_MODEL)
    request, changes = _read_without_out(options)
    found = source(experiment, changes)
    with ExitStack() as stack:
        if policy is not None:
            request.policy = _policy_file(policy, found, stack)
        return LargestResult(_native.largest(found, of, request))


def evaluate(
    experiment: Experiment, policy: Any = None, episodes: int = 100, **options: Unpack[Options]
) -> Result:
    """Samples episodes of a tree or a teacher. The figures are in `result["eval"]`."""
    if not 1 <= episodes <= 2**32:
        raise ValueError("`episodes` is from 1 to 2**32")
    return _carry_out("evaluate", experiment, options, policy=policy, episodes=episodes)


def sweep(
    experiment: Experiment,
    *,
    depths: Iterable[int] | None = None,
    seeds: Iterable[int] | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    teacher: Any = None,
    normalize: Any = None,
    **options: Unpack[Options],
) -> SweepResult:
    """Runs a grid, in `out` or a new folder under `results/runs`. It resumes what it finds there."""
    if _foreign.maker(experiment):
        raise ValueError(NO_MODEL)
    request, changes = _read(options)
    found = source(experiment, changes)
    grid = {"seed": seeds, **(vary or {})}, {"distill.depth": depths}
    listed = [(key, values) for part in grid for key, values in part.items() if values is not None]
    axes = [(key, [to_json(value) for value in values]) for key, values in listed]
    with ExitStack() as stack:
        if teacher is not None:
            teacher = teacher.teacher if isinstance(teacher, Result) else teacher
            _teach(request, teacher, _teachers.statistics(teacher, normalize), found, stack)
        elif normalize is not None:
            raise ValueError("`normalize` belongs to a `teacher`")
        return SweepResult(*_native.sweep(found, axes, request))
