"""Run every benchmark, or those named, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

HELPERS = {"common", "panels", "peers", "picture", "rating_designs"}
names = sys.argv[1:] or sorted({p.stem for p in Path(__file__).parent.glob("[a-z]*.py")} - HELPERS)
for name in names:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
