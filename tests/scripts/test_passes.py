"""A test is skipped only if it has passed with the very same inputs."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).resolve().parents[2]
FILES = {
    ".gitignore": "__pycache__\n.pytest_cache\n",
    "pytest.ini": "[pytest]\npythonpath = scripts tests\naddopts = -p support.earlier_passes\n",
    "src/code.cpp": "",
    "src/server/route.cpp": "",
    "docs/page.md": "",
    "tests/test_plain.py": "import os\ndef test_plain(): assert 'BREAK' not in os.environ\n",
    "tests/test_reader.py": "def test_reader(): open('docs/page.md').close()\n",
    "tests/test_shared.py": "def test_shared(): 'pestle serve'\n",
    "tests/helper.py": "from test_shared import test_shared\n",
}
EVERY_TEST = {"plain", "reader", "shared"}


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    copied = {
        name: (ROOT / name).read_text() for name in ("scripts/passes.py", "tests/support/earlier_passes.py")
    }
    for name, text in (FILES | copied).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    return folder


def python(checkout, *arguments, **variables):
    own = {"PESTLE_PASSES": str(checkout.parent / "passes"), "PESTLE_STARTED": str(time.time())}
    env = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | own | variables
    return subprocess.run([sys.executable, *arguments], cwd=checkout, env=env, capture_output=True, text=True)


def run_tests(checkout, **variables):
    """The names of those that ran."""
    done = python(checkout, "-m", "pytest", "-v", **variables)
    assert "collected 3 items" in done.stdout, done.stdout + done.stderr
    return set(re.findall(r"::test_(\w+) (?:PASSED|FAILED)", done.stdout))


def edit(file):
    file.write_text(file.read_text() + "\n")


def test_a_change_runs_the_tests_that_it_may_affect(checkout):
    assert run_tests(checkout) == EVERY_TEST
    assert run_tests(shutil.copytree(checkout, checkout.with_name("clone"))) == set()
    for name, affected in {
        "tests/test_plain.py": {"plain"},
        "docs/page.md": {"reader"},
        "tests/test_shared.py": EVERY_TEST,
        "src/server/route.cpp": {"shared"},
        "src/code.cpp": EVERY_TEST,
    }.items():
        edit(checkout / name)
        assert run_tests(checkout) == affected, name
    assert run_tests(checkout, PESTLE_WITHOUT="fusion") == EVERY_TEST


def test_a_failure_takes_back_an_earlier_pass(checkout):
    run_tests(checkout)
    assert run_tests(checkout, PESTLE_RERUN="1", BREAK="1") == EVERY_TEST
    assert run_tests(checkout) == {"plain"}


def test_nothing_is_recorded_for_sources_that_are_newer_than_the_build(checkout):
    run_tests(checkout, PESTLE_STARTED=str(time.time() - 60))
    assert run_tests(checkout) == EVERY_TEST


def test_a_program_runs_until_it_passes_and_again_when_it_changes(checkout):
    program = checkout.parent / "program"

    def status_of(name):
        shutil.copy(shutil.which(name), program)
        return python(checkout, "scripts/passes.py", "--program", "--skipped", "77", "--", program).returncode

    assert [status_of(name) for name in ("false", "false", "true", "true", "pwd")] == [1, 1, 0, 77, 0]
