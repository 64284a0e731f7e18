"""Downloads over a bad network, from a bad server, and onto a bad disk."""

import email.utils
import fcntl
import signal
import ssl
import subprocess
import threading
import time

import pytest

from formats.mock_hub import etag_of
from formats.sample_repo import FILES, REPO, WEIGHTS, files_in, index_of, without

WEIGHTS_ETAG = etag_of("model.safetensors", WEIGHTS)


def content_path(hub, name="model.safetensors"):
    return hub.content_path(REPO, name)


def ranges(hub):
    return [request.headers.get("range") for request in hub.downloads("model.safetensors")]


def partial_file(user):
    return user.folder / "blobs" / f"{WEIGHTS_ETAG}.incomplete"


def partial_sizes(user):
    return [path.stat().st_size for path in user.folder.glob(f"blobs/{WEIGHTS_ETAG}*.incomplete")]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_looks_incomplete(user):
    assert "HF_HUB_OFFLINE" in user.pull_error(env={"HF_HUB_OFFLINE": "1"})
    assert not list(user.folder.glob("snapshots/*/model.safetensors"))


@pytest.mark.parametrize("length_is_sent", [True, False])
def test_a_download_resumes_for_as_long_as_it_advances(hub, user, length_is_sent):
    headers = {} if length_is_sent else {"Content-Length": None}
    hub.fault("GET", content_path(hub), times=6, cut_after=1000, headers=headers)
    assert files_in(user.pull()) == FILES
    assert ranges(hub) == [None, *(f"bytes={1000 * count}-" for count in range(1, 7))]


def test_a_server_may_ignore_or_refuse_the_range(hub, user):
    hub.honours_ranges = False
    hub.fault("GET", content_path(hub), times=1, cut_after=1000)
    hub.fault("GET", content_path(hub), times=1, status=416)
    hub.fault("GET", content_path(hub), times=1, cut_after=2000)
    assert files_in(user.pull()) == FILES
    assert ranges(hub) == [None, "bytes=1000-", None, "bytes=2000-"]


@pytest.mark.parametrize(
    ("left", "expected"),
    [(WEIGHTS, []), (b"damaged", ["bytes=7-", None]), (WEIGHTS + b"x", [None])],
    ids=["whole", "damaged", "too long"],
)
def test_what_an_earlier_run_left_is_checked(hub, user, left, expected):
    partial_file(user).parent.mkdir(parents=True)
    partial_file(user).write_bytes(left)
    assert files_in(user.pull()) == FILES
    assert ranges(hub) == expected


def test_a_small_file_of_unannounced_size(hub, user):
    etag = etag_of("config.json", FILES["config.json"])
    hub.fault("HEAD", "/main/config.json", headers={"X-Linked-Etag": f'W/"{etag}"'})
    hub.fault("GET", content_path(hub, "config.json"), times=1, cut_after=5)
    assert files_in(user.pull()) == FILES


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_looks_incomplete_and_resumes(hub, user, stop):
    hub.fault("GET", content_path(hub), cut_after=5000, hold=hub.release)
    with user.start_pull() as process:
        wait_until(lambda: hub.downloads("model.safetensors") and partial_sizes(user) == [5000])
        process.send_signal(stop)
        assert process.wait(timeout=8) != 0
    assert_looks_incomplete(user)
    hub.mend()
    assert files_in(user.pull()) == FILES
    assert ranges(hub) == ["bytes=5000-"]
    assert partial_sizes(user) == []


def test_a_stalled_download_is_taken_up_again(hub, user):
    hub.fault("GET", content_path(hub), times=1, cut_after=5000, hold=hub.release)
    assert files_in(user.pull(env={"HF_HUB_DOWNLOAD_TIMEOUT": "1"})) == FILES
    assert ranges(hub) == [None, "bytes=5000-"]


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_wrong_content_is_never_kept(hub, user, name):
    hub.fault("GET", content_path(hub, name), body=b"x" * len(FILES[name]))
    assert f"{name}: the download does not match its checksum" in user.pull_error()
    assert not list(user.folder.glob(f"blobs/{etag_of(name, FILES[name])}*"))
    assert_looks_incomplete(user)


def test_more_than_the_announced_size_is_refused(hub, user):
    hub.fault("GET", content_path(hub), body=WEIGHTS * 2)
    assert "more than the 300000 bytes" in user.pull_error()


def test_an_etag_that_is_no_checksum_gives_a_warning(hub, user):
    hub.fault("HEAD", "model.safetensors", headers={"X-Linked-Etag": '"5f-1a"'})
    assert "not verified" in user.run("pull", REPO).stderr


