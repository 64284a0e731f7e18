"""Checks a GPU against the CPU, and times it. The status is 1 if a check fails, whatever the speed."""

from __future__ import annotations

import argparse
import json
import math
import os
import shutil
import struct
import subprocess
import sys
import sysconfig
import tempfile
import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from large_checkpoint import QWEN3_0_6B, SMALL, write_checkpoint

BUNDLE = Path(__file__).resolve().parent
MAX_KL = 1e-3
# A sanitizer slows kernels a hundredfold, so each of its tools gets only what it can find.
SANITIZED = {
    "memcheck": "Gpus/Graphs.*:Gpus/Experts.*:Gpus/Reductions.Match*:Gpus/Stencils.That*:Gpus/Draws.Treat*",
    "racecheck": "Gpus/Graphs.OfEvery*:Gpus/Products.HaveEvery*:Gpus/Stencils.That*:Gpus/Draws.Treat*",
    "synccheck": "Gpus/Graphs.OfEvery*:Gpus/Products.HaveEvery*:Gpus/Draws.Treat*",
}
Steps = dict[str, Callable[[], str]]


class Failed(Exception):
    pass


class NotRun(Exception):
    """The machine lacks what it takes."""


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise Failed(problem)


def library_path() -> str:
    """With the NVRTC and NCCL that PyTorch's wheels bring."""
    wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib")
    return ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, wheels)]))


def read_logits(file: Path) -> list[Sequence[float]]:
    data = file.read_bytes()
    [length] = struct.unpack("<Q", data[:8])
    entry = json.loads(data[8 : 8 + length])["logits"]
    (begin, end), width = entry["data_offsets"], entry["shape"][1]
    values = array("f", data[8 + length :][begin:end])
    return [values[first : first + width] for first in range(0, len(values), width)]


def mean_kl(reference: list[Sequence[float]], other: list[Sequence[float]]) -> float:
    def log_softmax(row: Sequence[float]) -> list[float]:
        top = max(row)
        total = top + math.log(sum(math.exp(value - top) for value in row))
        return [value - total for value in row]

    pairs = (
        pair
        for rows in zip(reference, other, strict=True)
        for pair in zip(*map(log_softmax, rows), strict=True)
    )
    return sum(math.exp(p) * (p - q) for p, q in pairs) / len(reference)


