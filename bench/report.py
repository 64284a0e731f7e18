"""`report.py RESULTS.json...` prints saved runs as tables."""

import sys
from pathlib import Path

from harness.report import as_markdown, read_json

if __name__ == "__main__":
    print(as_markdown(*read_json(map(Path, sys.argv[1:]))))
