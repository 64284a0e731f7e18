"""No damage to a mapped file gives a wrong token or a crash, and no other user can read the cache."""

import os
import stat

import pytest

from cli.models import endless
from cli.processes import PATIENCE_SECONDS, started, wait_until
from support.tiny_encoders import bert
from support.tiny_models import llama

REQUEST = {"prompt": "tea", "max_tokens": 4, "temperature": 0}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its packed weights fill several of the blocks that are hashed apart."""
    return llama(hidden_size=256, intermediate_size=768).write(tmp_path_factory.mktemp("model"))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "new/cache"


@pytest.fixture
def env(cache):
    return {"PESTLE_CACHE": cache}


def packed_file(cache):
    (file,) = cache.glob("*.packed")
    return file


def overwrite(file, offset, content):
    """Keeps the file's size and times."""
    before = file.stat()
    with file.open("r+b") as stream:
        stream.seek(offset)
        stream.write(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("damage", ["a zeroed mebibyte", "the first bit", "the last bit"])
def test_damage_that_keeps_the_times_is_mended(pestle, model, cache, env, damage):
    command = ["run", model, "tea", "-n", 4]
    expected = pestle(*command, env=env).stdout
    file = packed_file(cache)
    whole = file.read_bytes()
    if damage == "a zeroed mebibyte":
        overwrite(file, 2 << 20, bytes(1 << 20))
    else:
        offset = 0 if damage == "the first bit" else len(whole) - 8192 - 32 - 1
        overwrite(file, offset, bytes([whole[offset] ^ 1]))
    result = pestle(*command, env=env)
    assert result.stdout == expected
    assert f"{file}: damaged" in result.stderr
    assert file.read_bytes() == whole


@pytest.mark.parametrize(
    "damage", [lambda file: os.truncate(file, 4096), lambda file: overwrite(file, 0, bytes(1 << 20))]
)
def test_damage_while_serving_is_an_error_that_names_the_file(serve, model, cache, env, damage):
    server = serve(model, env=env)
    assert server.post("/v1/completions", REQUEST).status == 200
    damage(packed_file(cache))
    for _ in range(2):
        answer = server.post("/v1/completions", REQUEST)
        assert answer.status == 500
        assert packed_file(cache).name in answer.json()["error"]["message"]
    assert server.get("/health").refusal() == (503, "weights_damaged")


def test_an_encoders_file_that_is_cut_while_serving(serve, cache, env, tmp_path):
    server = serve(bert().write(tmp_path / "encoder"), env=env)
    os.truncate(packed_file(cache), 0)
    assert packed_file(cache).name in server.post("/v1/embeddings", {"input": ["tea"] * 40}).text


def test_touching_or_clearing_the_cache_does_not_disturb_a_server(pestle, serve, model, cache, env):
    server = serve(model, env=env)
    expected = server.post("/v1/completions", REQUEST).json()["choices"]
    packed_file(cache).touch()
    assert server.post("/v1/completions", REQUEST).json()["choices"] == expected
    pestle("cache", "clear", env=env)
    assert server.post("/v1/completions", REQUEST).json()["choices"] == expected


def test_a_cut_in_the_middle_of_a_reply(pestle, cache, env, tmp_path):
    with started(pestle, "run", endless().write(tmp_path / "singer"), "\n", env=env) as process:
        process.stdout.read(1)
        os.truncate(packed_file(cache), 0)
        error = process.communicate(timeout=PATIENCE_SECONDS)[1].decode()
    assert process.returncode == 1
    assert f"error: {packed_file(cache)}: " in error


@pytest.mark.alone
def test_a_checkpoint_that_is_cut_while_it_is_packed(pestle, cache, env, tmp_path):
    model = llama(hidden_size=512, intermediate_size=2048).write(tmp_path / "large")
    with started(pestle, "run", model, "tea", "-n", 1, "--quant", "q4", "--threads", 1, env=env) as process:
        wait_until(lambda: list(cache.glob("*.packing")))
        os.truncate(model / "model.safetensors", 0)
        error = process.communicate(timeout=PATIENCE_SECONDS)[1].decode()
    assert process.returncode == 1
    assert f"error: {model}/model.safetensors: " in error
    assert not list(cache.iterdir())


def test_the_cache_is_its_owners_alone(pestle, tiny_case, cache, env):
    open_umask = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    pestle("tune", tiny_case("llama"), "--seconds", 0.01, env=env, prefix=open_umask)
    pestle("run", tiny_case("llama"), "tea", "-n", 1, env=env, prefix=open_umask)
    made = [cache.parent, *cache.parent.rglob("*")]
    assert {".packed", ".tuning"} <= {path.suffix for path in made}
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o600, 0o700}


def test_a_file_of_another_version_goes_when_one_is_written(pestle, model, cache, env):
    cache.mkdir(parents=True)
    old = cache / f"{'0' * 32}.packed"
    old.write_bytes(f"pestle packed weights 1\n{'0' * 32}\n{model}".encode().ljust(8192, b"\0"))
    pestle("run", model, "tea", "-n", 1, env=env)
    assert packed_file(cache) != old


@pytest.mark.parametrize("left_out", ["fusion", "planning"])
def test_leaving_out_a_pass_keeps_the_usual_file(pestle, model, cache, env, left_out):
    pestle("run", model, "tea", "-n", 1, env=env)
    file = packed_file(cache)
    before = file.stat().st_ctime_ns
    pestle("run", model, "tea", "-n", 1, env=env | {"PESTLE_WITHOUT": left_out})
    assert file.stat().st_ctime_ns == before
