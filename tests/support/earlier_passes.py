"""A pytest plugin that skips the tests that have passed with the same inputs. See scripts/passes.py."""

import functools
import re
from collections import defaultdict

import pytest

import passes

REASON = "it has passed with the same inputs"

# Nothing builds on these folders. Each counts only for the tests that have its word, or that look into the
# checkout itself.
FRONTS = {"serv": ("src/server", "tests/server"), "packag": ("python", "tests/python")}
READS_CHECKOUT = r"ROOT|parents\[|packaging"


def is_test_file(file):
    return file.name.startswith("test_") and file.suffix == ".py"


@functools.cache
def shared_files():
    """A test file counts only for itself, unless another imports it."""
    files = passes.sources()
    code = "\n".join(file.read_text(encoding="utf-8") for file in files if file.suffix == ".py")
    imported = set(
        re.findall(r"\btest_\w+", " ".join(re.findall(r"^\s*(?:from|import) .*", code, re.MULTILINE)))
    )
    return [file for file in files if not is_test_file(file) or file.stem in imported]


@functools.cache
def shared_key(unreached):
    folders = [passes.ROOT / folder for word in unreached for folder in FRONTS[word]]
    reached = [file for file in shared_files() if not any(map(file.is_relative_to, folders))]
    return passes.fingerprint(reached, passes.machine())


def unreached_fronts(name):
    """Its folder's fixtures may reach one for it."""
    file = passes.ROOT / name
    own = [each for each in (file, file.with_name("conftest.py")) if each.exists()]
    text = name + "".join(each.read_text(encoding="utf-8") for each in own)
    return tuple(word for word in FRONTS if not re.search(f"{word}|{READS_CHECKOUT}", text))


@functools.cache
def key_of(name):
    file = passes.ROOT / name
    reads_documents = re.search(r"""["'/](docs["'/]|CHANGELOG)""", file.read_text(encoding="utf-8"))
    own = [file, *(passes.documents() if reads_documents else [])]
    return passes.fingerprint(own, shared_key(unreached_fronts(name)))


def file_of(test):
    return test.partition("::")[0]


class EarlierPasses:
    def __init__(self):
        self.passed, self.failed = defaultdict(set), defaultdict(set)
        self.skipped = 0

    def pytest_collection_modifyitems(self, items):
        earlier = functools.cache(lambda name: passes.may_skip(key_of(name)))
        for item in items:
            if item.nodeid in earlier(file_of(item.nodeid)):
                item.add_marker(pytest.mark.skip(REASON))

    def pytest_runtest_logreport(self, report):
        key = key_of(file_of(report.nodeid))
        if report.failed:
            self.failed[key].add(report.nodeid)
        elif report.passed and report.when == "call":
            self.passed[key].add(report.nodeid)
        elif report.skipped and REASON in str(report.longrepr):
            self.skipped += 1

    def pytest_sessionfinish(self, session):
        if hasattr(session.config, "workerinput"):
            return
        is_trusted = passes.sources_are_as_built()
        for key in self.passed.keys() | self.failed.keys():
            passes.record(key, self.passed[key] if is_trusted else set(), self.failed[key])

    def pytest_terminal_summary(self, terminalreporter):
        if self.skipped:
            terminalreporter.line(
                f"{self.skipped} tests have passed with the same inputs; PESTLE_RERUN=1 runs them"
            )


def pytest_configure(config):
    if passes.is_enabled():
        config.pluginmanager.register(EarlierPasses())
