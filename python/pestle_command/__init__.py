"""Starts the `pestle` program. It is apart from the package, whose import would only slow that down."""

import os
import sys


def main() -> None:
    os.execv(os.path.join(os.path.dirname(__file__), "pestle"), ["pestle", *sys.argv[1:]])
