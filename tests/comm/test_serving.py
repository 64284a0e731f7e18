import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cli.models import endless
from comm.launching import mpirun, rank_processes
from models.cases import TEXT
from server.serving import ENDLESS, SHORT


@pytest.fixture
def serve_split(serve):
    """As `serve`. At the end rank 0 is asked to stop, and the whole job must end cleanly."""
    servers = []

    def start(ranks, split, *arguments, **options):
        servers.append(serve(*arguments, "--parallel", split, prefix=mpirun(ranks), **options))
        servers[-1].ranks = rank_processes(servers[-1].process)
        return servers[-1]

    yield start
    for server in servers:
        if server.process.returncode is None:
            os.kill(server.ranks[0], signal.SIGTERM)
            assert server.wait_for_exit() == 0, server.log()


@pytest.fixture(scope="module")
def endless_model(tmp_path_factory):
    return endless().write(tmp_path_factory.mktemp("endless"))


def complete(server, length, **more):
    body = {"prompt": TEXT[:length], "max_tokens": 40, "seed": length, "ignore_eos": True, "logprobs": 1}
    return server.post("/v1/completions", body | more).json()["choices"]


@pytest.mark.parametrize("split", ["tensor", "pipeline"])
def test_replies_are_the_same_alone_batched_cached_or_preempted(serve, serve_split, tiny_case, split):
    lengths = [3, 50, 100, 101, 170, 300, 400, 401]
    model = tiny_case("gemma3-text")
    alone = serve(model) if split == "pipeline" else serve_split(3, split, model)
    expected = [complete(alone, length, n=2) for length in lengths]
    busy = serve_split(3, split, model, "--kv-memory", "400K")
    with ThreadPoolExecutor(len(lengths)) as clients:
        assert list(clients.map(lambda length: complete(busy, length, n=2), lengths * 2)) == expected * 2
    assert busy.metric("pestle_cached_tokens_total") > 0


@pytest.mark.release_only
@pytest.mark.parametrize("split", ["tensor", "pipeline"])
@pytest.mark.usefixtures("unpaced")
def test_recurrent_states_are_reused_and_outlast_wrong_guesses(serve, serve_split, tiny_case, split):
    """As a pipeline, its last stage has neither attention nor a recurrent layer."""
    lengths = [150, 151, 3, 300]
    model = tiny_case("qwen3.5")
    plain = serve(model) if split == "pipeline" else serve_split(3, split, model)
    expected = [complete(plain, length) for length in lengths]
    drafting = serve_split(3, split, model, "--draft", "self")
    with ThreadPoolExecutor(2) as clients:
        assert list(clients.map(lambda length: complete(drafting, length), lengths * 2)) == expected * 2
    # A pipeline guesses only for a lone reply.
    assert [complete(drafting, length) for length in lengths] == expected
    assert drafting.metric("pestle_cached_tokens_total") > 0
    assert (
        0 < drafting.metric("pestle_accepted_tokens_total") < drafting.metric("pestle_drafted_tokens_total")
    )


@pytest.mark.parametrize("split", ["tensor", "pipeline"])
def test_clients_may_leave_while_their_steps_are_under_way(serve_split, endless_model, split):
    server = serve_split(2, split, endless_model)
    expected = server.post("/v1/completions", SHORT).json()["choices"]
    for _ in range(3):
        wires = [server.begin(ENDLESS | {"stream": True}) for _ in range(5)]
        for wire in wires:
            wire.head()
            wire.chunk()
        for wire in wires:
            wire.close()
        server.wait_for_metric("pestle_replies_running", 0)
        assert server.post("/v1/completions", SHORT).json()["choices"] == expected


@pytest.mark.release_only
def test_several_models_share_the_ranks(serve, serve_split, tiny_case):
    models = [str(tiny_case("gpt2")), str(tiny_case("qwen3"))]
    one, split = serve(*models), serve_split(2, "pipeline", *models)
    with ThreadPoolExecutor(4) as clients:
        replies = list(clients.map(lambda model: complete(split, 200, model=model), models * 3))
    assert replies == [complete(one, 200, model=model) for model in models] * 3


@pytest.mark.release_only
@pytest.mark.alone
def test_ranks_divide_the_cores_and_rest_when_idle(pestle, serve_split, tiny_case):
    server = serve_split(2, "tensor", tiny_case("llama"))
    if pestle.json("inspect", tiny_case("llama"))["threads"] >= 2:
        assert not os.sched_getaffinity(server.ranks[0]) & os.sched_getaffinity(server.ranks[1])

    def ticks():
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in server.ranks]
        return sum(int(fields[11]) + int(fields[12]) for fields in stats)

    complete(server, 10)
    before = ticks()
    time.sleep(2)
    assert ticks() - before <= 0.2 * os.sysconf("SC_CLK_TCK")


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("rank", "sent", "cause"),
    [
        (1, signal.SIGKILL, r"rank 1 .* signal 9"),
        (0, signal.SIGKILL, r"rank 0 .* signal 9"),
        (2, signal.SIGSTOP, r"rank 2 on \S+ has not answered"),
    ],
)
@pytest.mark.alone
def test_a_lost_rank_ends_the_job_and_no_client_hangs(serve_split, endless_model, rank, sent, cause):
    server = serve_split(3, "tensor", endless_model)
    with server.begin(ENDLESS | {"stream": True}) as wire:
        wire.head()
        start = time.monotonic()
        os.kill(server.ranks[rank], sent)
        assert b"[DONE]" not in wire.file.read()
    assert server.wait_for_exit() != 0
    assert time.monotonic() - start < 10
    server.wait_for_log(cause)
