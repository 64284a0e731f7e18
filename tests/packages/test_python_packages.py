import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from formats.mock_hub import MockHub

pytestmark = [pytest.mark.packaging, pytest.mark.release_only]

ROOT = Path(__file__).resolve().parents[2]
# What a manylinux wheel may expect of any system.
BASE_LIBRARIES = {
    "libc",
    "libm",
    "libgcc_s",
    "libstdc++",
    "libz",
    "libresolv",
    "libdl",
    "libpthread",
    "librt",
}
TYPED_USE = """
import pestle
model = pestle.load("gpt2", quant="q8")
text: str = model.generate("The tide", max_tokens=16, temperature=0).text
texts: list[str] = [reply.text for reply in model.generate(["a", "b"])]
pieces: list[str] = list(model.chat([{"role": "user", "content": "Hello"}], stream=True))
shape: tuple[int, ...] = model.embed(["a", "b"]).shape
model.generate("a", max_tokens="16")  # type: ignore[call-overload]
"""


@pytest.fixture
def install(run, tmp_path, model):
    """Installs into a clean venv, checks that it generates text, and returns the venv."""

    def install(requirement):
        venv = tmp_path / "venv"
        run(sys.executable, "-m", "venv", "--without-pip", venv)
        run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-compile", requirement)
        assert sorted(path.name.split("-")[0] for path in venv.rglob("*.dist-info")) == ["numpy", "pestle"]
        assert (
            run(venv / "bin/python", shutil.copy(ROOT / "examples/chat.py", tmp_path), model, "Hello")
            == "Hi!\n"
        )
        assert run(venv / "bin/pestle", "run", model, "Hello") == "Hi!\n"
        assert run(venv / "bin/python", "-m", "pestle", "run", model, "Hello") == "Hi!\n"
        return venv

    return install


def test_the_wheel(run, install, model, tmp_path):
    wheel = Path(run(ROOT / "scripts/package.sh", "wheel", env={"PYTHON": sys.executable}).strip())
    assert "manylinux" in wheel.name
    assert any("licenses/bundled/libhwloc" in name for name in zipfile.ZipFile(wheel).namelist())
    assert any("licenses/bundled/libspng" in name for name in zipfile.ZipFile(wheel).namelist())
    venv = install(wheel)

    binaries = [
        *venv.rglob("_core.*.so"),
        *venv.rglob("pestle_command/pestle"),
        *venv.rglob("libpestle_download.so"),
    ]
    assert len(binaries) == 3
    for name, found in re.findall(r"(\S+)\.so\S* => (\S+)", run("ldd", *binaries)):
        assert name in BASE_LIBRARIES or found.startswith(str(venv))

    run(sys.executable, "-m", "mypy", "--strict", "--python-executable", venv / "bin/python", "-c", TYPED_USE)

    # Empty files that are found first stand in for a system without libcurl and OpenSSL.
    (tmp_path / "bare").mkdir()
    for name in ("libcurl.so.4", "libcurl-gnutls.so.4", "libcrypto.so.3", "libcrypto.so"):
        (tmp_path / "bare" / name).touch()
    hub = MockHub()
    try:
        env = {"LD_LIBRARY_PATH": tmp_path / "bare", "HF_HOME": tmp_path, "HF_HUB_CACHE": None}
        env |= {"HF_ENDPOINT": hub.url, "no_proxy": "*"}
        for repo, command in {"a/one": ("pestle", "run"), "a/two": ("python", "chat.py")}.items():
            hub.publish(repo, {path.name: path.read_bytes() for path in model.iterdir()})
            assert run(venv / "bin" / command[0], command[1], repo, "Hello", env=env) == "Hi!\n"
    finally:
        hub.close()


def test_pip_installs_from_git(run, install, tmp_path):
    """From a repository of the working tree, so that changes are tested before they are committed."""
    repository = tmp_path / "repository"
    run("git", "init", "--quiet", repository)
    git = ["git", f"--git-dir={repository}/.git", f"--work-tree={ROOT}"]
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "--message=Test")
    install(f"git+file://{repository}")


def test_one_message_names_every_missing_package(run, tmp_path):
    without = ["-DCMAKE_DISABLE_FIND_PACKAGE_simdjson=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_CURL=ON"]
    env = {"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": None}
    message = run("cmake", "-S", ROOT, "-B", tmp_path / "build", *without, env=env, status=1)
    assert message.count("CMake Error") == 1
    assert "sudo apt install libsimdjson-dev libcurl4-openssl-dev libedit-dev libexif-dev" in message
