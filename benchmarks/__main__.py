"""Runs the benchmarks, or those named, and writes their tables into the manual."""

import re
import subprocess
import sys

from benchmarks.harness import MEASUREMENTS, ROOT

SECTION = r"(?s)(<!-- {} -->\n).*?(<!-- end -->)"


def refresh(page, name):
    module, *arguments = name.split()
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    tables = subprocess.check_output(command, cwd=ROOT, text=True)
    print(tables, flush=True)
    section = SECTION.format(name)
    page.write_text(re.sub(section, lambda m: f"{m[1]}\n{tables}{m[2]}", page.read_text()))


for name in sys.argv[1:] or re.findall(r"<!-- (?!end)(.+) -->", MEASUREMENTS.read_text()):
    refresh(MEASUREMENTS, name)
refresh(ROOT / "docs/speed.md", "ratios")
