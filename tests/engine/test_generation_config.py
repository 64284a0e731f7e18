"""The settings of generation_config.json that favour, forbid or cut off tokens.

The expected ids are those of transformers 5.27: of `generate`, or the tokens that its processors leave.
"""

import json

import numpy as np
import pytest

from cli.models import endless, scripted
from support.raw_safetensors import Tensor
from support.tiny_models import END_OF_TEXT, VOCAB_SIZE, llama

PROMPT = "the tide, the tide, the"
TOKENS = 12
GREEDY = [
    ({"suppress_tokens": [67, 147, 9999]}, PROMPT, [8, 245, 204, 242, 219, 173, 224, 206, 224, 108, 214, 12]),
    ({"begin_suppress_tokens": [67, 147]}, PROMPT, [8, 245, 204, 242, 219, 173, 67, 35, 131, 102, 103, 24]),
    (
        {"bad_words_ids": [[140, 27], [147, 67]]},
        PROMPT,
        [67, 140, 204, 85, 213, 215, 67, 27, 209, 14, 161, 173],
    ),
    ({"bad_words_ids": [[258, 67]]}, PROMPT, [8, 245, 204, 242, 219, 173, 67, 35, 131, 102, 103, 24]),
    ({"bad_words_ids": [[27], [140]], "eos_token_id": 140}, PROMPT, [67, 140]),
    (
        {"sequence_bias": [[[140, 70], 30.0], [[70, 71], 30.0], [[43], -9.0]]},
        PROMPT,
        [67, 140, 70, 71, 26, 224, 103, 104, 120, 229, 245, 138],
    ),
    (
        {"no_repeat_ngram_size": 2, "sequence_bias": [[[70], 30.0]]},
        PROMPT,
        [70, 70, 24, 70, 131, 70, 103, 70, 67, 70, 27, 70],
    ),
    (
        {
            "encoder_no_repeat_ngram_size": 2,
            "sequence_bias": [[[32], 40.0], [[116], 30.0], [[32, 32], -40.0]],
        },
        PROMPT,
        [116, 32, 206, 32, 180, 32, 213, 32, 35, 32, 206, 32],
    ),
    ({"encoder_repetition_penalty": 3.0}, PROMPT, [67, 258, 104, 42, 138, 44, 67, 140, 67, 258, 245, 85]),
    ({"min_new_tokens": 3, "eos_token_id": 27}, PROMPT, [67, 140, 204, 85, 213, 215, 67, 27]),
    ({"min_length": 18, "eos_token_id": 27}, PROMPT, [67, 140, 204, 85, 213, 215, 67, 27]),
    (
        {"min_length": 99, "min_new_tokens": 2, "eos_token_id": 27, "suppress_tokens": [0]},
        PROMPT,
        [67, 140, 27],
    ),
    ({"forced_eos_token_id": 70}, PROMPT, [67, 140, 27, 147, 173, 43, 204, 204, 204, 204, 261, 70]),
    ({"exponential_decay_length_penalty": [2, 1.6]}, PROMPT, [67, 140, 27, 147, 173, 43, 264]),
    ({"forced_bos_token_id": 70}, "a", [70, 237, 237, 237, 230, 186, 229, 158, 230, 230, 230, 90]),
    (
        {"forced_bos_token_id": 70, "begin_suppress_tokens": [237]},
        "a",
        [70, 67, 237, 12, 225, 245, 165, 35, 239, 165, 35, 161],
    ),
]
SAMPLED = [
    ({"typical_p": 0.3}, "bcd"),
    ({"typical_p": 0.7, "temperature": 1.5, "top_k": 12}, "abcdefghi"),
    ({"epsilon_cutoff": 0.06}, "abcde"),
    ({"epsilon_cutoff": 0.9}, "a"),
    ({"epsilon_cutoff": 0.08, "top_p": 0.8}, "abcde"),
    ({"eta_cutoff": 0.3}, "abcde"),
    ({"eta_cutoff": 0.05, "temperature": 0.7}, "abcdef"),
    ({"top_h": 0.6}, "abcde"),
    ({"top_h": 0.7, "temperature": 2.0, "min_p": 0.3}, "abcdefgh"),
]


def configured(model, folder, settings):
    model.files["generation_config.json"] = settings
    return model.write(folder)


def reply(pestle, folder, *flags, prompt=PROMPT):
    return pestle.json("run", folder, prompt, "--raw", "-n", TOKENS, *flags)


def steady():
    """After any letter, the logits of `a` to `p` fall evenly, and all others are far below them."""
    model = scripted(b"")
    head = np.full((VOCAB_SIZE, 272), -30.0)
    head[ord("a") : ord("q")] = -0.22 * np.arange(16)[:, None]
    head[ord("a")] = 0.6
    model.tensors["lm_head.weight"] = Tensor.of(head / np.sqrt(272))
    return model


@pytest.mark.parametrize(("settings", "prompt", "ids"), GREEDY, ids=lambda each: str(each)[:30])
def test_greedy_replies(pestle, tmp_path, settings, prompt, ids):
    assert reply(pestle, configured(llama(), tmp_path, settings), prompt=prompt)["ids"] == ids


@pytest.mark.parametrize(("settings", "letters"), SAMPLED, ids=str)
def test_which_tokens_can_be_sampled(pestle, tmp_path, settings, letters):
    folder = configured(steady(), tmp_path, {"do_sample": True, **settings})
    text = pestle.json("run", folder, "a", "--raw", "-n", 200, "--seed", 1)["text"]
    assert "".join(sorted(set(text))) == letters


