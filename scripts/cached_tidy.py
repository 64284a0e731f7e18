"""Runs clang-tidy in parallel, skipping compilations whose exact inputs have passed before."""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from includes import with_includes
from passes import is_rerun

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Compilation:
    """A source with one set of flags; a kernel has one for each instruction set."""

    source: Path
    flags: tuple[str, ...]
    inputs: frozenset[Path]

    def fingerprint(self, tool_version: str) -> str:
        """A hash of all that decides the findings. It leaves out where the checkout is."""
        configs = {folder / ".clang-tidy" for path in self.inputs for folder in path.parents}
        files = self.inputs | {path for path in configs if path.is_relative_to(ROOT) and path.is_file()}
        contents = [(str(path), hashlib.sha256(path.read_bytes()).hexdigest()) for path in sorted(files)]
        described = json.dumps([tool_version, str(self.source), self.flags, contents], ensure_ascii=False)
        return hashlib.sha256(described.replace(str(ROOT), "").encode()).hexdigest()


def read_compilations(build: Path) -> Iterator[Compilation]:
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        words = shlex.split(entry["command"])
        # The compiler's own warnings are the build's business, and clang knows only some of GCC's.
        flags = tuple(word for word in words[1 : words.index("-o")] if not word.startswith("-W"))
        folders = [Path(flag[2:]) for flag in flags if flag.startswith(f"-I{ROOT}")]
        source = Path(entry["file"]).resolve()
        yield Compilation(source, flags, frozenset(with_includes(source, folders)))


def select(compilations: list[Compilation], files: list[Path]) -> list[Compilation]:
    """Every compilation of each source, and one that includes each header that those leave out."""
    chosen = [each for each in compilations if each.source in files]
    for file in files:
        if any(file in each.inputs for each in chosen):
            continue
        if users := [each for each in compilations if file in each.inputs]:
            chosen.append(min(users, key=lambda each: (each.source.stem != file.stem, len(each.inputs))))
        else:
            print(f"{file.relative_to(ROOT)}: not in this machine's build, so not checked", file=sys.stderr)
    return list(dict.fromkeys(chosen))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="+", type=Path)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    about = subprocess.check_output([args.clang_tidy, "--version"], text=True)
    version = next(line for line in about.splitlines() if "version" in line)

    def findings(compilation: Compilation) -> str:
        passed_before = args.cache / compilation.fingerprint(version)
        if passed_before.exists() and not is_rerun():
            return ""
        command = [args.clang_tidy, "--quiet", compilation.source, "--", *compilation.flags, "-w"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode != 0:
            return done.stdout or f"{compilation.source}: status {done.returncode}\n{done.stderr}"
        # A file saved during the run would otherwise vouch for contents that were never read.
        if passed_before.name == compilation.fingerprint(version):
            passed_before.touch()
        return ""

    chosen = select(list(read_compilations(args.build)), [file.resolve() for file in args.files])
    failures = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for text in filter(None, pool.map(findings, chosen)):
            print(text, end="", flush=True)
            failures += 1
    print(f"clang-tidy: {len(chosen) - failures} of {len(chosen)} compilations are clean", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
