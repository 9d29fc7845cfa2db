"""Parts of a configuration that several test files use."""

from tests.controllers.maintenance.world import (
    instance,
)

A, B = instance("hasLabel", "a", key="a"), instance("hasLabel", "b", key="b")
ENV = {
    "ONE": "1",
    "WORD": "word",
    "EMPTY": "",
    "YES": "True",
    "PAIR": "a, b",
    "QUOTED": " 'x,y' ",
    "TIME": "5m",
}
CONFIG = "instances.check[0].config"