@pytest.mark.parametrize("draft", ["ngram", "self"])
@pytest.mark.parametrize("sampling", [{}, {"do_sample": True, "temperature": 0.3, "typical_p": 0.8}])
def test_a_draft_changes_nothing(pestle, tmp_path, unpaced, draft, sampling):
    rules = {"no_repeat_ngram_size": 3, "bad_words_ids": [list(b"ab")], "forced_eos_token_id": ord("!")}
    command = ["run", configured(steady(), tmp_path, rules | sampling), "aaca", "-n", 40, "--seed", 1]
    plain, guessed = pestle.json(*command), pestle.json(*command, "--draft", draft)
    assert guessed["timings"]["drafted_tokens"] > 0
    assert guessed["ids"] == plain["ids"]
    assert plain["text"].endswith("!")
    assert "ab" not in plain["text"]


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("settings", "letters"),
    [
        ({"suppress_tokens": list(b"ab")}, "c"),
        ({"suppress_tokens": list(b"ab"), "do_sample": True, "top_k": 2}, "cd"),
        ({"epsilon_cutoff": 0.2, "do_sample": True}, "a"),
    ],
)
def test_on_a_gpu(pestle, tmp_path, settings, letters):
    folder = configured(steady(), tmp_path, settings)
    text = reply(pestle, folder, "--device", "emulated:32", "--no-jit", "--seed", 1, prompt="a")["text"]
    assert "".join(sorted(set(text))) == letters


@pytest.mark.parametrize(("suppressed", "text"), [(b"a", '"b"'), (b"ab", '"a"')])
def test_rules_hold_within_a_schema_until_it_leaves_no_choice(pestle, tmp_path, suppressed, text):
    folder = configured(steady(), tmp_path, {"suppress_tokens": list(suppressed), "min_new_tokens": 3})
    schema = tmp_path / "schema.json"
    schema.write_text(json.dumps({"enum": ["a", "b"]}))
    assert reply(pestle, folder, "--json-schema", schema, prompt="a")["text"].strip() == text


def test_a_forced_end_is_reported_as_a_cut(pestle, tmp_path):
    result = reply(pestle, configured(endless(), tmp_path, {"forced_eos_token_id": END_OF_TEXT}), prompt="\n")
    assert (result["ids"][-1], result["finish_reason"]) == (END_OF_TEXT, "length")


@pytest.mark.parametrize(
    ("stops", "flags", "text"),
    [
        ("END", [], "do "),
        (["!", "ND"], [], "do E"),
        (["ND"], ["--stop", "o"], "d"),
        (["o"], ["--stop", "N"], "d"),
    ],
)
def test_stop_strings(pestle, tmp_path, stops, flags, text):
    folder = configured(scripted(b"do END!"), tmp_path, {"stop_strings": stops})
    result = reply(pestle, folder, *flags, prompt="\n")
    assert (result["text"], result["finish_reason"]) == (text, "stop")


@pytest.mark.parametrize("stop", ["|", "|th"])
def test_a_stop_string_with_a_special_token(pestle, tmp_path, stop):
    model = scripted(b"do|this")
    added = model.files["tokenizer.json"]["added_tokens"]
    added.append(added[0] | {"id": ord("|"), "content": "|"})
    assert reply(pestle, configured(model, tmp_path, {"stop_strings": [stop]}), prompt="\n")["text"] == "do"


def test_over_http(serve, tmp_path):
    settings = {"bad_words_ids": [list(b"aa")], "stop_strings": ["bab"], "guidance_scale": 2}
    server = serve(configured(steady(), tmp_path, settings))
    request = {"prompt": "c", "max_tokens": 9}
    [choice] = server.post("/v1/completions", request | {"temperature": 0}).json()["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("a", "stop")
    assert server.post("/v1/completions", request).status == 400


@pytest.mark.parametrize(
    "settings",
    [{"num_beam_groups": 2}, {"guidance_scale": 1.5}, {"dola_layers": "high"}, {"penalty_alpha": 0.6}],
)
def test_another_way_to_decode_is_refused_unless_the_caller_chooses(pestle, tmp_path, settings):
    folder = configured(scripted(b"ok"), tmp_path, settings)
    refusal = pestle.error("run", folder, "\n", status=2)
    assert f'"{next(iter(settings))}", which is not supported' in refusal
    assert "--temperature" in refusal
    assert reply(pestle, folder, "--temperature", 0, prompt="\n")["text"] == "ok"


def test_contrastive_search_of_one_token_is_greedy(pestle, tmp_path):
    folder = configured(scripted(b"ok"), tmp_path, {"penalty_alpha": 0.6, "top_k": 1})
    assert reply(pestle, folder, prompt="\n")["text"] == "ok"


def test_what_decodes_nothing_runs_on_a_model_that_asks_for_beams(pestle, tmp_path):
    folder = configured(llama(), tmp_path, {"num_beams": 4})
    pestle("inspect", folder)
    pestle("score", folder, "--file", "-", stdin=b"the tide")
    pestle("bench", folder, "-p", 4, "-n", 2, "-r", 1)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("bad_words_ids", [1, 2]),
        ("bad_words_ids", [[]]),
        ("bad_words_ids", [[-1]]),
        ("sequence_bias", [[[1], float("inf")]]),
        ("sequence_bias", {"1": 2.0}),
        ("exponential_decay_length_penalty", [3]),
        ("stop_strings", [""]),
        ("no_repeat_ngram_size", -1),
        ("typical_p", 1.5),
        ("forced_eos_token_id", VOCAB_SIZE),
    ],
    ids=str,
)
def test_a_malformed_setting_is_named(pestle, tmp_path, key, value):
    assert f'"{key}"' in pestle.error("run", configured(llama(), tmp_path, {key: value}), "a")
