"""Finds the project's own files among a C++ file's includes, without running a preprocessor."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def direct_includes(file: Path, folders: Sequence[Path]) -> Iterator[tuple[int, Path]]:
    """The line and target of each include that lies beside the file or under one of the folders."""
    for number, line in enumerate(file.read_text(encoding="utf-8").split("\n"), start=1):
        if match := INCLUDE.match(line):
            candidates = (folder / match[1] for folder in (file.parent, *folders))
            if target := next((path for path in candidates if path.is_file()), None):
                yield number, target.resolve()


def with_includes(file: Path, folders: Sequence[Path]) -> set[Path]:
    """The file and all that it reaches, whichever way its #if lines go."""
    found, pending = set(), [file]
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += [target for _, target in direct_includes(path, folders)]
    return found
