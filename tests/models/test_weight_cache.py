"""The cache of packed weights is disposable: whatever happens to it, the output is right."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.processes import started, wait_until
from support.raw_safetensors import write_safetensors
from support.tiny_models import llama

# Root ignores permissions until it gives up this capability.
OBEY_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def model(tmp_path):
    return llama().write(tmp_path / "model")


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


@pytest.fixture
def reply(pestle, model, cache):
    def run(**options):
        flags = ["--raw", "--ignore-eos", "-n", 24, "--temperature", 1, "--seed", 5]
        return pestle.json("run", model, "tea", *flags, env={"PESTLE_CACHE": cache}, **options)["ids"]

    return run


def cached_files(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file() and path.stat().st_size > 0)


def require(prefix):
    if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip(f"{prefix[0]} is not permitted here")
    return prefix


def test_a_second_run_reuses_the_cache(reply, cache):
    first = reply()
    inodes = {path: path.stat().st_ino for path in cached_files(cache)}
    assert inodes
    assert reply() == first
    assert {path: path.stat().st_ino for path in cached_files(cache)} == inodes


@pytest.mark.parametrize("keep_mtime", [False, True])
def test_weights_edited_in_place(score, tmp_path, model, keep_mtime):
    expected = score(llama(seed=1).write(tmp_path / "other"))
    score(model)
    weights = model / "model.safetensors"
    before = weights.stat()
    write_safetensors(weights, llama(seed=1).tensors)
    assert (weights.stat().st_ino, weights.stat().st_size) == (before.st_ino, before.st_size)
    if keep_mtime:
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    score(model).assert_same_bits(expected)


@pytest.mark.parametrize(
    "change", [{"rope_theta": 50.0}, {"tie_word_embeddings": True}, {"num_hidden_layers": 1}]
)
def test_a_config_edited_after_a_cached_run(score, tmp_path, model, change):
    edited = llama()
    edited.config |= change
    expected = score(edited.write(tmp_path / "other"))
    score(model)
    (model / "config.json").write_bytes((tmp_path / "other/config.json").read_bytes())
    score(model).assert_same_bits(expected)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="emptied"),
        pytest.param(lambda data: data[:20], id="cut-in-header"),
        pytest.param(lambda data: data[: len(data) // 2], id="halved"),
        pytest.param(lambda data: data[:-1], id="last-byte-missing"),
        pytest.param(lambda data: bytes(len(data)), id="zeroed"),
    ],
)
def test_a_damaged_cache_file_is_rebuilt(reply, cache, damage):
    expected = reply()
    sizes = {path: path.stat().st_size for path in cached_files(cache)}
    assert sizes
    for path in sizes:
        path.write_bytes(damage(path.read_bytes()))
    assert reply() == expected
    assert {path: path.stat().st_size for path in cached_files(cache)} == sizes


def test_several_first_runs_at_once(reply, cache):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: reply(), range(4)))
    files = cached_files(cache)
    assert replies == [reply()] * 4
    for path in files:
        path.unlink()
    assert reply() == replies[0]
    assert cached_files(cache) == files


def test_a_read_only_model_and_cache(reply, model, cache):
    for path in (*model.iterdir(), model, cache):
        path.chmod(0o555)
    restricted = reply(prefix=require(OBEY_PERMISSIONS))
    assert not cached_files(cache)
    cache.chmod(0o755)
    assert restricted == reply()


def test_a_file_where_the_cache_should_be(reply, cache):
    cache.rmdir()
    cache.write_text("mine")
    blocked = reply()
    assert cache.read_text() == "mine"
    cache.unlink()
    assert blocked == reply()


def test_writes_that_fail_midway_leave_nothing(reply, cache):
    limited = reply(prefix=["sh", "-c", 'trap "" XFSZ; ulimit -f 16; exec "$@"', "sh"])
    assert not cached_files(cache)
    assert limited == reply()


@pytest.mark.alone
def test_a_run_that_is_killed_as_it_writes_leaves_nothing_for_long(pestle, cache, tmp_path):
    model = llama(hidden_size=512, intermediate_size=2048).write(tmp_path / "large")
    command = ["run", model, "tea", "-n", 8, "--quant", "q4", "--threads", 1]
    with started(pestle, *command, env={"PESTLE_CACHE": cache}) as process:
        wait_until(lambda: cached_files(cache))
        process.kill()
    assert [file.suffix for file in cached_files(cache)] == [".packing"]
    assert pestle(*command, env={"PESTLE_CACHE": cache}).stdout == pestle(*command).stdout
    assert [file.suffix for file in cached_files(cache)] == [".packed"]


def test_a_full_disk(reply, cache):
    mount = 'mount -t tmpfs -o size=16k tmpfs "$0" && exec "$@"'
    assert (
        reply(prefix=require(["unshare", "--map-root-user", "--mount", "sh", "-c", mount, cache])) == reply()
    )


def test_the_file_of_a_deleted_model_goes_when_another_is_written(pestle, reply, model, cache, tmp_path):
    reply()
    (old,) = cached_files(cache)
    moved = model.rename(tmp_path / "moved")
    pestle("run", moved, "tea", "--raw", "-n", 1, env={"PESTLE_CACHE": cache})
    (new,) = cached_files(cache)
    assert new != old
