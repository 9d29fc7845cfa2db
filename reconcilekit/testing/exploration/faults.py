"""The faults that can be injected, and the text by which a schedule of them is replayed."""

import re
from typing import Literal, NamedTuple, TypeAlias, get_args

FaultType: TypeAlias = Literal["crash", "fail", "lose", "conflict", "hold", "miss", "down", "hang", "outage"]
FAULT_TYPES: tuple[FaultType, ...] = get_args(FaultType)
TIMING_TYPES = ("delay", "hurry")
ADDED_STEP_TYPES = ("change", "delete", "edit", "copy")

_FAULT = re.compile(r"(?P<type>[a-z]+)@(?P<place>\S+):(?P<number>[1-9][0-9]*)")


class Fault(NamedTuple):
    """Strikes at the nth occurrence of something, such as a `write`, a `step` or a kind's event.

    For steps that the kit adds, the place is the object or the field that they are about.
    """

    type: str
    place: str
    number: int

    def __str__(self) -> str:
        return f"{self.type}@{self.place}:{self.number}"


Schedule: TypeAlias = tuple[Fault, ...]


def format_schedule(schedule: Schedule) -> str:
    return " ".join(map(str, schedule))


def parse_schedule(text: str) -> Schedule:
    faults = []
    for word in text.split():
        match = _FAULT.fullmatch(word)
        if not match or match["type"] not in (*FAULT_TYPES, *TIMING_TYPES, *ADDED_STEP_TYPES):
            raise ValueError(
                f"replay: {word!r} is not a fault; copy the line from a report, as in 'crash@write:3'"
            )
        faults.append(Fault(match["type"], match["place"], int(match["number"])))
    return tuple(faults)
