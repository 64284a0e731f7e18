import re
import shlex
import shutil
from pathlib import Path

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.release_only]

ROOT = Path(__file__).resolve().parents[2]
BLAS_USER = """
#include <pestle/blas.hpp>
int main() { return pestle::blas::Context({.threads = 2}).threads(); }
"""


@pytest.fixture
def prefix(run, pestle, tmp_path):
    """Installed, and then moved."""
    run("cmake", "--install", Path(pestle.binary).parents[1], "--prefix", tmp_path / "installed")
    return (tmp_path / "installed").rename(tmp_path / "moved")


def test_a_cmake_project_finds_the_package(run, prefix, model, tmp_path):
    project = shutil.copytree(ROOT / "examples", tmp_path / "project")
    (project / "blas.cpp").write_text(BLAS_USER)
    with (project / "CMakeLists.txt").open("a") as lists:
        lists.write("add_executable(blas blas.cpp)\ntarget_link_libraries(blas pestle::blas)\n")
    run("cmake", "-S", project, "-B", "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert run("build/example_chat", model, "Hello") == "Hi!\n"
    assert run("build/example_generate", model, "Hello\n") == "Hi!\n"
    run("build/blas", status=2)

    # So a user needs none of the -dev packages that Pestle is built with.
    assert set(re.findall(r"lib\w+(?=\.so)", (tmp_path / "build/build.ninja").read_text())) == {
        "libpestle",
        "libpestle_blas",
    }
    for header in (prefix / "include/pestle").iterdir():
        assert all(
            re.fullmatch(r'<\w+(\.h)?>|"pestle/.*', name)
            for name in re.findall(r"#include (.*)", header.read_text())
        )


def test_a_c_program_builds_with_pkg_config(run, prefix, model):
    [folder] = prefix.rglob("pkgconfig")
    flags = {
        name: shlex.split(run("pkg-config", "--cflags", "--libs", name, env={"PKG_CONFIG_PATH": folder}))
        for name in ("pestle", "pestle-blas")
    }
    run(
        "cc", "-std=c99", "-pedantic-errors", ROOT / "examples/generate.c", "-o", "generate", *flags["pestle"]
    )
    assert run("./generate", model, "Hello\n", env={"LD_LIBRARY_PATH": folder.parent}) == "Hi!\n"
    assert flags["pestle-blas"] == [*flags["pestle"][:-1], "-lpestle_blas"]


def test_the_deb(run, model, tmp_path):
    deb = run(ROOT / "scripts/package.sh", "deb").strip()
    depends = run("dpkg-deb", "--field", deb, "Depends")
    assert all(name in depends for name in ("libc6", "libhwloc", "libedit", "libcurl4", "libssl3", "ca-cert"))
    assert "-dev" not in depends
    assert "Inst pestle " in run("apt-get", "install", "--simulate", "--reinstall", deb)

    run("dpkg-deb", "--extract", deb, "root")
    usr = tmp_path / "root/usr"
    assert run(usr / "bin/pestle", "run", model, "Hello") == "Hi!\n"
    [library] = usr.glob("lib/*/libpestle.so")
    run("cc", ROOT / "examples/generate.c", f"-I{usr}/include", library, "-o", "generate")
    assert run("./generate", model, "Hello\n", env={"LD_LIBRARY_PATH": library.parent}) == "Hi!\n"
    assert (library.parent / "cmake/pestle/pestle-config.cmake").is_file()
    assert "prefix=/usr\n" in (library.parent / "pkgconfig/pestle.pc").read_text()
    for shell, path in {
        "bash": "bash-completion/completions/pestle",
        "zsh": "zsh/vendor-completions/_pestle",
        "fish": "fish/vendor_completions.d/pestle.fish",
    }.items():
        assert (usr / "share" / path).read_text() == run(usr / "bin/pestle", "completion", shell)
