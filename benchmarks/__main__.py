"""Runs the benchmarks, or those named, and writes their tables into docs/speed.md."""

import re
import subprocess
import sys

from benchmarks.harness import ROOT

PAGE = ROOT / "docs/speed.md"
SECTION = r"(?s)(<!-- {} -->\n).*?(<!-- end -->)"

for name in sys.argv[1:] or re.findall(r"<!-- (?!end)(.+) -->", PAGE.read_text()):
    module, *arguments = name.split()
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    tables = subprocess.check_output(command, cwd=ROOT, text=True)
    print(tables, flush=True)
    page = re.sub(
        SECTION.format(name), lambda m, new=tables: f"{m[1]}\n{new}{m[2]}", PAGE.read_text()
    )
    PAGE.write_text(page)
