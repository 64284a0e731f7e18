#!/usr/bin/env python3
"""Checks that each folder of src/ includes only the layers before it in CMakeLists.txt's PESTLE_LAYERS,
and that the folders beside it include only their part of src/."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from includes import direct_includes

# Earlier layers that are out of bounds all the same: the engine reaches hardware through src/device only.
HIDDEN_FROM = {"engine": {"blas", "cpu", "gpu", "comm"}}
# The Python extension is a front over the API, and the examples have only the public headers.
OPEN_TO = {"python": {"api"}, "examples": set(), "include": set()}
SOURCE_SUFFIXES = {".c", ".cpp", ".hpp", ".h", ".inc"}


def read_layers(root: Path) -> list[str]:
    match = re.search(
        r"set\(PESTLE_LAYERS\s+([^)]*)\)", (root / "CMakeLists.txt").read_text(encoding="utf-8")
    )
    if not match:
        sys.exit(f"{root / 'CMakeLists.txt'} does not set PESTLE_LAYERS")
    return match[1].split()


def sources_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in SOURCE_SUFFIXES)


def trespasses(root: Path, file: Path, owner: str, allowed: set[str]) -> Iterator[str]:
    src = root / "src"
    for line, target in direct_includes(file, [src]):
        if target.is_relative_to(src) and target.relative_to(src).parts[0] not in allowed:
            yield f"{file.relative_to(root)}:{line}: {owner} may not include {target.relative_to(src)}"


def violations(root: Path) -> Iterator[str]:
    layers = read_layers(root)
    src = root / "src"
    for file in sources_in(src):
        layer = file.relative_to(src).parts[0]
        if layer not in layers:
            yield f"{file.relative_to(root)}: {layer} is not in PESTLE_LAYERS"
            continue
        allowed = set(layers[: layers.index(layer) + 1]) - HIDDEN_FROM.get(layer, set())
        yield from trespasses(root, file, layer, allowed)
    for folder, allowed in OPEN_TO.items():
        for file in sources_in(root / folder):
            yield from trespasses(root, file, folder, allowed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parent.parent)
    if found := list(violations(parser.parse_args().root.resolve())):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
