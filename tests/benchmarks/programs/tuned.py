"""The Pod operator with a compressed cache, or the Widget operator without echoes: tuned.py pods|widgets FLAGS."""

import sys

import attrs

from examples import pods_operator, widget_operator
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.cache import compression  # noqa: F401 - imports are not part of the figure


def pods(manager):
    manager.cache.configure(compress=True)
    pods_operator.setup(manager)


def widgets(manager):
    reconciler = widget_operator.WidgetReconciler(manager.client)
    manager.controller(widget_operator.Widget).owns(ConfigMap).complete(
        reconciler, workers=16, wake_on_own_writes=False
    )


if __name__ == "__main__":
    example, setup = (pods_operator, pods) if sys.argv[1] == "pods" else (widget_operator, widgets)
    attrs.evolve(example.operator, setup=setup).run(sys.argv[2:])
