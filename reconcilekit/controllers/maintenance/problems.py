"""What is wrong with a configuration. Problems are collected, so that one run shows them all."""

import difflib
from collections.abc import Collection, Iterable
from typing import Literal

import attrs

from reconcilekit import Error

# Looking for a near name takes time in proportion to the number of names.
_MOST_SUGGESTIONS = 100


@attrs.frozen
class Problem:
    """An error or a warning. `path` is like `instances.check[2].config.max`, or the file's name."""

    path: str
    message: str
    severity: Literal["error", "warning"] = attrs.field(default="error", kw_only=True)

    def __str__(self) -> str:
        return " ".join(f"{self.severity}: {self.path}: {self.message}".splitlines())


class ConfigError(Error, ValueError):
    """The configuration cannot be used, because of `problems`. Its text has a line for each, and for `warnings`."""

    def __init__(self, problems: Iterable[Problem], warnings: Iterable[Problem] = ()) -> None:
        self.problems, self.warnings = tuple(problems), tuple(warnings)
        super().__init__(self.problems, self.warnings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.warnings + self.problems))


class Substituted(str):
    """Text that came from a `${reference}`. It may be a secret, so no message shows it."""


class Report:
    def __init__(self) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        self.ignored: set[str] = set()
        """The paths of the unknown keys so far."""
        self._suggestions = 0

    def error(self, path: str, message: str) -> None:
        self.errors.append(Problem(path, message))

    def warn(self, path: str, message: str) -> None:
        self.warnings.append(Problem(path, message, severity="warning"))

    def blocks_switching_back(self, path: str, message: str) -> None:
        self.warn(path, f"{message}; SAP's controller would refuse this file")

    def differs_from_sap(self, path: str, message: str) -> None:
        self.warn(path, f"SAP's controller {message}")

    def unknown(self, path: str, what: str, name: str, known: Collection[str], *, remedy: str = "") -> None:
        if isinstance(name, Substituted):
            self.error(path, f"the substituted value names an unknown {what}")
            return
        hint = self.suggestion(name, known) or f"; {remedy or 'choose from ' + ', '.join(known)}"
        self.error(path, f"unknown {what} {name[:80]!r}{hint}")

    def suggestion(self, name: str, known: Iterable[str]) -> str:
        self._suggestions += 1
        near = self._suggestions <= _MOST_SUGGESTIONS and nearest(name, known, likeness=0.6)
        return f"; did you mean {near!r}?" if near else ""


def nearest(name: str, known: Iterable[str], *, likeness: float) -> str | None:
    by_lower = {one[:80].lower(): one for one in known if not isinstance(one, Substituted)}
    near = difflib.get_close_matches(name[:80].lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[near[0]] if near else None
