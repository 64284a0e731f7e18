"""Times Pestle beside its peers and prints the ratios. Run it through bench/run.sh, on a quiet machine."""

import argparse
import json
import os
import platform
import re
import shutil
import signal
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from harness.programs import LlamaBench, Pestle
from harness.report import Comparison, as_json, as_markdown
from harness.session import Session
from harness.timing import CannotRun, Trials, isolate, log, output_of, physical_cores, write_whole
from models.checkpoints import MODELS, Model
from models.conversions import Conversions
from rows.table import KERNEL_ROWS, ROWS

PEER_PACKAGES = {
    "torch",
    "transformers",
    "openvino",
    "onnxruntime",
    "ctranslate2",
    "tokenizers",
    "mkl",
    "scipy-openblas32",
}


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
    rows = [*ROWS, *KERNEL_ROWS]
    add("--rows", nargs="+", choices=rows, default=rows, metavar="ROW", help=f"any of {', '.join(rows)}")
    add(
        "--models",
        nargs="+",
        choices=MODELS,
        default=list(MODELS),
        metavar="MODEL",
        help=f"any of {', '.join(MODELS)}",
    )
    add("--prepare", action="store_true", help="only convert the models and score the peers")
    add("--skip-trials", action="store_true", help="give each peer its best setting so far, or its usual one")
    add("--rounds", type=int, default=5, help="timed runs of each program (default: 5)")
    add("--threads", type=int, default=cores, help="default: one for each core")
    add(
        "--llama-bench", type=llama_bench, action="append", default=[], metavar="NAME=PATH", help="may repeat"
    )
    add("--llama-cli", type=program, metavar="PATH", help="llama.cpp's llama-completion, for first-token")
    add("--llama-quantize", type=program, metavar="PATH", help="llama.cpp's, for the q8 and q4 rows")
    add("--isa", default="", help="Pestle's instruction set; name peers that were built for the same")
    add(
        "--peer-types",
        nargs="+",
        default=[],
        metavar="TYPE",
        help="try only these GGUF types, such as Q4_K_M",
    )
    add(
        "--llama-convert",
        type=Path,
        metavar="PATH",
        help="its convert_hf_to_gguf.py, for models of real size",
    )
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
        f"{each.name} {each.version}"
        for each in metadata.distributions()
        if each.name.replace("_", "-") in PEER_PACKAGES
    )
    narrowed = {"--isa": session.pestle.isa, "--peer-types": " ".join(session.peer_types)}
    return {
        "processor": processor[1] if processor else platform.machine(),
        "threads": str(session.threads),
        "rounds": str(session.rounds),
        "load average before": f"{os.getloadavg()[0]:.1f}",
        "Pestle": output_of([session.pestle.path, "--version"]).strip(),
        "peers": ", ".join(peers),
    } | {name: value for name, value in narrowed.items() if value}


def chosen_models(row: str, names: list[str]) -> Iterator[Model]:
    for model in ROWS[row].models if row in ROWS else []:
        if any(model == MODELS[name] for name in names):
            log(f"{row}: {model.name}")
            yield model


def measure(session: Session, row: str, models: list[str]) -> Iterator[Comparison]:
    if row in KERNEL_ROWS:
        log(row)
        yield KERNEL_ROWS[row](session)
    for model in chosen_models(row, models):
        found = ROWS[row].measure(session, model)
        yield from [found] if isinstance(found, Comparison) else found


def main() -> int:
    cores = physical_cores()
    args = parse_arguments(len(cores))
    isolate(cores[: args.threads])
    args.work.mkdir(parents=True, exist_ok=True)
    pestle = Pestle(args.pestle, args.threads, args.isa)
    models = Conversions(
        pestle,
        args.llama_quantize,
        args.work,
        [each.quantizer for each in args.llama_bench],
        args.llama_convert,
    )
    trials = Trials(args.work / f"settings-{args.threads}-threads.json", args.skip_trials)
    session = Session(pestle, args.llama_bench, args.llama_cli, models, trials, args.rounds, args.peer_types)
    if args.prepare:
        for row in args.rows:
            for model in chosen_models(row, args.models):
                ROWS[row].prepare(session, model)
        return 0

    about = conditions(session)
    comparisons: list[Comparison] = []

    def document() -> str:
        return json.dumps(as_json(about, comparisons), ensure_ascii=False)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the workers end too.
    complete = True
    try:
        for row in args.rows:
            try:
                for comparison in measure(session, row, args.models):
                    comparisons.append(comparison)
                    if args.json not in (None, Path("-")):
                        write_whole(args.json, document())
            except CannotRun as error:
                log(f"  {row} was abandoned: {error}")
                complete = False
    finally:
        session.close_workers()
    print(document() if args.json == Path("-") else as_markdown(about, comparisons))
    return 0 if complete and not any(each.results[0].failure for each in comparisons) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CannotRun as error:
        sys.exit(f"bench/run.sh: {error}")
