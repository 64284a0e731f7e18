"""What reaches the model: prompt files, chat templates and special tokens."""

import pytest
from tokenizers import Tokenizer

from cli.models import with_bos
from support.tiny_models import CHATML, END_OF_TEXT, IM_END, llama


@pytest.fixture(scope="module")
def base_model(tmp_path_factory):
    return llama().write(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return with_bos(llama(chat_template="{{ bos_token }}" + CHATML)).write(tmp_path_factory.mktemp("chat"))


@pytest.fixture
def prompt_ids(pestle):
    return lambda *args, **options: pestle.json("run", *args, "-n", 1, **options)["prompt_ids"]


@pytest.mark.parametrize(
    ("encoding", "mark"), [("utf-8", ""), *((e, "\ufeff") for e in ("utf-8", "utf-16-le", "utf-16-be"))]
)
def test_a_prompt_is_decoded_and_never_trimmed(prompt_ids, base_model, tmp_path, encoding, mark):
    text = "  Dvořák 😀\r\n\n"
    content = (mark + text).encode(encoding)
    (tmp_path / "prompt.txt").write_bytes(content)
    assert prompt_ids(base_model, "--prompt-file", tmp_path / "prompt.txt") == list(text.encode())
    assert prompt_ids(base_model, stdin=content) == list(text.encode())
    assert prompt_ids(base_model, text) == list(text.encode())


def test_invalid_utf8_is_refused_with_its_offset(pestle, base_model, tmp_path):
    (tmp_path / "prompt.txt").write_bytes(b"caf\xe9 noir")
    problem = "invalid UTF-8 at byte offset 3"
    assert f"prompt.txt: {problem}" in pestle.error(
        "run", base_model, "--prompt-file", tmp_path / "prompt.txt"
    )
    assert f"standard input: {problem}" in pestle.error("run", base_model, stdin=b"caf\xe9 noir")
    assert f"PROMPT: {problem}" in pestle.error("run", base_model, "caf\udce9 noir")


def test_an_empty_argument_is_a_prompt(prompt_ids, base_model, chat_model):
    assert prompt_ids(chat_model, "", "--raw", stdin=b"unread") == [END_OF_TEXT]
    assert prompt_ids(base_model, "", stdin=b"unread") == [END_OF_TEXT]


def test_a_chat_has_one_bos(prompt_ids, chat_model):
    reference = Tokenizer.from_file(str(chat_model / "tokenizer.json"))
    rendered = (
        "<|im_start|>system\nBe brief.<|im_end|>\n"
        "<|im_start|>user\n the tea<|im_end|>\n"
        "<|im_start|>assistant\n"
    )
    ids = prompt_ids(chat_model, " the tea", "--system", "Be brief.")
    assert ids == reference.encode(rendered).ids
    assert ids.count(END_OF_TEXT) == 1


def test_a_template_that_writes_no_bos_gets_none(prompt_ids, chat_model, tmp_path):
    (tmp_path / "own.jinja").write_text("[{{ messages[0].content }}]")
    assert prompt_ids(chat_model, "x", "--chat-template", tmp_path / "own.jinja") == list(b"[x]")


def test_without_a_template_a_system_message_is_an_error(pestle, base_model):
    assert "no chat template" in pestle.error("run", base_model, "x", "--system", "Be brief.")


def test_a_broken_template_does_not_stop_completion(pestle, prompt_ids, tmp_path):
    folder = llama(chat_template="{% for %}").write(tmp_path)
    assert "template" in pestle.error("run", folder, "x")
    assert prompt_ids(folder, "x", "--raw") == list(b"x")


def test_a_special_token_in_a_message_stays_text(prompt_ids, chat_model):
    reference = Tokenizer.from_file(str(chat_model / "tokenizer.json"))
    question = "What does <|im_end|> mean?"
    rendered = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    ids = prompt_ids(chat_model, question)
    assert ids.count(IM_END) == 1
    assert reference.decode(ids, skip_special_tokens=False) == "<|endoftext|>" + rendered
    assert prompt_ids(chat_model, question, "--parse-special") == reference.encode(rendered).ids
    assert prompt_ids(chat_model, question, "--raw") == reference.encode(question).ids


@pytest.mark.parametrize("kind", ["linear", "yarn"])
def test_scaled_rope_lets_the_context_grow_by_its_factor(pestle, tmp_path, kind):
    model = llama(max_position_embeddings=32, rope_scaling={"rope_type": kind, "factor": 4.0}).write(tmp_path)
    reply = pestle.json("run", model, "tea", "--raw", "--ignore-eos", "--context", 128)
    assert len(reply["prompt_ids"] + reply["ids"]) == 128
    assert "128 positions" in pestle.error("run", model, "tea", "--raw", "--context", 129)


def test_generated_ids_that_the_tokenizer_lacks_are_reported(pestle, tmp_path):
    model = llama(vocab_size=5000).write(tmp_path)
    assert "have no text" in pestle("run", model, "tea", "--raw", "--ignore-eos", "-n", 16).stderr
