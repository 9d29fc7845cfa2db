"""Amounts of Machines as users write them: a number, a percentage or a range."""

import re


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """A number itself, or that percentage of `total`. Raises `ValueError`."""
    if isinstance(amount, int) and amount >= 0:
        return amount
    if not re.fullmatch(r"[0-9]{1,9}%", str(amount)):
        raise ValueError(f"must be a number or a percentage, such as 2 or '25%', not {amount!r}")
    whole, rest = divmod(int(str(amount)[:-1]) * total, 100)
    return whole + (round_up and rest > 0)


def parse_range(text: str) -> tuple[int, int]:
    """The bounds of `[a-b]`. Raises `ValueError`."""
    bounds = re.fullmatch(r"\[([0-9]{1,9})-([0-9]{1,9})\]", text)
    if not bounds or int(bounds[1]) > int(bounds[2]):
        raise ValueError(f"must be a range from low to high, such as '[1-3]', not {text!r}")
    return int(bounds[1]), int(bounds[2])
