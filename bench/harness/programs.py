"""The native programs that are timed: Pestle, llama.cpp and its forks, and likwid-bench."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness.timing import PINNED_OPENMP, CannotRun, output_of

LIKWID_KERNELS = ["load_avx512", "load_avx", "load_sse", "load_mem", "load", "clload"]


def python_module(name: str, *packages: Path) -> list[object]:
    """The command that runs one of the benchmark's modules, which also finds what is in `packages`."""
    folders = [Path(__file__).parents[1], *packages, *filter(None, [os.environ.get("PYTHONPATH")])]
    return ["env", f"PYTHONPATH={os.pathsep.join(map(str, folders))}", sys.executable, "-P", "-m", name]


@dataclass(frozen=True)
class Run:
    output: bytes
    seconds_to_first_byte: float


def observe(command: Sequence[object], env: Mapping[str, str] | None = None) -> Run:
    words = [str(word) for word in command]
    quiet = subprocess.DEVNULL
    start = time.perf_counter()
    with subprocess.Popen(
        words, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, env={**os.environ, **(env or {})}
    ) as process:
        assert process.stdout
        output = process.stdout.read(1)
        waited = time.perf_counter() - start
        output += process.stdout.read()
    if process.returncode != 0:
        raise CannotRun(f"{Path(words[0]).name} ended with status {process.returncode}")
    return Run(output, waited)


def mpirun(ranks: int) -> list[object]:
    return ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", ranks]


def peak_resident_bytes(command: Sequence[object]) -> int:
    """Through GNU time, because a child of this process would inherit its far larger peak."""
    with tempfile.NamedTemporaryFile("r") as kibibytes:
        output_of(["time", "--format=%M", f"--output={kibibytes.name}", *command])
        return int(kibibytes.read()) * 1024


@dataclass(frozen=True)
class Workload:
    """Either a prompt, or new tokens after `depth` others."""

    prompt: int = 0
    new: int = 0
    depth: int = 0

    def __str__(self) -> str:
        if self.prompt:
            return f"{self.prompt}-token prompt"
        return f"decode after {self.depth:,} tokens" if self.depth else "decode"


@dataclass(frozen=True)
class Pestle:
    path: Path
    threads: int
    isa: str = ""

    def command(self, *args: object) -> list[object]:
        return [self.path, *args, "--threads", self.threads, *(["--isa", self.isa] if self.isa else [])]

    def json(self, *args: object) -> Any:
        return json.loads(output_of(self.command(*args, "--json")))

    def tokenize(self, model: str, text: str) -> list[int]:
        return list(json.loads(output_of([self.path, "tokenize", model, text])))

    def greedy_command(self, model: str, prompt: str, tokens: int, *flags: str) -> list[object]:
        return self.command(
            "run",
            model,
            prompt,
            "--raw",
            "--ignore-eos",
            "--temperature",
            0,
            "--draft",
            "none",
            "-n",
            tokens,
            *flags,
        )


@cache
def _usage_of(program: Path) -> str:
    return subprocess.run([program, "--help"], capture_output=True, text=True, check=False).stdout


def makes_type(llama_quantize: Path, matrix_type: str) -> bool:
    return llama_quantize.is_file() and matrix_type in _usage_of(llama_quantize).split()


@dataclass(frozen=True)
class LlamaBench:
    name: str
    path: Path

    @property
    def _usage(self) -> str:
        return _usage_of(self.path)

    @property
    def quantizer(self) -> Path:
        return self.path.with_name("llama-quantize")

    @property
    def keeps_depth(self) -> bool:
        """Whether it has -d, whose context it restores for later tests instead of reading it again."""
        return "--n-depth" in self._usage

    def settings(self, narrow_kv: bool = False) -> list[list[str]]:
        """Flash attention on and off, as this build spells them; ik_llama.cpp also repacks its weights."""
        on, off = ["1", "0"] if "--flash-attn <0|1>" in self._usage else ["on", "off"]
        choices = [["-fa", on], ["-fa", off]]
        if narrow_kv:  # Values can be quantized only under flash attention.
            choices += [["-fa", on, "-ctk", "q8_0", "-ctv", "q8_0"], ["-fa", off, "-ctk", "q8_0"]]
        repack = ["-rtr", "1"] if "--run-time-repack" in self._usage else []
        return [[*choice, *repack] for choice in choices]

    def variations(self, experts: bool, long_context: bool) -> list[list[str]]:
        """The settings that are usually best, then each change to them that this build has."""
        choices = self.settings(narrow_kv=long_context)
        usual = choices[0]
        if "-rtr" in usual:
            choices.append(usual[: usual.index("-rtr")])
        changes = {"--repack": ["--repack", "0"]}
        if experts:
            changes["--fused-moe"] = ["-fmoe", "0"]
            changes["--merge-up-gate-experts"] = ["-muge", "1", "-mqkv", "1"]
        return choices + [[*usual, *flags] for option, flags in changes.items() if option in self._usage]

    def server_settings(self) -> list[list[str]]:
        """For one long conversation with the llama-server next to it."""
        usage = _usage_of(self.path.with_name("llama-server"))
        repack = ["-rtr"] if "--run-time-repack" in usage else []
        choices = [["-fa", "on"], ["-fa", "off"], ["-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"]]
        if "ngram-mod" in usage:
            choices += [[*choice, "--spec-type", "ngram-mod"] for choice in choices[:2]]
        return [[*choice, *repack] for choice in choices]

    def test_flags(self, work: Workload) -> list[object]:
        """They run one test, whose last repetition counts."""
        if work.prompt:
            # ik_llama.cpp warms up on a single token, which leaves its first prompt slow.
            return ["-p", work.prompt, "-n", 0, "-r", 2 if "--warmup <0|1>" in self._usage else 1]
        if not work.depth:
            return ["-p", 0, "-n", work.new, "-r", 1]
        if self.keeps_depth:
            return ["-p", 0, "-n", work.new, "-d", work.depth, "-r", 1]
        return ["-p", 0, "-n", 0, "-gp", f"{work.depth},{work.new}", "-r", 1]

    def rate(self, gguf: Path, work: Workload, threads: int, flags: list[str]) -> float:
        command = [self.path, "-m", gguf, *self.test_flags(work), "-t", threads, "-o", "json", *flags]
        return llama_rate(output_of(command, PINNED_OPENMP), work)

    def series(self, gguf: Path, work: Workload, threads: int, flags: list[str], runs: int) -> list[object]:
        """A command that prints a line for each run, and can be stopped in the pause before the next."""
        tests = ["-p", 0, "-n", ",".join([str(work.new)] * runs), "-d", work.depth, "-r", 1, "--delay", 1]
        return [self.path, "-m", gguf, *tests, "-t", threads, "-o", "jsonl", *flags]


def llama_rate(output: str, work: Workload) -> float:
    # Some forks log to stdout, which spoils the JSON.
    return (work.prompt + work.new) / _number(r'"samples_ns":[^]]*?(\d+)\s*]', output) * 1e9


def llama_first_token(program: Path, gguf: Path, prompt: str, threads: int, flash_attention: str) -> Run:
    """Runs llama-completion with all its optional start-up work turned off."""
    lean = ["--no-warmup", "--fit", "off", "-c", 256, "-no-cnv", "--no-display-prompt"]
    command = [program, "-m", gguf, "-p", prompt, "-n", 1, "--temp", 0, "-t", threads, "-fa", flash_attention]
    return observe([*command, *lean], PINNED_OPENMP)


def likwid_gb_s(kernel: str, working_set_bytes: int, threads: int) -> float:
    group = f"N:{working_set_bytes // 1000}kB:{threads}"
    return (
        _number(r"MByte/s:\s*([\d.]+)", output_of(["likwid-bench", "-t", kernel, "-W", group, "-i", 30]))
        / 1000
    )


def _number(pattern: str, text: str) -> float:
    if match := re.search(pattern, text):
        return float(match[1])
    raise CannotRun(f"no result in its output, which ends {text[-100:]!r}")
