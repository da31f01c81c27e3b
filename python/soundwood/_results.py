"""What the commands return."""

import html
import json
import tomllib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _mlflow, _native
from ._policies import Teacher, Tree


def _framed(page: str) -> str:
    """A report for a notebook, kept apart from the notebook's own style and scripts."""
    style = "width: 100%; height: 44em; border: 0; background: white"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


class _Json(Mapping[str, Any]):
    def __init__(self, text: str) -> None:
        self._data: dict[str, Any] = json.loads(text)

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)


class Result(_Json):
    """A run. As a mapping it is `result.json`: `result["distill"]["return"]`."""

    def __init__(self, outcome: _native.Outcome) -> None:
        super().__init__(outcome.json())
        self._outcome = outcome
        self.folder = outcome.folder

    @cached_property
    def tree(self) -> Tree | None:
        return Tree(tree) if (tree := self._outcome.tree()) else None

    @cached_property
    def teacher(self) -> Teacher | None:
        return Teacher(teacher) if (teacher := self._outcome.teacher()) else None

    @property
    def settings(self) -> dict[str, Any]:
        """The experiment, with every setting resolved."""
        return tomllib.loads(self._outcome.settings())

    @property
    def verdicts(self) -> dict[str, str]:
        return {found["name"]: found["verdict"] for found in self["properties"]}

    @property
    def proved(self) -> bool:
        """Whether something was verified, and all of it was proved or computed."""
        verdicts = {found["verdict"] for found in self["properties"]}
        return bool(verdicts) and verdicts <= {"proved", "computed"}

    def report(self) -> str | None:
        """The HTML report. An environment with no model has none."""
        return self._outcome.report()

    def log_to_mlflow(self) -> str:
        """Logs settings, curves, verdicts and files to the active run or a new one; gives its id."""
        return _mlflow.log(self)

    def __repr__(self) -> str:
        return self._outcome.summary()

    def _repr_html_(self) -> str:
        if page := self.report():
            return _framed(page)
        return f"<pre>{html.escape(repr(self))}</pre>{self.tree.export('svg') if self.tree else ''}"


class LargestResult(_Json):
    """What `largest` found. As a mapping it is what the command prints with `--json`."""

    @property
    def factors(self) -> dict[str, tuple[float | None, float | None]]:
        """For each property, the largest factor that is proved and the smallest that is refuted."""
        return {found["name"]: (found["proved"], found["refuted"]) for found in self["properties"]}

    def __repr__(self) -> str:
        return "\n".join(f"{found['name']}: {found['sentence']}" for found in self["properties"])


class SweepResult(_Json):
    """A sweep. As a mapping it is `sweep.json`. `tree` is the smallest that was proved."""

    def __init__(self, folder: Path, text: str, summary: str, tree: _native.Tree | None) -> None:
        super().__init__(text)
        self.folder, self._summary = Path(folder).absolute(), summary
        self.tree = Tree(tree) if tree else None

    def __repr__(self) -> str:
        return self._summary

    def _repr_html_(self) -> str:
        return _framed((self.folder / "report.html").read_text(encoding="utf-8"))
