"""A configuration that follows its file, so that an edit needs no restart."""

import os
from pathlib import Path

import attrs

from reconcilekit.controllers.maintenance.config import WHOLE_FILE, Config, load_config
from reconcilekit.controllers.maintenance.problems import ConfigError, Problem
from reconcilekit.controllers.maintenance.registry import Registry
from reconcilekit.controllers.maintenance.substitution import LARGEST_FILE


class ConfigFile:
    """A file that may be edited, replaced or linked anew while the controller runs.

    `registry` has the plugin types that it may name, by default those of `Registry.default()`.
    """

    def __init__(self, path: str | os.PathLike[str], registry: Registry | None = None) -> None:
        self.path = Path(path)
        self._registry = registry
        self._last: tuple[bytes, Config | ConfigError] | None = None

    def load(self) -> Config:
        """The present content, compiled only if it has changed. Raises `ConfigError`."""
        # The content is compared, since an edit can leave both the size and the time of a file as they were.
        try:
            with self.path.open("rb") as file:
                content = file.read(min(os.fstat(file.fileno()).st_size or LARGEST_FILE, LARGEST_FILE) + 1)
        except OSError as error:
            raise ConfigError([Problem(str(self.path), f"cannot be read: {error.strerror}")]) from None
        if self._last is None or self._last[0] != content:
            self._last = content, self._compile(content)
        outcome = self._last[1]
        if isinstance(outcome, ConfigError):
            raise ConfigError(outcome.problems, outcome.warnings)
        return outcome

    def _compile(self, content: bytes) -> Config | ConfigError:
        try:
            return load_config(content, registry=self._registry)
        except ConfigError as error:
            name = str(self.path)
            named = (
                attrs.evolve(one, path=name) if one.path == WHOLE_FILE else one for one in error.problems
            )
            return ConfigError(named, error.warnings)