class Check:
    def __init__(self, device: str | None, quick: bool, seconds: float, work: Path) -> None:
        self.quick, self.work, self.deadline = quick, work, time.monotonic() + seconds
        self.text = work / "text.txt"
        self.text.write_bytes((BUNDLE / "text.txt").read_bytes()[: 60 if quick else None])
        listed = self.pestle("devices")
        gpus = [each for each in listed["devices"] if each["device"].startswith(("cuda", "hip"))]
        if not (device or gpus):
            sys.exit(
                "there is no GPU:\n"
                + "\n".join(f"  {each['device']}: {each['reason']}" for each in listed["unavailable"])
            )
        self.device: str = device or gpus[0]["device"]
        self.vendor = self.device.split(":")[0]
        self.gpus = [each for each in listed["devices"] if each["device"].startswith(self.vendor)]

    def run(self, *command: object, **variables: str) -> subprocess.CompletedProcess[str]:
        env = (
            os.environ
            | {"PESTLE_CACHE": str(self.work / "cache"), "LD_LIBRARY_PATH": library_path()}
            | variables
        )
        require(time.monotonic() < self.deadline, "the time ran out before this step could finish")
        try:
            done = subprocess.run(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=env,
                text=True,
                errors="replace",
                timeout=max(1, self.deadline - time.monotonic()),
            )
        except subprocess.TimeoutExpired as error:
            raise Failed("the time ran out") from error
        require(done.returncode == 0, f"status {done.returncode}\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return done

    def pestle(self, *arguments: object, launcher: Sequence[object] = ()) -> Any:
        done = self.run(*launcher, BUNDLE / "pestle", *arguments, "--json")
        if "through the host" in done.stderr and self.vendor != "emulated":
            raise NotRun(done.stderr.strip())
        return json.loads(done.stdout)

    def logits(self, model: Path, *flags: object, launcher: Sequence[object] = ()) -> list[Sequence[float]]:
        file = self.work / f"{model.name}.safetensors"
        self.pestle(
            "score", model, "--file", self.text, "--logits", file, "--threads", 1, *flags, launcher=launcher
        )
        return read_logits(file)

    def kernels(self, tests: str, *tool: str) -> str:
        output = self.run(
            *tool,
            BUNDLE / "gpu_tests",
            f"--gtest_filter={tests}",
            "--gtest_brief=1",
            PESTLE_TEST_DEVICES=self.device,
        ).stdout
        return next(line for line in output.splitlines() if "PASSED" in line).partition("] ")[2]

    def regions(self) -> str:
        states: list[str] = [gpu["regions"] for gpu in self.gpus if gpu["device"].startswith(self.device)]
        if not states[0].startswith("compiled"):
            raise NotRun(states[0])
        return states[0]

    def sanitized(self, tool: str) -> str:
        found = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if not found or self.vendor != "cuda":
            raise NotRun("it needs an NVIDIA GPU, and compute-sanitizer on the PATH")
        return self.kernels(
            SANITIZED[tool], found, "--tool", tool, "--target-processes", "all", "--error-exitcode", "9"
        )

    def decoder(self, model: Path) -> str:
        on_gpu = ["--device", self.device]
        exact, gpu = self.logits(model), self.logits(model, *on_gpu)
        kl = mean_kl(exact, gpu)
        require(kl < MAX_KL, f"KL divergence {kl:.1e}")
        require(
            self.logits(model, *on_gpu, "--batch-tokens", 7, "--no-jit") == gpu,
            "the bits depend on the batch",
        )
        for quant in ("q8", "q4"):
            cpu_kl, gpu_kl = (
                mean_kl(exact, self.logits(model, "--quant", quant, *where)) for where in ([], on_gpu)
            )
            require(
                gpu_kl < 1.5 * cpu_kl, f"{quant} diverges by {gpu_kl:.1e}, and on the CPU by {cpu_kl:.1e}"
            )
        command = [
            "run",
            model,
            "The tide",
            "-n",
            4 if self.quick else 100,
            "--ignore-eos",
            "--top-k",
            9,
            "--seed",
            1,
            *on_gpu,
        ]
        require(
            self.pestle(*command)["ids"] == self.pestle(*command, "--draft", "self")["ids"],
            "a draft changes the reply",
        )
        return f"KL divergence {kl:.1e}"

    def encoder(self, model: Path) -> str:
        cpu, gpu = (
            self.pestle("embed", model, "a", "The tide is out.", "--device", each)["embeddings"]
            for each in ("cpu", self.device)
        )
        worst = max(abs(a - b) for rows in zip(cpu, gpu, strict=True) for a, b in zip(*rows, strict=True))
        require(worst < 1e-3, f"a value differs by {worst:.1e}")
        return f"largest difference {worst:.1e}"

    def several_gpus(self) -> str:
        if len(self.gpus) < 2 or not shutil.which("mpirun"):
            raise NotRun("it needs two GPUs or more, and Open MPI")
        ranks = min(len(self.gpus), 4)
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", ranks]
        each_own = ["--device", self.device if self.vendor == "emulated" else self.vendor]
        for name in ["qwen3-moe"] if self.quick else ["gpt2-odd-sizes", "gemma3-text", "qwen3-moe"]:
            model = BUNDLE / "decoders" / name
            split = partial(self.logits, model, *each_own, "--parallel", launcher=mpirun)
            whole, by_tensor = self.logits(model, "--device", self.device), split("tensor")
            require(mean_kl(whole, by_tensor) < MAX_KL, f"{name} diverges when it is split by tensor")
            require(split("tensor", "--batch-tokens", 20) == by_tensor, f"{name}'s bits depend on the batch")
            require(split("pipeline") == whole, f"{name} has other bits as a pipeline")
        size = 256 if self.quick else 64 << 20
        result = self.pestle(
            "bench", "--kernel", "collectives", "--size", size, "-r", 1, *each_own, launcher=mpirun
        )
        latency = 1e6 * result["times"][0]["seconds"]
        return f"{ranks} ranks; all-reduce takes {latency:.0f} us, and reaches {result['gb_s']:.3g} GB/s"

    def speed(self) -> str:
        model = self.work / "large"
        model.mkdir()
        write_checkpoint(SMALL if self.quick else QWEN3_0_6B, BUNDLE / "decoders/qwen3", model)
        tokens, values, edge = (4, 10_000, 12) if self.quick else (128, 1 << 28, 512)
        # The emulator has no peer, but the peers can check themselves on the CPU.
        place = "cpu" if self.vendor == "emulated" else "cuda" + self.device.removeprefix(self.vendor)
        interpreted = {"TRITON_INTERPRET": "1"} if place == "cpu" else {}
        peers, lines = {}, []
        for name in ("PyTorch", "Triton"):
            script = [sys.executable, "-B", BUNDLE / f"{name.lower()}_peer.py"]
            try:
                done = self.run(*script, place, model / "config.json", tokens, values, edge, **interpreted)
                peers[name] = json.loads(done.stdout)
            except Failed as error:
                lines.append(f"{name} was not run: {str(error).splitlines()[-1]}")

        def beside(work: str, rate: float) -> str:
            return "".join(
                f"; {name} {theirs[work]:.4g}, ratio {rate / theirs[work]:.2f}"
                for name, theirs in peers.items()
                if work in theirs
            )

        for quant in ("none", "q8", "q4"):
            rate = self.pestle(
                "bench", model, "-p", 0, "-n", tokens, "--quant", quant, "--device", self.device
            )["decode_tok_s"]
            lines.append(f"decode, --quant {quant}: {rate:.4g} tok/s{beside('decode', rate)} (target 3)")
        for kernel, size in (("reduce", values), ("stencil", edge)):
            result = self.pestle("bench", "--kernel", kernel, "--size", size, "--device", self.device)
            share = f"{result['percent_of_limit']:.0f}% of the bandwidth (target 80%)"
            lines.append(f"{kernel}: {result['gb_s']:.4g} GB/s, {share}{beside(kernel, result['gb_s'])}")
        return "".join(f"\n    {line}" for line in lines)


def report(name: str, step: Callable[[], str]) -> bool:
    try:
        verdict, detail = "ok", step()
    except NotRun as error:
        verdict, detail = "not run", str(error)
    except Failed as error:
        verdict, detail = "FAILED", str(error)
    except Exception as error:  # A faulty kernel may give anything, and the other steps are still wanted.
        verdict, detail = "FAILED", repr(error)
    print(f"{verdict:8}{name}: {detail}", flush=True)
    return verdict != "FAILED"


def main(work: Path) -> int:
    parser = argparse.ArgumentParser(prog="gpu-check.sh", description=__doc__)
    parser.add_argument("--device", help="such as cuda:1; by default the first GPU")
    parser.add_argument("--quick", action="store_true", help="little work, as an emulated device needs")
    parser.add_argument("--seconds", type=float, default=560, help="when to give up; by default 560")
    parser.add_argument("--only", nargs="+", metavar="STEP", help="such as kernels, qwen3 or speed")
    arguments = parser.parse_args()
    check = Check(arguments.device, arguments.quick, arguments.seconds, work)
    for gpu in check.gpus:
        print(f"{gpu['device']}: {gpu['model']}, {gpu['isa']}", flush=True)
    steps: Steps = {
        "kernels": partial(check.kernels, "Gpus/Graphs.*" if check.quick else "Gpus/*"),
        "regions": check.regions,
    }
    decoders = sorted(BUNDLE.glob("decoders/qwen3" if check.quick else "decoders/*"))
    steps |= {model.name: partial(check.decoder, model) for model in decoders}
    steps |= {model.name: partial(check.encoder, model) for model in sorted(BUNDLE.glob("encoders/*"))}
    # The steps of a round run at once.
    rounds: list[Steps] = [
        steps,
        {"speed": check.speed},
        {"several GPUs": check.several_gpus},
        {tool: partial(check.sanitized, tool) for tool in SANITIZED},
    ]
    names = [name for each in rounds for name in each]
    if not set(arguments.only or names) <= set(names):
        parser.error(f"the steps are: {', '.join(names)}")
    verdicts: list[bool] = []
    with ThreadPoolExecutor(4) as pool:
        for each in rounds:
            chosen = [name for name in each if name in (arguments.only or names)]
            verdicts += pool.map(report, chosen, map(each.__getitem__, chosen))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
