"""A result as an MLflow run."""

import re
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._results import Result


def _flat(value: Any, key: str = "") -> dict[str, Any]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {_key(key): value}
    parts = (_flat(part, f"{key}.{name}" if key else name) for name, part in value.items())
    return {name: leaf for part in parts for name, leaf in part.items()}


def _key(text: str) -> str:
    """A name that MLflow takes."""
    return re.sub(r"[^\w. -]", "_", text)[:250]


def log(result: "Result") -> str:
    try:
        import mlflow
    except ImportError as error:
        raise ImportError("logging needs MLflow: pip install 'soundwood[mlflow]'") from error

    active = mlflow.active_run()
    with nullcontext(active) if active else mlflow.start_run(run_name=result["experiment"]) as run:
        mlflow.log_params(_flat(result.settings))
        stages = _flat({key: result[key] for key in ("train", "distill", "eval") if key in result})
        numbers = {key: value for key, value in stages.items() if isinstance(value, int | float)}
        mlflow.log_metrics({key: value for key, value in numbers.items() if ".curve." not in key})
        for point in result.get("train", {}).get("curve", []):
            mlflow.log_metric("curve.return", point["return"], step=point["step"])
        mlflow.set_tags({_key(f"verdict.{name}"): word for name, word in result.verdicts.items()})
        if result.folder:
            mlflow.log_artifacts(str(result.folder))
        else:
            _log_files(result, mlflow)
        return str(run.info.run_id)


def _log_files(result: "Result", mlflow: Any) -> None:
    mlflow.log_dict(dict(result), "result.json")
    if page := result.report():
        mlflow.log_text(page, "report.html")
    with TemporaryDirectory() as folder:
        for name, policy in ("tree.json", result.tree), ("teacher.safetensors", result.teacher):
            if policy:
                policy.save(Path(folder, name))
        mlflow.log_artifacts(folder)
