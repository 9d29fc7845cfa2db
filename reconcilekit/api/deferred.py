"""Lets one API group name another's types without loading it, as most programs never touch those fields."""

import importlib
from typing import Any


class DeferredModule:
    """Stands for a module, and imports it when one of its classes is first asked for."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        # Tools such as doctest and pytest probe a module's globals for special attributes.
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self._name), attribute)
