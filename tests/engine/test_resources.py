"""Memory, processors and privileges that are scarce or odd."""

import json
import os
import platform
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path

import pytest

from cli.models import endless
from cli.processes import PATIENCE_SECONDS, peak_megabytes, permitted, started, wait_until
from cli.terminal import Terminal
from gguf_files.cases import GGUF_CASES
from support.tiny_experts import qwen3_moe
from support.tiny_models import CHATML, gpt2, llama

SAMPLED = ["tea", "--raw", "--ignore-eos", "-n", 64, "--temperature", 1, "--seed", 5]
CPUS = sorted(os.sched_getaffinity(0))
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return llama(chat_template=CHATML).write(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def expected(pestle, model):
    return pestle.json("run", model, *SAMPLED, "--threads", 1)["ids"]


@pytest.mark.release_only
def test_memory_follows_the_tokens_in_use(pestle, tmp_path):
    folder = llama(max_position_embeddings=1 << 20, num_hidden_layers=16, head_dim=128).write(tmp_path)
    assert pestle.json("inspect", folder)["kv_bytes"] == 32 << 30
    assert peak_megabytes(pestle, "run", folder, "abcde", "-n", 8) < 100


@pytest.mark.release_only
@pytest.mark.parametrize("flags", [[], ["--logits", os.devnull]])
def test_scoring_holds_few_logits_at_once(pestle, tmp_path, flags):
    sizes = {"vocab_size": 150_000, "hidden_size": 16, "max_position_embeddings": 4096}
    folder = llama(**sizes, tie_word_embeddings=True).write(tmp_path)
    (tmp_path / "text.txt").write_text("x" * 4096)
    assert peak_megabytes(pestle, "score", folder, "--file", tmp_path / "text.txt", *flags) < 150


def test_threads_follow_the_affinity(pestle, model, expected):
    pinned = ["taskset", "-c", str(CPUS[-1])]
    assert pestle.json("inspect", model, prefix=pinned)["threads"] == 1
    assert pestle.json("run", model, *SAMPLED, prefix=pinned)["ids"] == expected
    assert pestle.json("run", model, *SAMPLED, "--threads", 4, prefix=pinned)["ids"] == expected


def test_threads_follow_a_cgroup_quota(pestle, model):
    quota = 'mount -t tmpfs none /sys/fs/cgroup && echo "100000 100000" >/sys/fs/cgroup/cpu.max && exec "$@"'
    assert pestle.json("inspect", model, prefix=permitted(*PRIVATE_MOUNTS, quota, "sh"))["threads"] == 1


def with_memory_limit(size):
    """Pestle reads the limit, but nothing enforces it."""
    script = f'mount -t tmpfs none /sys/fs/cgroup && echo {size} >/sys/fs/cgroup/memory.max && exec "$@"'
    return permitted(*PRIVATE_MOUNTS, script, "sh")


@pytest.mark.release_only
@pytest.mark.parametrize("as_gguf", [False, True])
def test_a_mixture_that_is_larger_than_memory_runs_and_says_so(pestle, tmp_path, as_gguf):
    sizes = {"num_experts": 32, "moe_intermediate_size": 256, "num_hidden_layers": 1}
    model = (
        GGUF_CASES["qwen3moe"].converted(**sizes).write(tmp_path / "model.gguf")
        if as_gguf
        else qwen3_moe(**sizes).write(tmp_path / "model")
    )
    command = ["run", model, *SAMPLED, "--batch-tokens", 16, "--json"]
    expected = json.loads(pestle(*command).stdout)["ids"]
    size = pestle.json("inspect", model)["weight_bytes"]
    limited, env = with_memory_limit(size * 3 // 4), {"PESTLE_CACHE": tmp_path / "cache"}
    if as_gguf:
        assert "PESTLE_KEEP_PACKED=1" in pestle.error(*command, prefix=limited, env=env)
        assert not list(tmp_path.glob("cache/*.packed"))
        env["PESTLE_KEEP_PACKED"] = 1
    result = pestle(*command, "--kv-memory", "1M", prefix=limited, env=env)
    assert "experts are read from disk" in result.stderr
    assert json.loads(result.stdout)["ids"] == expected
    assert len(list(tmp_path.glob("cache/*.packed"))) == 1
    assert "the model needs" in pestle.error(*command, prefix=with_memory_limit(size // 20), env=env)
    nowhere = env | {"PESTLE_CACHE": "/dev/null/cache"}
    assert "need the weight cache" in pestle(*command, prefix=limited, env=nowhere, status=1).stderr


def test_four_times_too_many_threads(pestle, model, expected):
    assert pestle.json("run", model, *SAMPLED, "--threads", 4 * len(CPUS))["ids"] == expected


def test_two_at_once(pestle, model, expected):
    with ThreadPoolExecutor(2) as pool:
        assert (
            list(pool.map(lambda _: pestle.json("run", model, *SAMPLED)["ids"], range(2))) == [expected] * 2
        )


@pytest.mark.release_only
@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an x86-64 processor")
@pytest.mark.parametrize(("family", "dtype"), [(gpt2, "F32"), (llama, "F16"), (llama, "BF16")])
def test_a_processor_without_avx(pestle, tmp_path, family, dtype):
    folder = family(dtype=dtype).write(tmp_path / "model")
    nehalem = ["qemu-x86_64", "-cpu", "Nehalem"]
    assert pestle.json("inspect", folder, prefix=nehalem)["isa"] == "portable"
    assert "avx2" in pestle.error("run", folder, "x", "--isa", "avx2", prefix=nehalem).lower()
    for name, prefix in (("native", []), ("old", nehalem)):
        pestle(
            "score",
            folder,
            "--file",
            "-",
            "--logits",
            tmp_path / name,
            stdin=b"The tide is in.",
            prefix=prefix,
        )
    assert (tmp_path / "old").read_bytes() == (tmp_path / "native").read_bytes()


@pytest.mark.release_only
def test_an_idle_chat_uses_no_processor(pestle, model):
    with Terminal(pestle, "run", model, "-n", 8, "--threads", 2) as chat:
        chat.prompt()
        chat.say("tea")

        def sleeps_throughout():
            def activity():
                tasks = sorted(Path(f"/proc/{chat.process.pid}/task").iterdir())
                lines = [line for task in tasks for line in (task / "status").read_text().splitlines()]
                return [line for line in lines if "ctxt_switches" in line or line.startswith("State:")]

            before = activity()
            time.sleep(0.5)
            return activity() == before and not any("running" in line for line in before)

        wait_until(sleeps_throughout)


def test_a_reader_that_leaves_ends_the_run_quietly(pestle, tmp_path):
    folder = endless().write(tmp_path)
    pestle("run", folder, "\n", "-n", 1)
    with started(pestle, "run", folder, "\n") as process:
        assert process.stdout.readline() == b"la\n"
        process.stdout.close()
        assert process.wait(PATIENCE_SECONDS) == 0
        assert process.stderr.read() == b""


def test_any_user_with_no_home(pestle, model, expected):
    stranger = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"] if os.geteuid() == 0 else []
    homeless = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "PESTLE_CACHE", "HF_HOME", "HF_HUB_CACHE"])
    with tempfile.TemporaryDirectory() as public:
        folder = shutil.copytree(model, Path(public, "model"))
        readable = copy(pestle)
        readable.binary = shutil.copy(pestle.binary, public)
        files = sorted(Path(public).rglob("*"))
        for path in (Path(public), *files):
            path.chmod(0o755)
        prefix = permitted(*stranger, "env", "--chdir", public)
        assert readable.json("run", folder, *SAMPLED, env=homeless, prefix=prefix)["ids"] == expected
        assert sorted(Path(public).rglob("*")) == files


def test_a_read_only_file_system(pestle, model, expected, tmp_path):
    prefix = permitted(*PRIVATE_MOUNTS, 'mount -t tmpfs -o ro none "$0" && exec "$@"', tmp_path)
    env = {"HOME": tmp_path, "XDG_CACHE_HOME": None, "PESTLE_CACHE": None}
    assert pestle.json("run", model, *SAMPLED, env=env, prefix=prefix)["ids"] == expected


@pytest.mark.release_only
def test_a_prompt_that_memory_cannot_hold_is_refused_with_a_way_out(pestle, tmp_path):
    folder = llama(max_position_embeddings=1 << 20, num_hidden_layers=16, head_dim=128).write(tmp_path)
    limited = ["prlimit", f"--as={1 << 30}"]
    message = pestle.error("run", folder, "--raw", "--threads", 1, stdin=b"a" * 50_000, prefix=limited)
    assert "50000 tokens" in message
    assert "--kv f16" in message
