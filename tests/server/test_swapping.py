"""Models that load on request, and unload when they are idle or their memory is needed."""

import random
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cli.processes import wait_until
from server.serving import ENDLESS, SHORT
from support.tiny_models import CHATML, gpt2, llama

WAITING = "pestle_model_waiting_requests"
# As many tokens as the 1G of `room_for` holds.
LONG_STREAM = ENDLESS | {"max_tokens": 800_000, "stream": True}


def room_for(models):
    """Each model reserves a little over 1G, hardly any of which it touches."""
    return {"kv-memory": "1G", "model-memory": f"{models}.5G", "threads": 1}


def on_request(source, **flags):
    return {"source": source, "load": "request"} | {key.replace("_", "-"): flags[key] for key in flags}


def loaded(server):
    return set(re.findall(r'(?:kv_pages|encoder_requests)\{model="(.*?)"', server.get("/metrics").text))


def ask(server, model, body=SHORT):
    return server.begin(body | {"model": model})


def test_a_model_loads_for_its_first_request_and_answers_as_ever(serve, write_config, chat_model, embedder):
    server = serve(*write_config(chat=on_request(chat_model), embed=on_request(embedder)))
    listed = server.models()
    assert (loaded(server), server.get("/health").status) == (set(), 200)
    assert server.post("/v1/completions", SHORT | {"model": "embed"}).refusal() == (400, "wrong_model_kind")
    assert loaded(server) == set()

    usual = serve(chat_model, embedder)
    assert server.complete("chat") == server.complete("chat:latest") == usual.complete("")
    assert loaded(server) == {"chat"}
    vectors = [each.post("/v1/embeddings", {"input": "tide"}).json()["data"] for each in (server, usual)]
    assert vectors[0] == vectors[1]
    assert (loaded(server), server.metric("pestle_model_loads_total")) == ({"chat", "embed"}, 2)
    assert server.models() == listed


def test_an_idle_model_is_unloaded_unless_it_is_to_stay(serve, write_config, chat_model):
    server = serve(
        *write_config(
            {"unload-after": 0.05},
            pinned={"source": chat_model},
            kept=on_request(chat_model, unload_after="never"),
            brief=on_request(chat_model),
        )
    )
    assert len({server.complete(name) for name in ("pinned", "kept", "brief")}) == 1
    server.wait_for_log("unloaded brief: it was idle")
    assert loaded(server) == {"pinned", "kept"}
    assert server.complete("brief") == server.complete("kept")


def test_a_model_is_not_idle_while_it_replies(serve, write_config, endless_model):
    server = serve(*write_config(room_for(1), a=on_request(endless_model, unload_after=0)))
    with ask(server, "a", LONG_STREAM) as running:
        assert running.head().status == 200
        assert "la" in server.complete("a", prompt="\n")
        assert server.metric("pestle_model_loads_total") == 1
        assert loaded(server) == {"a"}
    server.wait_for_metric("pestle_model_unloads_total", 1)
    assert server.metric("pestle_model_memory_reserved_bytes") == 0


def test_the_least_recently_used_model_makes_room(serve, write_config, chat_model, embedder):
    models = {name: on_request(chat_model) for name in "abc"}
    server = serve(*write_config(room_for(2), small=on_request(embedder), **models))
    assert server.post("/v1/embeddings", {"input": "tide"}).status == 200
    for name in "abac":
        server.complete(name)
        # A reply lets go of its model, and of its body, a moment after its last byte.
        server.wait_for_metric("pestle_http_request_bytes", 0)
    # The encoder is older still, but unloading it would not have been enough.
    assert loaded(server) == {"a", "c", "small"}
    assert "unloaded b: c needs its memory" in server.log()
    assert server.metric("pestle_model_memory_reserved_bytes") <= server.metric("pestle_model_memory_bytes")


def test_a_busy_model_finishes_its_replies_and_takes_no_more(serve, write_config, endless_model, embedder):
    models = {name: on_request(endless_model) for name in "ab"}
    server = serve(*write_config(room_for(1), small=on_request(embedder), **models))
    with ask(server, "a", LONG_STREAM) as running:
        assert running.head().status == 200
        with ask(server, "b") as second:
            server.wait_for_metric(WAITING, 1)
            # It fits beside either, and its turn comes after b has been measured.
            assert server.post("/v1/embeddings", {"input": "tide"}).status == 200
            with ask(server, "a") as third:
                server.wait_for_metric(WAITING, 2)
                assert running.chunk()
                assert loaded(server) == {"a", "small"}
                running.close()
                assert second.answer().status == third.answer().status == 200
    assert re.findall(r"info: ((?:un)?loaded [ab])", server.wait_for_log(r"(?s)(.*loaded a in){2}")[0]) == [
        *("loaded a", "unloaded a", "loaded b", "unloaded b", "loaded a")
    ]


