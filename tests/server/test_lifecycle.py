"""Starting, loading, idling and stopping."""

import signal
import socket
import time

import pytest

from cli.processes import PATIENCE_SECONDS, started, wait_until
from server.serving import ENDLESS, SHORT, Wire, request_bytes
from support.tiny_models import CHATML, gpt2


def test_it_listens_before_it_has_loaded(serve, chat_model, gate):
    server = serve(chat_model, "--chat-template", gate, wait=False)
    for answer in (server.get("/health"), server.post("/v1/completions", SHORT)):
        assert answer.refusal() == (503, "model_loading")
        assert answer.headers["Retry-After"] == "1"
    assert server.get("/").status == 200
    assert server.metric("pestle_http_connections") >= 1
    gate.write_text(CHATML)
    wait_until(lambda: server.get("/health").status == 200)
    assert server.post("/v1/completions", SHORT).status == 200


def test_a_failed_load_ends_with_its_cause(pestle, chat_model, tmp_path):
    broken = gpt2().write(tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"")
    last_line = pestle.error("serve", chat_model, broken, "--port", 0).splitlines()[-1]
    assert last_line.startswith("error: ")
    assert "broken/model.safetensors" in last_line


def test_a_port_in_use_is_named(pestle, chat_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = pestle.error("serve", chat_model, "--port", port)
    assert f"127.0.0.1:{port}: Address already in use; choose another --port" in message


def test_a_port_can_be_used_again_at_once(serve, chat_model):
    first = serve(chat_model)
    assert first.get("/health", {"Connection": "close"}).status == 200
    first.stop()
    assert serve(chat_model, "--port", first.address[1]).url == first.url


@pytest.mark.parametrize("host", ["192.0.2.1", "not a name"])
def test_a_host_that_is_not_this_machine_is_named(pestle, chat_model, host):
    message = pestle.error("serve", chat_model, "--host", host, "--port", 0)
    assert host in message
    assert "--host" in message


@pytest.mark.parametrize("host", ["::1", "[::1]", "localhost"])
def test_other_loopback_hosts(serve, chat_model, host):
    if ":" in host:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("there is no IPv6 here")
    server = serve(chat_model, "--host", host)
    assert server.get("/v1/models").status == 200
    assert server.get("/v1/models", {"Host": "evil.example"}).status == 403


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--port", "65536"], "--port"),
        (["--host", ""], "--host"),
        (["--api-key", ""], "--api-key"),
        (["--api-key", "key\n"], "API key"),
        (["--allow-origin", "example.com"], "--allow-origin"),
        (["--allow-origin", "https://example.com/app"], "--allow-origin"),
        (["--allow-host", "https://example.com"], "--allow-host"),
        (["--max-body", "1X"], "--max-body"),
        (["--max-connections", "0"], "--max-connections"),
        (["--client-timeout", "nan"], "--client-timeout"),
        (["--served-model-name", ""], "--served-model-name"),
        (["other", "--served-model-name", "one"], "once for each model"),
        (["other", "other"], 'two models are named "other"'),
    ],
)
def test_bad_usage(pestle, chat_model, arguments, named):
    assert named in pestle.error("serve", "--port", 0, chat_model, *arguments, status=2)


def test_several_models_share_the_memory_and_answer_as_alone(serve, chat_model, tmp_path):
    folders = [str(chat_model), str(gpt2().write(tmp_path / "second"))]
    both = serve(*folders, "--kv-memory", "4M", "--threads", 1)
    assert [model["id"] for model in both.get("/v1/models").json()["data"]] == folders
    replies = []
    for folder in folders:
        alone = serve(folder, "--kv-memory", "2M", "--threads", 1)
        replies.append(alone.post("/v1/completions", SHORT).json()["choices"])
        assert both.post("/v1/completions", SHORT | {"model": folder}).json()["choices"] == replies[-1]
        assert both.metrics()[f'pestle_kv_pages{{model="{folder}"}}'] == alone.metric("pestle_kv_pages")
    assert both.post("/v1/completions", SHORT).json()["choices"] == replies[0] != replies[1]
    assert both.post("/v1/completions", SHORT | {"model": "third"}).status == 404


