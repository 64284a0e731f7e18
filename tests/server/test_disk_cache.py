"""--prefix-cache: what outlives a server, what must never be found, and what may go wrong with the folder."""

import json
import os
import random
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.processes import wait_until
from models.cases import longrope
from server.replies import complete
from support.tiny_adapters import lora
from support.tiny_families import phi3
from support.tiny_hybrids import qwen3_5
from support.tiny_models import llama

PAGE = 64
# A page of the tiny Llama in f32, and a block for its header.
FILE_BYTES = 32768 + 4096


def text(seed, length=5 * PAGE + 10):
    return random.Random(seed).choices(range(1, 200), k=length)


def ask(server, prompt, **fields):
    """How many tokens were cached, and the choices with their logprobs."""
    body = {"max_tokens": 4, "logprobs": 3, "temperature": 0, "ignore_eos": True, "return_token_ids": True}
    answer = complete(server, prompt=prompt, **(body | fields))
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"], answer["choices"]


def cached(server, prompt, **fields):
    return ask(server, prompt, **fields)[0]


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "new" / "cache"


@pytest.fixture
def start(serve, directory, chat_model):
    """Stops the last server that it started, and starts another."""
    running = []

    def restart(*flags, model=chat_model, **options):
        while running:
            running.pop().stop()
        running.append(serve(model, "--threads", 1, "--prefix-cache", directory, *flags, **options))
        return running[0]

    return restart


def parts(directory, *endings):
    """From the most recently used on, which is in the order of a prompt's pages."""
    files = [
        file for file in directory.glob("*/*") if file.suffix in (endings or (".kv", ".window", ".state"))
    ]
    return sorted(files, key=lambda file: -file.stat().st_mtime_ns)


def inodes(directory):
    return {file.name: file.stat().st_ino for file in parts(directory)}


def flip_last_byte(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        ("llama", "--kv f32"),
        ("llama-odd-sizes", "--kv f16 --batch-tokens 50"),
        ("llama", "--quant q4 --kv q8"),
        ("mistral", ""),
        ("gemma3-text", "--kv q8"),
        ("gemma4-text", ""),
        ("deepseek-v3", ""),
        ("lfm2", ""),
        ("granite-mamba-no-attention", ""),
        ("qwen3.5", "--draft self"),
        ("gemma3-text", "--device emulated:32"),
        ("granite-mamba", "--device emulated:64"),
    ],
)
def test_a_prompt_outlives_the_server_with_the_same_bits(start, tiny_case, unpaced, case, flags):
    prompt = text(1, 4 * PAGE + 10)
    first = ask(start(*flags.split(), model=tiny_case(case)), prompt)
    assert first[0] == 0
    assert ask(start(*flags.split(), model=tiny_case(case)), prompt) == (4 * PAGE, first[1])


@pytest.mark.parametrize("case", ["llama", "qwen3.5"])
def test_a_prompt_outlives_an_unload(serve, write_config, tiny_case, directory, case):
    plain = {"source": tiny_case(case), "load": "request"}
    top = {"threads": 1, "unload-after": 0, "prefix-cache-size": "1G"}
    server = serve(*write_config(top, kept=plain | {"prefix-cache": "new/cache"}, plain=plain))
    answers = []
    for name in ("kept", "kept", "plain"):
        answers.append(ask(server, text(1), model=name))
        server.wait_for_metric("pestle_model_unloads_total", len(answers))
    expected = answers[0][1]
    assert answers == [(0, expected), (5 * PAGE, expected), (0, expected)]
    assert len(parts(directory, ".kv")) == 5


@pytest.mark.parametrize("case", ["llama", "gemma3-text", "lfm2"])
def test_only_whole_pages_are_found(start, tiny_case, case):
    prompt = text(2)
    ask(start(model=tiny_case(case)), prompt)
    server = start(model=tiny_case(case))
    for same in (PAGE - 1, 3 * PAGE - 1, 5 * PAGE + 9):
        other = [*prompt[:same], 250, 251]
        assert ask(server, other) == (same // PAGE * PAGE, ask(server, other, cache_prompt=False)[1])


@pytest.mark.parametrize("case", ["llama", "gemma3-text", "qwen3.5"])
def test_requests_that_come_together_in_little_memory_keep_their_bits(start, tiny_case, case, pestle):
    prompts = [text(3, 2 * PAGE) + text(seed, 3 * PAGE - 3) for seed in range(4)] * 2
    server = start(model=tiny_case(case))
    expected = [ask(server, prompt, max_tokens=70)[1] for prompt in prompts]
    sizes = pestle.json("inspect", tiny_case(case))
    memory = 12 * PAGE * sizes["kv_bytes_per_token"] + 4 * sizes.get("state_bytes", 0)
    server = start("--kv-memory", memory, model=tiny_case(case))
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda prompt: ask(server, prompt, max_tokens=70), prompts))
    assert [choices for _, choices in answers] == expected
    assert min(count for count, _ in answers) >= 4 * PAGE


