import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check_layers.py"
LAYERS = ["base", "blas", "device", "cpu", "engine", "api"]


def check(*args):
    return subprocess.run([sys.executable, SCRIPT, *args], capture_output=True, text=True, check=False)


def check_tree_with(root, file, line):
    (root / "CMakeLists.txt").write_text(f"set(PESTLE_LAYERS {' '.join(LAYERS)})\n")
    sources = {f"{layer}/{layer}.hpp": "#pragma once\n" for layer in LAYERS}
    for name, text in (sources | {file: f"#include <vector>\n{line}\n"}).items():
        (root / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "src" / name).write_text(text)
    return check(root)


def test_the_project_keeps_its_layer_order():
    result = check()
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("engine/a.cpp", '#include "device/device.hpp"'),
        ("engine/a.cpp", '#include "engine/engine.hpp"'),
        ("api/a.cpp", '#include "cpu/cpu.hpp"'),
        ("../python/a.cpp", '#include "api/api.hpp"'),
        ("base/a.cpp", '// #include "api/api.hpp"'),
    ],
)
def test_earlier_layers_may_be_included(tmp_path, file, line):
    assert check_tree_with(tmp_path, file, line).returncode == 0


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("base/a.hpp", '#include "blas/blas.hpp"', "src/base/a.hpp:2: base may not include blas/blas.hpp"),
        ("base/deep/a.cpp", "#  include <api/api.hpp>", "base may not include api/api.hpp"),
        ("base/a.cpp", '#include "../cpu/cpu.hpp"', "base may not include cpu/cpu.hpp"),
        ("engine/a.cpp", '#include "cpu/cpu.hpp"', "engine may not include cpu/cpu.hpp"),
        ("engine/a.cpp", '#include "blas/blas.hpp"', "engine may not include blas/blas.hpp"),
        ("../python/a.cpp", '#include "cpu/cpu.hpp"', "python may not include cpu/cpu.hpp"),
        ("../examples/a.c", '#include "api/api.hpp"', "examples may not include api/api.hpp"),
        ("extra/a.cpp", "", "extra is not in PESTLE_LAYERS"),
    ],
)
def test_a_violation_fails_and_is_named(tmp_path, file, line, complaint):
    result = check_tree_with(tmp_path, file, line)
    assert result.returncode == 1
    assert complaint in result.stderr
