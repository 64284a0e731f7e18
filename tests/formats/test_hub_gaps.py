"""Snapshots that lack files, and servers that hide them. A file is absent only if the Hub says so."""

import json

import pytest

from formats.sample_repo import FILES, OFFLINE, REPO, files_in, without
from support.tiny_models import CHATML, gpt2

TOOL_USE = "additional_chat_templates/tool_use.jinja"
RUN = ["run", REPO, "tea", "-n", 8, "--ignore-eos"]


@pytest.fixture
def files(hub, tmp_path):
    folder = gpt2().write(tmp_path / "model")
    (folder / "chat_template.jinja").write_text(CHATML)
    (folder / "generation_config.json").write_text('{"repetition_penalty": 9}')
    hub.publish(REPO, files_in(folder))
    return files_in(folder)


@pytest.mark.parametrize("name", ["tokenizer_config.json", "chat_template.jinja", "generation_config.json"])
def test_a_file_that_another_tool_left_out_is_fetched_once(hub, user, files, fetch_with_python, name):
    fetch_with_python(*(each for each in files if each != name))
    user.run(*RUN)
    assert [request.name for request in hub.downloads()] == [name]
    hub.mend()
    user.run(*RUN)
    assert hub.requests == []


@pytest.mark.parametrize("name", ["tokenizer_config.json", "chat_template.jinja", "generation_config.json"])
def test_a_file_that_was_deleted_is_fetched_or_else_refused(user, files, no_network, name):
    folder = user.pull()
    (folder / name).unlink()
    for env in (OFFLINE, no_network):
        assert f"{name} is missing" in user.run(*RUN, env=env, status=1).stderr
    user.run(*RUN)
    assert files_in(folder) == files


def test_nothing_runs_on_a_guess_that_there_is_no_tokenizer_config(user, fetch_with_python, no_network):
    fetch_with_python("tokenizer.json")
    for env in (OFFLINE, no_network):
        assert "has no tokenizer_config.json" in user.tokenize(env=env, status=1).stderr


def test_tokenizing_offline_does_not_warn_of_a_template(hub, user, files, fetch_with_python, tmp_path):
    fetch_with_python("tokenizer.json", "tokenizer_config.json")
    assert user.tokenize(env=OFFLINE).stderr == ""
    request = tmp_path / "request.json"
    request.write_text('{"messages": [{"role": "user", "content": "tea"}]}')
    assert "template" in user.run("tokenize", REPO, "--chat", request, env=OFFLINE, status=1).stderr
    assert "<|im_start|>" in user.run("tokenize", REPO, "--chat", request).stdout


def test_a_file_that_the_hub_has_and_fails_to_send_stops_the_run(hub, user, files, fetch_with_python):
    fetch_with_python(*(each for each in files if each != "chat_template.jinja"))
    hub.fault("GET", "chat_template.jinja", status=403)
    assert "chat_template.jinja (HTTP 403)" in user.run(*RUN, status=1).stderr


@pytest.mark.parametrize("evidence", ["none", "listing", "whole"])
def test_a_whole_model_from_huggingface_hub_starts_with_no_network(
    hub, user, tmp_path, fetch_with_python, no_network, evidence
):
    whole = files_in(gpt2().write(tmp_path / "model")) | (
        {".gitattributes": b"#"} if evidence == "whole" else {}
    )
    commit = hub.publish(REPO, whole)
    fetch_with_python(*whole)
    if evidence == "listing":
        (user.folder / "trees").mkdir()
        tree = {"format_version": 1, "files": {name: {} for name in whole}}
        (user.folder / "trees" / f"{commit}.json").write_text(json.dumps(tree))
    for env in (OFFLINE, no_network):
        assert ("the cached copy has no" in user.run(*RUN, env=env).stderr) == (evidence == "none")


def test_a_failing_listing_does_not_lose_the_template_for_tools(hub, user):
    needed = {**FILES, "chat_template.jinja": b"x", TOOL_USE: b"y"}
    hub.publish(REPO, needed)
    hub.fault("GET", "/api/", status=503)
    assert files_in(user.pull()) == needed


def test_a_failing_listing_is_not_taken_for_a_lack_of_weights(hub, user):
    hub.publish(REPO, {**without("model.safetensors"), "tiny.safetensors": b"w"})
    hub.fault("GET", "/api/", status=503)
    assert "cannot list the model's files" in user.pull_error()


def test_a_bare_404_is_believed_where_the_listing_agrees(hub, user):
    hub.explains_404 = False
    assert files_in(user.pull()) == FILES
    hub.mend()
    user.tokenize()
    assert hub.requests == []


def test_a_bare_404_that_passes_is_not_remembered(hub, user):
    hub.fault("HEAD", "/generation_config.json", times=1, status=404)
    assert files_in(user.pull()) == FILES


def test_a_listing_overrules_a_wrong_mark(hub, user):
    folder = user.pull()
    (folder / "tokenizer_config.json").unlink()
    (user.folder / ".no_exist" / folder.name / "tokenizer_config.json").touch()
    user.tokenize()
    assert files_in(folder) == FILES
