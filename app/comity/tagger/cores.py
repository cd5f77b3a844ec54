"""How many cores this process may really use."""

import math
import os
import sys
from pathlib import Path

_LIMIT_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # cgroup 2 and 1


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """A container sees all of its host's cores, but is throttled beyond its CPU limit."""
    cores = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    for names in _LIMIT_FILES:
        if (cgroup / names[0]).is_file():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():  # No limit is "max" or "-1".
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores
