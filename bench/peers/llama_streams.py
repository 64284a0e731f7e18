"""llama.cpp and its forks on many streams: llama-batched-bench and llama-server."""

import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.programs import LlamaBench, Workload
from harness.timing import PINNED_OPENMP, CannotRun, output_of

# llama.cpp rounds the context of a slot up to this in any case.
SLOT_TOKENS = 256


@dataclass(frozen=True)
class LlamaStreams:
    """The programs that were built next to a llama-bench."""

    bench: LlamaBench
    streams: int
    threads: int

    @cached_property
    def _usage(self) -> str:
        try:
            command = [str(self._program("llama-batched-bench")), "--help"]
        except CannotRun:
            return ""  # Its first run will say so.
        with TemporaryDirectory() as folder:  # ik_llama.cpp leaves a log where it runs.
            return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout

    def settings(self) -> list[list[str]]:
        """Flash attention on and off; where there is a choice, a KV cache for each stream or one for all."""
        caches = [[], ["-kvu"]] if "--kv-unified" in self._usage else [[]]
        repack = ["-rtr"] if "--run-time-repack" in self._usage else []
        return [["-fa", flash, *cache, *repack] for flash in ("on", "off") for cache in caches]

    def rate(self, gguf: Path, work: Workload, flags: list[str]) -> float:
        sizes = ["-npp", work.depth, "-ntg", work.new, "-npl", self.streams]
        command = [*self._command("llama-batched-bench", gguf, flags), *sizes]
        with TemporaryDirectory() as folder:
            # ik_llama.cpp prints its table on stderr.
            return batched_rate(output_of(command, PINNED_OPENMP, folder=Path(folder), with_stderr=True))

    def server_command(self, gguf: Path, flags: list[str]) -> list[object]:
        """It is spared the work of saving old prompts, which no request would reuse."""
        return [*self._command("llama-server", gguf, flags), "-np", self.streams, "--cache-ram", 0]

    def _program(self, name: str) -> Path:
        path = self.bench.path.with_name(name)
        if not path.is_file():
            raise CannotRun(f"there is no {name} next to its llama-bench")
        return path

    def _command(self, name: str, gguf: Path, flags: list[str]) -> list[object]:
        context = self.streams * SLOT_TOKENS
        return [self._program(name), "-m", gguf, "-c", context, "-t", self.threads, *flags]


def batched_rate(output: str) -> float:
    """New tokens a second over all streams, from llama-batched-bench's table."""
    rows = [re.split(r"\s*\|\s*", line) for line in output.splitlines() if line.startswith("|")]
    try:
        return float(rows[-1][rows[0].index("S_TG t/s")])
    except (IndexError, ValueError) as error:
        raise CannotRun(f"no result in its output, which ends {output[-100:]!r}") from error
