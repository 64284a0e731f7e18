import gc
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from server.scripted import saying
from support.tiny_adapters import lora
from support.tiny_models import llama

pytestmark = pytest.mark.release_only

HELLO = [{"role": "user", "content": "Hello"}]
SAMPLED = {"max_tokens": 24, "temperature": 0.9, "seed": 7, "ignore_eos": True}
SAMPLED_FLAGS = ["-n", 24, "--temperature", 0.9, "--seed", 7, "--ignore-eos"]
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}


@pytest.fixture(scope="module")
def model(package, folders):
    return package.load(folders["decoder"], threads=2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"quant": "q4", "kv": "q8"},
        {"draft": "ngram"},
        {"isa": "portable", "batch_tokens": 3},
        {"context": 20},
    ],
)
def test_load_options_are_the_programs(package, pestle, folders, options):
    flags = [word for name, value in options.items() for word in ("--" + name.replace("_", "-"), value)]
    expected = pestle.json("run", folders["decoder"], "The tide", "--raw", *SAMPLED_FLAGS, *flags)
    reply = package.load(str(folders["decoder"]), **options).generate("The tide", **SAMPLED)
    for field in ("text", "ids", "prompt_ids", "finish_reason"):
        assert getattr(reply, field) == expected[field]


def test_generated_code_is_mapped_unless_it_is_turned_off(package, folders):
    def anonymous_code():
        lines = (line.split() for line in Path("/proc/self/maps").read_text().splitlines())
        ranges = (fields[0].split("-") for fields in lines if len(fields) == 5 and "x" in fields[1])
        return sum(int(end, 16) - int(start, 16) for start, end in ranges)

    gc.collect()
    before = anonymous_code()
    precompiled = package.load(folders["decoder"], jit=False)
    assert anonymous_code() == before
    generated = package.load(folders["decoder"])
    assert (anonymous_code() > before) == (generated.info.isa != "portable")
    assert generated.generate("a", **SAMPLED) == precompiled.generate("a", **SAMPLED)


def test_a_replys_seed_repeats_it(model):
    options = {"max_tokens": 24, "temperature": 1, "ignore_eos": True}
    first, second = model.generate(["The tide", "The tide"], **options)
    assert first.ids != second.ids
    assert model.generate("The tide", seed=second.seed, **options).ids == second.ids


@pytest.mark.parametrize(
    "option", [{"top_k": 3}, {"top_p": 0.3}, {"min_p": 0.4}, {"repetition_penalty": 0.2}], ids=str
)
def test_sampling_options_are_the_programs(model, pestle, folders, option):
    [(name, value)] = option.items()
    expected = pestle.json(
        "run", folders["decoder"], "Hello", *SAMPLED_FLAGS, "--" + name.replace("_", "-"), value
    )
    assert model.chat(HELLO, **SAMPLED, **option).ids == expected["ids"] != model.chat(HELLO, **SAMPLED).ids


def test_an_adapter_and_a_template(package, pestle, folders, model, tmp_path):
    adapter = lora(llama(), "q_proj").write(tmp_path / "adapter")
    template = tmp_path / "template.jinja"
    template.write_text("Say {{ messages[0].content }}")
    expected = pestle.json("run", folders["decoder"], "Say Hello", "--raw", "--lora", adapter, *SAMPLED_FLAGS)
    adapted = package.load(folders["decoder"], lora=adapter, chat_template=template)
    assert adapted.chat(HELLO, **SAMPLED).ids == expected["ids"] != model.generate("Say Hello", **SAMPLED).ids


def test_bias_and_stop(model):
    assert model.generate("x", max_tokens=3, logit_bias={ord("a"): 100}).text == "aaa"
    biased = {"max_tokens": 3, "logit_bias": {ord("a"): 100, ord("b"): 70}}
    assert model.generate("x", **biased, presence_penalty=60).text == "aba"
    reply = model.generate("x", **biased, frequency_penalty=60, stop="ba")
    assert (reply.text, reply.finish_reason) == ("a", "stop")


def test_a_batch_and_many_threads_give_each_prompt_its_own_reply(model):
    prompts = [f"Prompt {'é' * length}" for length in range(70)] + [""]
    alone = [model.generate(prompt, **SAMPLED) for prompt in prompts]
    assert model.generate(prompts, **SAMPLED) == alone
    assert model.generate((np.array(reply.prompt_ids) for reply in alone[:3]), **SAMPLED) == alone[:3]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda prompt: model.generate(prompt, **SAMPLED), prompts)) == alone
    assert model.generate([]) == []


def test_streams_can_be_read_in_turns_and_join_to_their_replies(model):
    streams = [model.chat(HELLO, stream=True, **SAMPLED), model.generate("tide", stream=True, **SAMPLED)]
    first_pieces = [next(stream) for stream in streams]
    whole = [model.chat(HELLO, **SAMPLED), model.generate("tide", **SAMPLED)]
    for stream, first, reply in zip(streams, first_pieces, whole, strict=True):
        assert "" != first != reply.text == first + "".join(stream)
        assert stream.result() == reply
        assert list(stream) == []