def test_a_model_stays_if_the_request_for_its_rival_leaves(serve, write_config, endless_model):
    server = serve(*write_config(room_for(1), **{name: on_request(endless_model) for name in "ab"}))
    with ask(server, "a", LONG_STREAM) as running:
        assert running.head().status == 200
        with ask(server, "b"):
            server.wait_for_metric(WAITING, 1)
        server.wait_for_metric(WAITING, 0)
        assert "la" in server.complete("a", prompt="\n")
    assert (server.metric("pestle_model_loads_total"), loaded(server)) == (1, {"a"})


def test_waiting_requests_hold_nothing_up_and_have_their_limits(serve, write_config, chat_model, gate):
    slow = on_request(chat_model, chat_template=gate, max_queue=12)
    server = serve(*write_config(slow=slow, pinned={"source": chat_model}, other=on_request(chat_model)))
    text = server.complete("other")
    waiting = [ask(server, "slow") for _ in range(12)]
    server.wait_for_metric(WAITING, 12)
    assert server.post("/v1/completions", SHORT).refusal() == (429, "queue_full")
    assert server.complete("pinned") == server.complete("other") == text
    assert (server.get("/health").status, len(server.models())) == (200, 3)
    assert server.metric("pestle_http_request_bytes") > 12 * len(str(SHORT))
    for wire in waiting[3:]:
        wire.close()
    server.wait_for_metric(WAITING, 3)
    gate.write_text(CHATML)
    for wire in waiting[:3]:
        with wire:
            assert wire.answer().json()["choices"][0]["text"] == text
    server.wait_for_metric("pestle_http_request_bytes", 0)
    assert server.metric("pestle_model_loads_total") == 2


def test_a_load_goes_on_when_its_client_leaves(serve, write_config, chat_model, gate):
    server = serve(*write_config(slow=on_request(chat_model, chat_template=gate)))
    with ask(server, "slow") as wire, gate.open("w") as template:
        wire.close()
        server.wait_for_metric(WAITING, 0)
        template.write(CHATML)
    wait_until(lambda: loaded(server) == {"slow"})


def test_a_failed_load_is_only_its_requests_error(serve, write_config, chat_model, tmp_path):
    weights = gpt2().write(tmp_path / "secret") / "model.safetensors"
    server = serve(*write_config(good=on_request(chat_model), bad=on_request(weights.parent)))
    whole = weights.read_bytes()
    weights.write_bytes(b"")
    answer = server.post("/v1/completions", SHORT | {"model": "bad"})
    assert answer.refusal() == (500, "model_load_failed")
    assert "secret" not in answer.text
    server.wait_for_log("cannot load bad: .*secret/model.safetensors")
    assert (server.get("/health").status, server.metric("pestle_model_failed_loads_total")) == (200, 1)
    server.complete("good")
    weights.write_bytes(whole)
    server.complete("bad")


def test_a_model_that_can_never_fit_unloads_no_other(serve, pestle, write_config, chat_model):
    models = {"pinned": {"source": chat_model}, "a": on_request(chat_model)}
    server = serve(*write_config(room_for(2), big=on_request(chat_model, kv_memory="2G"), **models))
    server.complete("a")
    answer = server.post("/v1/completions", SHORT | {"model": "big"})
    assert answer.refusal() == (400, "model_too_large")
    assert re.search("needs 2.1 GB .* --model-memory is 2.7 GB, .* stay loaded take 1.1 GB", answer.text)
    assert loaded(server) == {"pinned", "a"}
    message = pestle.error("serve", "--port", 0, *write_config(room_for(0), **models))
    assert "the models that stay loaded need 1.1 GB" in message


def test_a_long_context_leaves_room_for_other_models(serve, write_config, tmp_path):
    roomy = llama(max_position_embeddings=1 << 24).write(tmp_path / "roomy")
    server = serve(*write_config({"model-memory": "400M"}, **{name: on_request(roomy) for name in "abc"}))
    for name in "abc":
        server.complete(name)
    assert loaded(server) == set("abc")
    assert server.metric("pestle_kv_pages") * 64 * 512 == 300 << 20