def test_a_large_state_is_kept_only_where_a_chat_can_go_on(start, directory, tmp_path):
    wide = qwen3_5(linear_key_head_dim=256, linear_value_head_dim=256, max_position_embeddings=4096)
    model, prompt = wide.write(tmp_path / "model"), text(4)
    server = start(model=model)
    turn = prompt + ask(server, prompt, max_tokens=6 * PAGE)[1][0]["token_ids"] + text(5, 20)
    server = start(model=model)
    assert len(parts(directory, ".state")) < len(parts(directory, ".kv")) == 11
    assert ask(server, turn) == (11 * PAGE, ask(server, turn, cache_prompt=False)[1])
    assert cached(server, prompt) == 5 * PAGE


def test_longrope_keeps_long_and_short_prompts_apart(start, tmp_path):
    scaled = phi3(rope_scaling=longrope(8, type="longrope"), original_max_position_embeddings=6 * PAGE + 5)
    model, long = scaled.write(tmp_path / "model"), text(6, 7 * PAGE + 1)
    short = long[: 6 * PAGE + 1]  # Its reply grows long.
    first = ask(start(model=model), short, max_tokens=2)
    server = start(model=model)
    second = ask(server, long)
    crossing = ask(server, short, max_tokens=10, cache_prompt=False)
    assert (first[0], second[0]) == (0, 0)
    assert ask(start(model=model), short, max_tokens=10) == (6 * PAGE, crossing[1])
    assert ask(start(model=model), long) == (7 * PAGE, second[1])


def test_a_draft_model_has_pages_of_its_own(start, directory, tmp_path, unpaced):
    flags, prompt = ("--draft", llama(seed=1, num_hidden_layers=1).write(tmp_path / "draft")), text(7)
    expected = ask(start(*flags), prompt, max_tokens=40)[1]
    server = start(*flags)
    assert len(parts(directory)) == 10
    assert ask(server, prompt, max_tokens=40) == (5 * PAGE, expected)


def test_a_turn_writes_only_what_is_new_and_needs_no_clean_end(start, directory):
    server = start()
    ask(server, text(8, 4 * PAGE - 1), max_tokens=PAGE)
    ask(server, text(9))
    wait_until(lambda: len(list(directory.glob("*/*.kv"))) >= 5)
    server.process.kill()
    server.wait_for_exit()
    before = inodes(directory)
    assert len(before) == 5
    server = start()
    assert cached(server, text(9) + text(10, 2 * PAGE)) == 5 * PAGE
    server.stop()
    assert len(inodes(directory)) == 7
    assert before.items() < inodes(directory).items()


def test_salts_divide_it_and_a_request_can_stay_out(start, directory):
    prompt, salt = text(11), "a secret of one tenant"
    server = start()
    ask(server, prompt, cache_salt=salt)
    ask(server, text(12), cache_prompt=False, n=2, temperature=1)
    server = start()
    assert len(parts(directory)) == 5
    assert not any(salt.encode() in file.read_bytes() for file in directory.glob("*/*"))
    assert cached(server, prompt, cache_salt=salt, cache_prompt=False) == 0
    assert [cached(server, prompt, cache_salt=each) for each in (None, "b", salt)] == [0, 0, 5 * PAGE]


def test_whatever_changes_the_bits_misses(start, tmp_path):
    model, prompt = llama().write(tmp_path / "model"), text(13)
    adapter = lora(llama(), "_proj").write(tmp_path / "adapter")
    for flags in [(), ("--kv", "f16"), ("--quant", "q8", "--kv", "f16"), ("--lora", adapter)]:
        assert cached(start(*flags, model=model), prompt) == 0
    assert cached(start("--batch-tokens", 7, "--context", 500, "--no-jit", model=model), prompt) == 5 * PAGE

    def edit(file, **changes):
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    edit(adapter / "adapter_config.json", lora_alpha=1)
    assert cached(start("--lora", adapter, model=model), prompt) == 0
    edit(model / "config.json", rms_norm_eps=0.01)
    assert cached(start(model=model), prompt) == 0
    weights = model / "model.safetensors"
    before = weights.stat()
    flip_last_byte(weights)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached(start(model=model), prompt) == 0


