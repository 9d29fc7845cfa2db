"""What a process has used so far, as Linux counts it."""

import os
import re
from pathlib import Path


def memory_kib(pid, kind="VmRSS"):
    return int(re.search(rf"{kind}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def open_sockets(pid):
    return sum(path.is_socket() for path in Path(f"/proc/{pid}/fd").iterdir())