@pytest.mark.release_only
def test_an_idle_server_is_never_woken(serve, chat_model):
    server = serve(chat_model)
    with server.begin(SHORT | {"stream": True}) as kept:
        assert kept.answer().status == 200
        wait_until(server.stays_asleep)


def test_a_log_that_nobody_reads_holds_nothing_up(pestle, chat_model):
    with started(pestle, "serve", chat_model, "--port", 0) as process:
        port = int(process.stderr.readline().rpartition(b":")[2])
        with Wire(("127.0.0.1", port)) as wire:
            for _ in range(2000):
                wire.send(request_bytes("/" + "a" * 200, method="OPTIONS")).head()
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_requests_in_hand_finish(serve, endless_model, number):
    server = serve(endless_model, "--threads", 1, "--max-running", 1, "--drain-timeout", 600)
    whole = request_bytes("/v1/completions", SHORT)
    with server.connect() as idle, server.connect() as half_sent, server.begin(ENDLESS) as running:
        assert idle.send(request_bytes("/health")).answer().status == 200
        half_sent.send(whole[:-5])
        server.wait_for_metric("pestle_replies_running", 1)
        with server.begin(ENDLESS | {"max_tokens": 300, "stream": True}) as queued:
            server.wait_for_metric("pestle_replies_queued", 1)
            server.process.send_signal(number)
            assert idle.is_at_end()
            with pytest.raises(ConnectionRefusedError):
                server.connect()
            running.close()
            *_, last, done = queued.answer().events()
            assert ('"length"' in last, done) == (True, "[DONE]")
            assert queued.is_at_end()
        answer = half_sent.send(whole[-5:]).answer()
        assert (answer.status, answer.headers["Connection"]) == (200, "close")
        assert server.wait_for_exit() == 0


@pytest.mark.parametrize("second_signal", [False, True])
def test_a_second_signal_or_the_deadline_cancels(serve, endless_model, second_signal):
    timeout = 600 if second_signal else 0.2
    server = serve(endless_model, "--threads", 1, "--max-running", 1, "--drain-timeout", timeout)
    with server.begin(ENDLESS) as plain:
        server.wait_for_metric("pestle_replies_running", 1)
        with server.begin(ENDLESS | {"stream": True}) as streamed:
            assert streamed.head().status == 200
            server.process.terminate()
            server.wait_for_log("draining")
            if second_signal:
                time.sleep(0.2)
                server.process.send_signal(signal.SIGINT)
            assert plain.answer().refusal() == (503, "cancelled")
            assert b'"code":"cancelled"' in streamed.chunks()
            assert server.wait_for_exit() == 0


def test_a_signal_cancels_a_download(serve, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(PATIENCE_SECONDS)
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "HF_HUB_CACHE": tmp_path}
        server = serve("owner/name", env=env | {"HF_HUB_OFFLINE": None, "no_proxy": "*"}, wait=False)
        with silent_hub.accept()[0]:
            server.stop()
    assert "cancelling" not in server.log()


def test_the_deadline_ends_a_load_that_is_stuck(serve, chat_model, gate):
    server = serve(chat_model, "--chat-template", gate, "--drain-timeout", 0.1, wait=False)
    with gate.open("w"):
        server.stop()
    assert "cancelling" in server.log()


@pytest.mark.parametrize("flag", ["--quant", "--kv", "--isa", "--device", "--batch-tokens", "--threads"])
def test_a_bad_flag_is_refused_before_the_model_is_looked_for(pestle, tmp_path, flag):
    assert "9999999" in pestle.error("serve", tmp_path / "missing", "--port", 0, flag, 9999999, status=2)
