"""Remembers the tests that have passed, under a hash of their inputs, so that they need not run again.

    passes.py [--program] [--skipped STATUS] -- COMMAND...

runs a command unless it has passed on the same sources; with --program, as the same executable.
scripts/test.sh sets PESTLE_PASSES to the folder of records, and PESTLE_STARTED to the time.
PESTLE_RERUN=1 runs everything.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = re.compile(r"PESTLE_(?!PASSES|STARTED|RERUN)|HF_|GTEST_|RC_|OMPI_|CXX|LD|\w+SAN_OPTIONS")


def listed_files(*pathspecs: str) -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *pathspecs]
    names = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split("\0")
    return [ROOT / name for name in sorted(names) if (ROOT / name).is_file()]


def documents() -> list[Path]:
    return listed_files("docs", "CHANGELOG.md")


def sources() -> list[Path]:
    """All that a build or a test may read, but for the documents."""
    return sorted(set(listed_files()) - set(documents()))


def digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def fingerprint(files: Iterable[Path], *facts: object) -> str:
    """It leaves out where the checkout is."""
    described = json.dumps([facts, [(str(file), os.access(file, os.X_OK), digest(file)) for file in files]])
    return hashlib.sha256(described.replace(str(ROOT), "").encode()).hexdigest()


def machine() -> str:
    """Its packages, processor, user and settings."""
    features = re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    settings = sorted(item for item in os.environ.items() if SETTINGS.match(item[0]))
    return fingerprint(Path("/var/lib/dpkg").glob("status"), features, os.geteuid(), settings)


def is_enabled() -> bool:
    return "PESTLE_PASSES" in os.environ and (ROOT / ".git").exists()


def recall(key: str) -> set[str]:
    record = Path(os.environ["PESTLE_PASSES"], key)
    return set(json.loads(record.read_text())) if record.exists() else set()


def is_rerun() -> bool:
    return os.environ.get("PESTLE_RERUN") == "1"


def may_skip(key: str) -> set[str]:
    return set() if is_rerun() else recall(key)


def sources_are_as_built() -> bool:
    """A file that was saved since the build began would vouch for contents that were never tested."""
    return all(file.stat().st_ctime < float(os.environ["PESTLE_STARTED"]) for file in sources())


def record(key: str, passed: set[str], failed: set[str]) -> None:
    file = Path(os.environ["PESTLE_PASSES"], key)
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(sorted((recall(key) | passed) - failed)))
    partial.replace(file)


def program_inputs(program: Path) -> list[Path]:
    """With the libraries that it links or opens, the tests' data, and what the emulated GPU compiles."""
    linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    libraries = [Path(name).resolve() for name in re.findall(r"=> (.*/libpestle.*) \(", linked)]
    opened = ["tests", ":!*.cpp", ":!*.hpp", ":!*.py", ":!tests/api/public_names"]
    return [program, *libraries, *listed_files(*opened), *listed_files("src/gpu/kernels", "src/gpu/emulator")]


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--program", action="store_true")
    parser.add_argument("--skipped", type=int, default=0)
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    if not is_enabled():
        os.execvp(args.command[0], args.command)
    inputs = program_inputs(Path(args.command[0])) if args.program else sources()
    key, name = fingerprint(inputs, machine(), args.command), {Path(args.command[0]).name}
    if may_skip(key):
        print(f"{args.command[0]} has passed with the same inputs", file=sys.stderr)
        return int(args.skipped)
    if subprocess.run(args.command, check=False).returncode != 0:
        record(key, set(), name)
        return 1
    if sources_are_as_built():
        record(key, name, set())
    return 0


if __name__ == "__main__":
    sys.exit(main())