DAMAGES = {
    "flipped": flip_last_byte,
    "cut": lambda file: os.truncate(file, 1000),
    "longer": lambda file: file.write_bytes(file.read_bytes() + b"\n"),
    "swapped": lambda file: file.write_bytes(parts(file.parents[1], ".kv")[0].read_bytes()),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_computed_again(start, directory, damage):
    server = start()
    _, expected = ask(server, text(14))
    server.stop()
    DAMAGES[damage](parts(directory)[2])
    server = start()
    assert ask(server, text(14)) == (2 * PAGE, expected)
    assert ask(start(), text(14)) == (5 * PAGE, expected)
    assert server.log().count("damaged, so its tokens are computed again") == 1


@pytest.mark.parametrize("case", ["gemma3-text", "lfm2"])
def test_one_run_mends_a_folder_that_is_all_damaged(start, directory, tiny_case, case):
    server = start(model=tiny_case(case))
    _, expected = ask(server, text(15))
    server.stop()
    for file in directory.glob("*/*"):
        flip_last_byte(file)
    assert ask(start(model=tiny_case(case)), text(15)) == (0, expected)
    assert ask(start(model=tiny_case(case)), text(15)) == (5 * PAGE, expected)


def test_the_least_recently_used_goes_from_its_end(start, directory):
    bound = 13 * FILE_BYTES
    server = start("--prefix-cache-size", bound)
    for seed in (16, 17, 16, 18):
        ask(server, text(seed))
    server = start()
    assert sum(file.stat().st_size for file in directory.glob("*/*")) <= bound
    assert [cached(server, text(seed)) // PAGE for seed in (16, 17, 18)] == [5, 2, 5]


def test_a_prompt_beyond_the_bound_keeps_its_start(start):
    ask(start("--prefix-cache-size", 4 * FILE_BYTES + 4096), text(19, 9 * PAGE))
    assert cached(start(), text(19, 9 * PAGE)) == 4 * PAGE


def test_servers_share_a_folder_and_its_bound(serve, directory, chat_model, tiny_case):
    bound = 12 * FILE_BYTES
    flags = ("--threads", 1, "--prefix-cache", directory, "--prefix-cache-size", bound)
    servers = [serve(model, *flags) for model in (chat_model, chat_model, tiny_case("lfm2"))]
    with ThreadPoolExecutor(3) as clients:
        list(clients.map(lambda server: [ask(server, text(seed)) for seed in range(8)], servers))
    servers[2].stop()
    ask(servers[0], text(20))
    servers[0].stop()
    assert cached(servers[1], text(20)) == 5 * PAGE
    servers[1].stop()
    assert sum(file.stat().st_size for file in directory.glob("*/*")) <= bound
    assert not any("warning" in server.log() for server in servers)


def test_its_files_are_private_and_it_leaves_others_alone(start, directory):
    server = start(prefix=["sh", "-c", 'umask 0 && exec "$@"', "sh"])
    ask(server, text(21))
    server.stop()
    for path in [directory.parent, *directory.parent.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    own = parts(directory)[0]
    others = [directory / own.name, own.with_name("notes.kv"), own.with_suffix(".txt")]
    for file in [*others, own.with_suffix(".draft")]:
        file.write_text("mine")
    start("--prefix-cache-size", 1).stop()
    assert {file for file in directory.rglob("*") if file.is_file()} == {*others, own.with_name("ledger")}
    assert {file.read_text() for file in others} == {"mine"}


def test_a_disk_that_takes_no_more_costs_only_the_cache(start, directory):
    server = start(prefix=["prlimit", "--fsize=20000"])
    assert ask(server, text(22))[1] == ask(server, text(22), cache_prompt=False)[1]
    server.stop()
    assert server.log().count("--prefix-cache could not keep a prompt") == 1
    assert not list(directory.glob("*/*.*"))


def test_run_flushes_before_it_exits(pestle, start, chat_model, directory):
    reply = pestle.json("run", chat_model, "--raw", "bcdfg" * 60, "-n", 2, "--prefix-cache", directory)
    assert cached(start(), reply["prompt_ids"]) == 4 * PAGE


@pytest.mark.parametrize("command", [("run", "--raw", "a"), ("serve", "--port", 0)], ids=["run", "serve"])
def test_an_unusable_folder_is_an_error_at_the_start(pestle, chat_model, tmp_path, command):
    (tmp_path / "file").touch()
    (tmp_path / "pestle-prefixes").symlink_to(chat_model)
    for folder, cause in [(tmp_path / "file", "cannot create"), (tmp_path, "is a link")]:
        message = pestle.error(command[0], chat_model, *command[1:], "--prefix-cache", folder)
        assert f"--prefix-cache cannot use {folder}" in message
        assert cause in message


def test_flags_that_would_do_nothing_are_refused(pestle, chat_model, embedder, directory):
    serving = ("serve", "--port", 0)
    for command in [("run", chat_model, "a"), (*serving, embedder), (*serving, "--on-demand")]:
        assert "needs a folder" in pestle.error(*command, "--prefix-cache-size", "1G", status=2)
    assert "generates text" in pestle.error(*serving, embedder, "--prefix-cache", directory, status=2)
