"""Every instruction set's kernels give the portable kernels' bits: natively, through SIMDe, or under qemu."""

import platform
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.release_only

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
AVX2 = {"avx2", "fma", "f16c"}
NEEDS = {
    "avx2": AVX2,
    "avxvnni": AVX2 | {"avx_vnni"},
    "avx512": {"avx512bw", "avx512_vnni"},
    "neon": {"asimddp"},
}
ON_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 builds the emulations")


@pytest.fixture(scope="module")
def digests(pestle):
    def run(isa, build="", prefix=()):
        program = Path(pestle.binary).with_name(f"kernel_digests{build}")
        return subprocess.run([*prefix, program, isa], stdout=subprocess.PIPE, text=True, check=True).stdout

    return run


@pytest.fixture(scope="module")
def portable(digests):
    lines = digests("portable")
    hashes = [line.rpartition(" ")[2] for line in lines.splitlines()]
    assert len(set(hashes)) == len(hashes) >= 4
    return lines


@pytest.mark.parametrize("isa", [isa for isa, flags in NEEDS.items() if flags <= CPU_FLAGS])
def test_natively(digests, portable, isa):
    assert digests(isa) == portable


@ON_X86
@pytest.mark.parametrize("isa", ["avxvnni", "avx512"])
def test_through_simde(digests, portable, isa):
    prefix = [] if AVX2 <= CPU_FLAGS else ["qemu-x86_64", "-cpu", "Haswell"]
    assert digests(isa, "_simde", prefix) == portable


@ON_X86
@pytest.mark.parametrize(("processor", "isa"), [("neoverse-n1", "neon"), ("cortex-a72", "portable")])
def test_on_arm(digests, portable, processor, isa):
    qemu = ["qemu-aarch64", "-cpu", processor]
    assert digests("auto", "_aarch64", qemu) == f"{isa}\n"
    assert digests(isa, "_aarch64", qemu) == portable
