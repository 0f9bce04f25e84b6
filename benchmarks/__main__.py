"""Prints one Markdown table. Name sections to run only those: `python -m benchmarks networks`."""

import importlib
import sys

SECTIONS = ["networks", "functions", "loops", "tools", "audit", "pictures", "tables", "processes"]

print("| Job | Ours | Peer | Peer's | Times better | Target |\n|---|---|---|---|---|---|")
for section in sys.argv[1:] or SECTIONS:
    for row in importlib.import_module(f"benchmarks.{section}").rows():
        print(row, flush=True)