def test_a_busy_server_is_given_the_time_that_it_asks_for(hub, user):
    hub.fault("HEAD", "config.json", times=1, status=429, headers={"Retry-After": 1})
    hub.fault("GET", content_path(hub), times=2, status=503, body=b"an error page")
    start = time.monotonic()
    assert files_in(user.pull()) == FILES
    assert time.monotonic() - start >= 1.75


def test_retries_are_bounded(hub, user):
    hub.fault("GET", content_path(hub), status=500)
    message = user.pull_error()
    assert "HTTP 500; gave up after 5 attempts" in message
    assert "secret" not in message
    assert len(ranges(hub)) == 5
    hub.fault("HEAD", "/", status=429, headers={"Retry-After": 3600})
    assert "try again in 3600 s" in user.pull_error()


def test_the_wait_that_a_rate_limit_names_is_kept(hub, user):
    limit = {"RateLimit": '"api";r=7;t=900, "resolvers"; r=0; t=200'}
    hub.fault("HEAD", "/", status=429, headers=limit)
    with user.start_pull() as process:
        notice = process.stderr.readline()
        process.send_signal(signal.SIGINT)
    assert "trying again in 201 s" in notice
    assert len(hub.requests) == 1


def test_a_rate_limit_that_is_not_the_cause_is_not_waited_for(hub, user):
    hub.fault("HEAD", "/", times=1, status=429, headers={"RateLimit": '"api";r=5;t=9000'})
    hub.fault("HEAD", "/", times=1, status=503, headers={"RateLimit": '"api";r=0;t=9000'})
    assert files_in(user.pull()) == FILES


def test_a_wait_may_be_given_as_a_date(hub, user):
    date = email.utils.formatdate(time.time() + 7190, usegmt=True)
    hub.fault("HEAD", "/", status=503, headers={"Retry-After": date})
    assert "try again in 71" in user.pull_error()


def test_a_file_over_50_gb_that_fails_is_told_the_way_round(hub, user):
    hub.fault("HEAD", "model.safetensors", headers={"X-Linked-Size": 50_000_000_001})
    hub.fault("GET", content_path(hub), status=400)
    message = user.pull_error()
    assert "over 50 GB" in message
    assert f"hf download {REPO} model.safetensors" in message


def test_no_network_is_not_retried(user, no_network):
    message = user.pull_error(env=no_network)
    assert message.strip().endswith("check the network and HF_ENDPOINT")


def test_a_broken_listing_is_done_without(hub, user):
    files = {**FILES, "chat_template.jinja": b"x"}
    hub.publish(REPO, files)
    hub.fault("GET", "/api/", body=b"<html>")
    assert files_in(user.pull()) == files


def test_two_first_runs_download_each_file_once(hub, user):
    hub.fault("GET", content_path(hub), edit=lambda reply: time.sleep(0.3))
    with user.start_pull() as first, user.start_pull() as second:
        assert (first.wait(timeout=60), second.wait(timeout=60)) == (0, 0)
    assert sorted(request.name for request in hub.downloads()) == sorted(FILES)
    assert files_in(user.pull()) == FILES


def test_two_downloads_that_no_lock_keeps_apart_do_not_mix(hub, user):
    go_on = threading.Event()
    hub.fault("GET", content_path(hub), times=1, cut_after=5000, hold=go_on)
    with user.start_pull() as first:
        try:
            wait_until(lambda: partial_sizes(user) == [5000])
            # The second then locks another file, and so succeeds, as every caller does on Lustre.
            (user.cache / ".locks" / user.folder.name / f"{WEIGHTS_ETAG}.lock").unlink()
            folder = user.pull()
        finally:
            go_on.set()
        assert first.wait(timeout=60) == 0
    assert files_in(folder) == FILES
    assert partial_sizes(user) == []


