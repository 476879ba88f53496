"""Runs each contender in a process of its own, so that peak memory is its alone."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
MEASUREMENTS = ROOT / "docs/measurements.md"
UNITS = {"per s": "a second", "s": "(s)", "ms": "(ms)", "mb": "(MB)", "x": "(times ours)"}


def timed(work, repeats=3):
    """(the first call's seconds, the median seconds of later calls, the last result)."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return seconds[0], statistics.median(seconds[1:] or seconds), result


def memory_mb(field="VmHWM", pid="self"):
    """A process's peak resident memory, or with "VmRSS" its present one. Linux only."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def reset_peak_memory():
    """Starts the peak afresh, and returns the memory in use now."""
    Path("/proc/self/clear_refs").write_text("5")
    return memory_mb("VmRSS")


def run(function, *arguments, environment=None):
    """Calls "module:function" in a new process. It returns a dict, which gains `peak_mb`."""
    python = ROOT / f".venv-{environment}/bin/python" if environment else sys.executable
    module, name = function.split(":")
    code = (
        f"import json, {module}, benchmarks.harness as harness;"
        f"result = {module}.{name}(*{arguments!r});"
        "print(json.dumps(result | {'peak_mb': harness.memory_mb()}))"
    )
    quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    done = subprocess.run([python, "-c", code], cwd=ROOT, env=quiet, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{function} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def heading(name):
    """For instance "Peak (MB)" for `peak_mb`."""
    words = re.sub(f" ({'|'.join(UNITS)})$", lambda m: f" {UNITS[m[1]]}", name.replace("_", " "))
    return words if words.startswith("p99") else words[:1].upper() + words[1:]


def show(title, rows):
    """As a Markdown table, to three significant figures."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    lines = [[title, *map(heading, columns)], ["---"] * (1 + len(columns))]
    lines += [
        [str(key), *(cell(row.get(name, "")) for name in columns)] for key, row in rows.items()
    ]
    print("".join(f"| {' | '.join(line)} |\n" for line in lines), flush=True)
