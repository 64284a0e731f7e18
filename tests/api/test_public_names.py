"""Programs are written against these names, so a line of public_names/ may be added but never removed.

PESTLE_PIN_NAMES=1 adds the new ones.
"""

import inspect
import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("public_names")


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def pinned(kind):
    return set((PINNED / f"{kind}.txt").read_text().splitlines())


def assert_pinned(kind, names):
    if os.environ.get("PESTLE_PIN_NAMES"):
        (PINNED / f"{kind}.txt").write_text("".join(f"{name}\n" for name in sorted(pinned(kind) | names)))
    assert pinned(kind) - names == set(), "these have been released, and must stay"
    assert names - pinned(kind) == set(), "these are new: PESTLE_PIN_NAMES=1 pins them"


def test_c():
    """Fields count in their order, and enumerators with their values."""
    source = [
        "clang-19",
        "-xc",
        "-fsyntax-only",
        "-Xclang",
        "-ast-dump",
        "-fno-color-diagnostics",
        ROOT / "include/pestle/pestle.h",
    ]
    names, owner, place = set(), "", 0
    for kind, words in re.findall(r"(\w+)Decl 0x\w+ .*?> \S+ (.*)", output_of(*source)):
        words = words.removeprefix("referenced ").removesuffix(" definition")
        if kind in ("Record", "Enum"):
            owner, place = words, 0
        elif kind in ("Field", "EnumConstant") and ("pestle_" in owner or "PESTLE_" in words):
            names.add(f"{owner} {place} {words.split(':')[0]}")
            place += 1
        elif kind in ("Function", "Typedef") and words.startswith("pestle_"):
            names.add(words.split(":")[0])
    assert_pinned("c", names)


def test_cpp(tmp_path):
    (tmp_path / "all.cpp").write_text(
        "".join(f'#include "{file}"\n' for file in ROOT.glob("include/pestle/*.hpp"))
    )
    listed = output_of(
        "clang++-19",
        "-std=c++20",
        "-fsyntax-only",
        "-Xclang",
        "-ast-list",
        "-I",
        ROOT / "include",
        tmp_path / "all.cpp",
    )
    is_private = re.compile(r"_$|\(|::State$")
    assert_pinned(
        "cpp",
        {name for name in listed.splitlines() if name.startswith("pestle::") and not is_private.search(name)},
    )


def python_names(path, value):
    yield path
    if inspect.isclass(value) or inspect.ismodule(value):
        members = getattr(value, "__all__", None) or [*vars(value), *getattr(value, "__annotations__", [])]
        for name in members:
            if not name.startswith("_"):
                yield from python_names(f"{path}.{name}", getattr(value, name, None))
    elif inspect.isfunction(value):
        for name, parameter in inspect.signature(value).parameters.items():
            options = (
                parameter.annotation.__args__[0].__annotations__
                if parameter.kind == parameter.VAR_KEYWORD
                else [name]
            )
            yield from (f"{path}({option})" for option in options if option != "self")


def test_python(package):
    assert_pinned(
        "python", set(python_names("pestle", package)) | set(python_names("pestle.graph", package.graph))
    )


def command_names(pestle, *words):
    usage = pestle(*words, "--help").stdout
    yield from (
        " ".join(["pestle", *words, flag])
        for flags in re.findall(r"^  (-\S+)", usage, re.MULTILINE)
        for flag in flags.split(",")
    )
    for inner in re.findall(r"^  ([a-z]+) ", usage.partition("Commands:")[2], re.MULTILINE):
        yield from command_names(pestle, *words, inner)


def test_command_line(pestle):
    assert_pinned("command_line", set(command_names(pestle)))


def test_http(serve, tiny_case):
    server = serve(tiny_case("llama"), "--served-model-name", "NAME")
    table = (ROOT / "src/server/routes.cpp").read_text()
    routes = {f"{method} {path}" for method, path in re.findall(r'\{"(GET|POST)", "(.+?)"', table)}
    routes |= {"GET /", "GET /health", "GET /metrics", "GET /v1/models/NAME"}
    answered = {
        route
        for route in routes
        if server.request(*route.split(), b"{}" * route.startswith("POST") or None).status in (200, 400)
    }
    assert_pinned(
        "http", answered | set(re.findall(r"^# TYPE (\w+)", server.get("/metrics").text, re.MULTILINE))
    )
