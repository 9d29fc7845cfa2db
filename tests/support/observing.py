"""What tests look at besides the cluster: the log and the loop's time."""

import asyncio
from datetime import timedelta


def logged(caplog, event):
    """The fields of each line whose event starts like this."""
    lines = (record.msg for record in caplog.records if isinstance(record.msg, dict))
    return [line for line in lines if line["event"].startswith(event)]


def apart_from_stalls(lines):
    """Any pause of the machine or of the garbage collector can draw the warning about a blocked event loop."""
    return [line for line in lines if "blocked the event loop" not in line]


def now():
    return asyncio.get_running_loop().time()


def seconds(count):
    return timedelta(seconds=count)


def gaps(times):
    return [round(later - earlier, 4) for earlier, later in zip(times, times[1:], strict=False)]  # noqa: RUF007
