"""libpestle.so as other programs meet it."""

import math
import re
import subprocess
from pathlib import Path

import pytest

from cli.models import scripted
from support.tiny_models import CHATML

HEADERS = Path(__file__).resolve().parents[2] / "include/pestle"


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


@pytest.mark.parametrize(("example", "text"), [("example_chat", "Hello"), ("example_generate", "Hello\n")])
def test_examples(pestle, build_folder, tmp_path, example, text):
    model = scripted(b"Hi!", chat_template=CHATML).write(tmp_path)
    assert output_of(build_folder / "bin" / example, model, text, env=pestle.environment()) == "Hi!\n"


def test_the_heat_solver_follows_the_exact_solution(pestle, build_folder):
    text = output_of(build_folder / "bin/example_heat", "21", "40", env=pestle.environment())
    computed, exact = map(float, re.findall(r"\d\.\d+", text))
    assert exact == pytest.approx((1 - 0.75 * (1 - math.cos(math.pi / 22))) ** 40, abs=1e-6)
    assert computed == pytest.approx(exact, abs=1e-5)


def test_the_c_header_is_plain_c99():
    flags = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Werror"]
    assert output_of("cc", *flags, "-fsyntax-only", "-xc", HEADERS / "pestle.h") == ""


def declared_in(headers):
    """The qualified names of the functions that the headers export."""
    names = set()
    for header in headers:
        text = re.sub(r"//.*|#define.*", "", header.read_text())
        scope = f"pestle::{header.stem}::" if header.stem in ("blas", "graph") else "pestle::"
        names |= set(re.findall(r"PESTLE_C_API [^(]* (\w+)\(", text))
        names |= {scope + name for name in re.findall(r"^PESTLE_API [^(]* (\w+\W?)\(", text, re.MULTILINE)}
        for owner, body in re.findall(r"^class PESTLE_API (\w+)(.*?)^};", text, re.MULTILINE | re.DOTALL):
            names |= {f"{scope}{owner}::{name}" for name in re.findall(r"(~?\w+|operator=)\(", body)}
        for owner, body in re.findall(r"^struct (\w+) \{$(.*?)^};", text, re.MULTILINE | re.DOTALL):
            names |= {f"{scope}{owner}::{name}" for name in re.findall(r"PESTLE_API [^(]* (\w+)\(", body)}
    return names


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["libpestle.so", "libpestle_blas.so"])
def test_only_public_symbols_are_exported(build_folder, name):
    library = build_folder / "lib" / name
    listed = output_of("nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", library)
    exported = {re.split(r"[(\[]", symbol)[0] for symbol in listed.splitlines()}
    exported -= {"typeinfo for pestle::Error", "typeinfo name for pestle::Error"}
    if name == "libpestle.so":
        assert exported >= declared_in([HEADERS / "pestle.h"]) >= {"pestle_generate", "pestle_last_error"}
        assert exported - declared_in(HEADERS.iterdir()) == set()
    else:
        assert exported - declared_in([HEADERS / "blas.hpp"]) == {
            "cblas_sgemm",
            "cblas_sgemv",
            "cblas_xerbla",
        }
    assert re.search(rf"SONAME +{name}\.0\n", output_of("objdump", "--private-headers", library))
