"""An experiment as Python gives it: a path, a name or a dict."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _native

Place = str | os.PathLike[str]
Experiment = Place | Mapping[str, Any]

MODEL_FILES = {".prism", ".nm", ".pm", ".smv", ".graph"}


def to_json(value: object) -> str:
    def plain(value: Any) -> object:
        if isinstance(value, Mapping):
            return dict(value)
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)

    return json.dumps(value, default=plain, allow_nan=False)


def assignments(changes: Mapping[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    """Each dotted key with its value. A dict changes only the keys that it lists."""
    found = []
    for key, value in changes.items():
        if isinstance(value, Mapping):
            found += assignments(value, f"{prefix}{key}.")
        elif value is not None:
            found.append((f"{prefix}{key}", to_json(value)))
    return found


def source(experiment: Experiment, changes: Mapping[str, Any]) -> _native.Source:
    if not isinstance(experiment, Mapping) and Path(experiment).suffix.lower() in MODEL_FILES:
        experiment = {"name": Path(experiment).stem, "env": {"file": experiment}}
    if isinstance(experiment, Mapping):
        return _native.Source.document(to_json(experiment), assignments(changes))
    if isinstance(experiment, str) and experiment in BUILTINS:
        experiment = BUILTINS[experiment]
    return _native.Source.find(experiment, assignments(changes))


# The built-in experiment behind each of our Gymnasium ids.
BUILTINS: dict[str, str] = {}