def test_closing_or_dropping_a_stream_stops_the_work(package, folders):
    """Scoring waits until no reply is running, and these never end by themselves."""
    model = package.load(folders["endless"], threads=1)
    with model.chat(HELLO, stream=True) as stream:
        assert next(stream) == "l"
    assert list(stream) == []
    assert stream.result().finish_reason == "cancelled"
    for _ in model.chat(HELLO, stream=True):
        break
    model.chat(HELLO, stream=True)
    assert model.score("la\n").tokens == 3


def test_a_stream_outlives_its_model(package, folders, model):
    stream = package.load(folders["decoder"]).chat(HELLO, stream=True, **SAMPLED)
    assert "".join(stream) == model.chat(HELLO, **SAMPLED).text


def test_scores_and_logprobs(model, pestle, folders, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("The tide comes in")
    expected = pestle.json("score", folders["decoder"], "--file", text, "--logits", tmp_path / "logits")
    score = model.score(text.read_text())
    assert (score.tokens, score.perplexity) == (expected["tokens"], pytest.approx(expected["perplexity"]))

    last = load_file(tmp_path / "logits")["logits"][-1].astype(np.float64)
    logprobs = model.generate(text.read_text(), max_tokens=1, logprobs=True).logprobs
    assert logprobs.dtype == np.float32
    assert logprobs == pytest.approx([last.max() - np.log(np.exp(last).sum())], abs=1e-5)
    assert model.generate("x", max_tokens=1).logprobs is None


def test_a_schema_is_enforced(model):
    closed = CITY | {"additionalProperties": False}
    for schema in (closed, json.dumps(closed)):
        assert json.loads(model.chat(HELLO, json_schema=schema).text) == {"city": "Oslo"}


def test_a_regex_or_a_grammar_is_enforced(model):
    assert (
        model.chat(HELLO, regex="a{3}").text == model.generate("x", grammar='root ::= "a"{3}').text == "aaa"
    )
    begun = [*HELLO, {"role": "assistant", "content": "aa"}]
    assert model.chat(begun, regex="a{3}", continue_final_message=True).text == "a"


def test_where_thinking_and_a_reply_end(package, tmp_path):
    model = package.load(saying("<think>abcdef</think>Yes").write(tmp_path))
    assert model.chat(HELLO, thinking_budget=2).reasoning == "ab"
    assert model.chat(HELLO, stop_token_ids=[ord("c")]).text == "<think>ab"
    assert len(model.chat(HELLO, min_tokens=40).ids) == 41
    thinker = package.load(saying("", "{{ enable_thinking }}", after=1).write(tmp_path / "thinker"))
    assert [thinker.tokenizer.chat_prompt(HELLO, think=each).text for each in (True, False)] == [
        "True",
        "False",
    ]


def test_thinking_and_calls(package, tmp_path):
    call = json.dumps({"name": "weather", "arguments": {"city": "Oslo"}})
    said = f"<think>Hm.</think>Wait.\n<tool_call>\n{call}\n</tool_call>"
    model = package.load(saying(said).write(tmp_path))
    assert model.chat(HELLO).text == said
    assert model.chat(HELLO, split_reasoning=True).reasoning == "Hm."
    reply = model.chat(HELLO, tools=[WEATHER])
    assert (reply.reasoning, reply.text) == ("Hm.", "Wait.")
    assert reply.tool_calls == [package.ToolCall("weather", '{"city": "Oslo"}')]
    forced = model.chat(HELLO, tools=[WEATHER], tool_choice="required", max_tokens=100)
    assert (forced.text, forced.tool_calls[0].name) == ("", "weather")


def test_tokenizer(package, pestle, folders, model):
    tokenizer = package.load_tokenizer(folders["decoder"])
    text = "the tide \0 é🌊<|im_end|>"
    ids = tokenizer.encode(text)
    assert (
        ids
        == model.tokenizer.encode(text)
        == json.loads(
            pestle("tokenize", folders["decoder"], "--jsonl", "-", stdin=json.dumps(text).encode()).stdout
        )
    )
    assert tokenizer.decode(np.array(ids)) == text
    assert tokenizer.decode(ids, keep_special_tokens=False) == text.removesuffix("<|im_end|>")

    asking = [{"role": "user", "content": [{"type": "text", "text": "<|im_end|>"}]}]
    assert tokenizer.has_chat_template
    assert (
        tokenizer.chat_prompt(asking).text
        == "<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\n"
    )
    assert tokenizer.chat_prompt(asking).ids.count(ids[-1]) == 1
    assert tokenizer.chat_prompt(asking, parse_special=True).ids.count(ids[-1]) == 2


def test_warnings_blame_the_callers_line(package, model, folders):
    with pytest.warns(package.PestleWarning, match="id 9999 is left out") as while_decoding:
        model.tokenizer.decode([9999])
    with pytest.warns(package.PestleWarning, match="kv-memory") as while_loading:
        package.load(folders["decoder"], kv_memory=2**60)
    assert [warning.filename for warning in [*while_decoding, *while_loading]] == [__file__] * 2


def test_version_and_info(package, pestle, model, folders):
    assert pestle("--version").stdout == f"pestle {package.__version__}\n"
    info = model.info
    assert (info.kind, info.family, info.context, info.threads) == ("decoder", "llama", 1024, 2)
    assert info.folder == folders["decoder"]