def test_huggingface_hubs_lock_is_waited_for(hub, user):
    path = user.cache / ".locks" / user.folder.name / f"{WEIGHTS_ETAG}.lock"
    path.parent.mkdir(parents=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with user.start_pull() as process:
            has_waited = any("waiting for another download" in line for line in process.stderr)
            downloads_meanwhile = ranges(hub)
            lock.close()
            assert process.wait(timeout=60) == 0
    assert has_waited
    assert downloads_meanwhile == []


def test_a_file_too_large_for_the_disk_is_not_started(hub, user):
    hub.fault("HEAD", "model.safetensors", headers={"X-Linked-Size": 2**62})
    assert "not enough disk space" in user.pull_error()
    assert ranges(hub) == []


def test_a_write_that_fails_can_be_resumed(hub, user):
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 100; exec "$@"', "sh"]
    assert "make room" in user.pull_error(prefix=limited)
    assert_looks_incomplete(user)
    assert files_in(user.pull()) == FILES
    assert ranges(hub)[-1] is not None


@pytest.mark.parametrize("elsewhere", ["port", "host"])
def test_the_token_stays_with_the_endpoint(hub, user, elsewhere):
    if elsewhere == "host":
        hub.storage_url = hub.url.replace("127.0.0.1", "localhost")
    user.pull(env={"HF_TOKEN": "hf_test"})
    seen = {(request.headers["host"], request.headers.get("authorization")) for request in hub.requests}
    endpoint, storage = (url.removeprefix("http://") for url in (hub.url, hub.storage_url))
    assert seen == {(endpoint, "Bearer hf_test"), (storage, None)}


@pytest.fixture
def sent(hub, user):
    def authorization(**env):
        hub.requests.clear()
        user.pull(env=env)
        return hub.requests[0].headers.get("authorization")

    return authorization


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "true", "HF_TOKEN": "hf_set"}, None),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"}, "Bearer hf_saved"),
        ({"HF_PROFILE": "work", "HF_TOKEN": "hf_set"}, "Bearer hf_work"),
        ({"HF_PROFILE": "unknown"}, None),
        ({"HF_OIDC_RESOURCE": "owner"}, None),
        ({"HF_TOKEN_PATH": "$HF_HOME/token"}, "Bearer hf_saved"),
    ],
)
def test_the_token_is_the_one_that_huggingface_hub_would_send(user, sent, env, expected):
    user.home.mkdir()
    (user.home / "token").write_text("hf_saved")
    (user.home / "stored_tokens").write_text(
        "[work]\nhf_token = hf_no_profile\n\n[oauth-work]\nrefresh_token = other\nhf_token = hf_work\n"
    )
    assert sent(**env) == expected


def test_where_the_token_comes_from(user, sent):
    assert sent() is None
    (user.home / "token").write_text("hf_saved\r\n")
    (user.home / "other").write_text("hf_other")
    assert sent() == "Bearer hf_saved"
    assert sent(HF_TOKEN_PATH=user.home / "other") == "Bearer hf_other"
    assert sent(HF_TOKEN="hf_set") == "Bearer hf_set"
    message = user.pull_error(env={"HF_TOKEN": "hf_two\r\nLines: 2"})
    assert "HF_TOKEN" in message
    assert "hf_two" not in message


def test_certificates_are_checked_and_https_is_never_left(hub, user, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    variables = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]
    env = {**dict.fromkeys(variables), "HF_ENDPOINT": hub.listen(tls)}
    assert "set CURL_CA_BUNDLE" in user.pull_error(env=env)
    assert "not encrypted" in user.pull_error(env={**env, "SSL_CERT_FILE": certificate})
    hub.storage_url = hub.listen(tls)
    for name in variables:
        assert files_in(user.pull(env={**env, name: certificate})) == FILES


@pytest.mark.parametrize(
    ("path", "headers", "message"),
    [
        ("model.safetensors", {"X-Linked-Etag": '"../../../../outside"'}, "invalid ETag"),
        ("config.json", {"X-Repo-Commit": "../../../../outside"}, "invalid commit"),
        ("model.safetensors", {"X-Repo-Commit": "f" * 40}, "and answered with ffff"),
        ("config.json", {"X-Repo-Commit": None}, "is not a Hugging Face Hub"),
        ("config.json", {"Location": "config.json"}, "redirects more than 10 times"),
        ("config.json", {"Location": "file:///absent/config.json"}, "is not an HTTP address"),
    ],
)
def test_replies_that_no_hub_gives_are_refused(hub, user, path, headers, message):
    hub.fault("HEAD", path, headers=headers)
    assert message in user.pull_error()
    assert not list(user.home.parent.rglob("outside*"))


def test_names_from_the_server_stay_in_the_snapshot(hub, user):
    needed = {**FILES, "chat_template.jinja": b"x"}
    hub.publish(REPO, {**needed, "additional_chat_templates/../../outside.jinja": b"y"})
    assert files_in(user.pull()) == needed
    hub.publish(REPO, {**without("model.safetensors"), **index_of("../outside"), "../outside": b"y"})
    assert "not a file inside the model's folder" in user.pull_error()
    assert not any("outside" in request.path for request in hub.requests)
