"""What a process has used so far, as Linux counts it."""

import re
import time
from pathlib import Path


def memory_kib(pid, kind="VmRSS"):
    return int(re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def cpu_seconds(pid):
    """From the process's CPU clock, as clock_getcpuclockid(3) names it: /proc counts only hundredths."""
    return time.clock_gettime((~pid << 3) | 2)


def open_sockets(pid):
    return sum(path.is_socket() for path in Path(f"/proc/{pid}/fd").iterdir())