def test_a_signal_lets_a_waiting_request_finish(serve, write_config, chat_model, gate):
    server = serve(*write_config(slow=on_request(chat_model, chat_template=gate)))
    with ask(server, "slow") as wire:
        with gate.open("w") as template:
            server.process.send_signal(signal.SIGTERM)
            server.wait_for_log("draining")
            template.write(CHATML)
        assert wire.answer().status == 200
    assert server.wait_for_exit() == 0


@pytest.mark.parametrize("client_stays", [True, False])
def test_the_deadline_ends_a_load_that_is_stuck(serve, write_config, chat_model, gate, client_stays):
    server = serve(*write_config({"drain-timeout": 0.1}, slow=on_request(chat_model, chat_template=gate)))
    with ask(server, "slow") as wire, gate.open("w"):
        if not client_stays:
            wire.close()
        server.stop()
        if client_stays:
            assert wire.answer().refusal() == (503, "cancelled")
    assert "cancelling" in server.log()


@pytest.mark.parametrize("unload_after", [0, "never"])
def test_requests_race_with_loads_and_unloads(serve, write_config, tmp_path, embedder, unload_after):
    folders = {name: llama(seed=seed).write(tmp_path / name) for seed, name in enumerate("abcd")}
    models = {name: on_request(folder) for name, folder in folders.items()}
    server = serve(
        *write_config(room_for(2) | {"unload-after": unload_after}, e=on_request(embedder), **models)
    )
    expected = {name: server.complete(name) for name in folders}
    assert len(set(expected.values())) == 4

    def client(seed):
        choices = random.Random(seed)
        for _ in range(25):
            name, luck = choices.choice("abcd"), choices.random()
            if luck < 0.2:
                ask(server, name, SHORT | {"stream": True}).close()
            elif luck < 0.3:
                assert server.post("/v1/embeddings", {"input": "tide"}).status == 200
            elif luck < 0.4:
                assert len(loaded(server) - {"e"}) <= 2
                assert len(server.models()) == 5
            else:
                assert server.complete(name) == expected[name]

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(client, range(12)))
    server.wait_for_metric(WAITING, 0)
    server.wait_for_metric("pestle_http_request_bytes", 0)
    assert server.metric("pestle_model_unloads_total") > 4
    assert server.metric("pestle_model_failed_loads_total") == 0


@pytest.mark.release_only
def test_unloading_gives_back_memory_threads_and_files(serve, write_config, tmp_path):
    folder = llama(hidden_size=512, intermediate_size=4096).write(tmp_path / "large")
    megabytes = (folder / "model.safetensors").stat().st_size >> 20
    server = serve(
        *write_config(room_for(1), large=on_request(folder), tiny=on_request(gpt2().write(tmp_path)))
    )
    process = Path(f"/proc/{server.process.pid}")

    def after_using(name):
        server.complete(name)
        server.wait_for_metric("pestle_http_connections", 1)
        return server.resident_megabytes(), len(list((process / "task").iterdir()))

    least, threads = after_using("tiny")
    for _ in range(3):
        assert after_using("large")[0] > least + megabytes / 2
        resident, threads_now = after_using("tiny")
        assert (resident < least + megabytes / 4, threads_now) == (True, threads)
    assert str(folder) not in (process / "maps").read_text()


@pytest.mark.release_only
def test_a_server_that_waits_to_unload_is_not_woken(serve, write_config, chat_model):
    server = serve(*write_config(a=on_request(chat_model)))
    server.complete("a")
    wait_until(server.stays_asleep)


@pytest.mark.parametrize("how", ["--on-demand", "file"])
def test_split_models_cannot_come_and_go(pestle, write_config, chat_model, how):
    arguments = write_config(a=on_request(chat_model)) if how == "file" else [how]
    assert "cannot go with --on-demand" in pestle.error("serve", "--parallel", "tensor", *arguments, status=2)


@pytest.mark.parametrize("flag", ["--unload-after", "--model-memory"])
def test_its_flags_are_refused_where_every_model_stays(pestle, chat_model, flag):
    assert f"{flag} needs --on-demand" in pestle.error("serve", chat_model, flag, 60, status=2)


@pytest.mark.parametrize("flag", ["--chat-template", "--prefix-cache"])
def test_a_file_that_every_load_would_fail_on_stops_the_start(pestle, chat_model, flag):
    path = chat_model / "config.json" / "below"
    assert str(path) in pestle.error("serve", "--port", 0, "--on-demand", flag, path)
