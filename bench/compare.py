"""Times Pestle beside its peers and prints the ratios. Run it through bench/run.sh, on a quiet machine."""

import argparse
import json
import os
import platform
import re
import shutil
import signal
import sys
from importlib import metadata
from pathlib import Path

from programs import LlamaBench, Pestle
from report import as_json, as_markdown
from rows import ROWS
from session import Session
from timing import CannotRun, isolate, log, output_of, physical_cores

PEER_PACKAGES = {"torch", "transformers", "openvino", "onnxruntime", "ctranslate2", "tokenizers"}


def program(text: str) -> Path:
    if found := shutil.which(text):
        return Path(found).absolute()
    raise argparse.ArgumentTypeError(f"{text} is not a program")


def llama_bench(text: str) -> LlamaBench:
    name, _, path = text.partition("=")
    if not (name and path):
        raise argparse.ArgumentTypeError(f"expected NAME=PATH, not {text}")
    return LlamaBench(name, program(path))


def parse_arguments(cores: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run.sh", description=__doc__)
    add = parser.add_argument
    add(
        "--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=f"any of {', '.join(ROWS)}"
    )
    add("--rounds", type=int, default=5, help="timed runs of each program (default: 5)")
    add("--threads", type=int, default=cores, help="default: one for each core")
    add(
        "--llama-bench", type=llama_bench, action="append", default=[], metavar="NAME=PATH", help="may repeat"
    )
    add("--llama-cli", type=program, metavar="PATH", help="llama.cpp's llama-completion, for first-token")
    add(
        "--json", type=Path, nargs="?", const="-", metavar="FILE", help="every sample, to FILE or else stdout"
    )
    add("--pestle", type=program, required=True, help=argparse.SUPPRESS)
    add("--work", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rounds < 1 or not 1 <= args.threads <= cores:
        parser.error(f"--rounds must be at least 1, and --threads from 1 to {cores}")
    return args


def conditions(session: Session) -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = sorted(
        f"{each.name} {each.version}" for each in metadata.distributions() if each.name in PEER_PACKAGES
    )
    return {
        "processor": processor[1] if processor else platform.machine(),
        "threads": str(session.threads),
        "rounds": str(session.rounds),
        "load average before": f"{os.getloadavg()[0]:.1f}",
        "Pestle": output_of([session.pestle.path, "--version"]).strip(),
        "peers": ", ".join(peers),
    }


def main() -> int:
    cores = physical_cores()
    args = parse_arguments(len(cores))
    isolate(cores[: args.threads])
    args.work.mkdir(parents=True, exist_ok=True)
    session = Session(
        Pestle(args.pestle, args.threads), args.llama_bench, args.llama_cli, args.work, args.rounds
    )
    about = conditions(session)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the workers end too.
    comparisons = []
    try:
        for name in args.rows:
            measure, models = ROWS[name]
            for model in models:
                log(f"{name}: {model.name}")
                comparisons.append(measure(session, model))
    finally:
        session.close_workers()

    document = json.dumps(as_json(about, comparisons), ensure_ascii=False)
    if args.json == Path("-"):
        print(document)
    else:
        print(as_markdown(about, comparisons))
        if args.json:
            args.json.write_text(document + "\n", encoding="utf-8")
    return 1 if any(each.results[0].failure for each in comparisons) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CannotRun as error:
        sys.exit(f"bench/run.sh: {error}")
