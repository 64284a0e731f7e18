"""The keyword arguments of `load`, `generate` and `chat`. None is the same as leaving one out."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from pestle import _checks, _pictures
from pestle._errors import InvalidArgumentError

Path = str | os.PathLike[str]
Json = Mapping[str, Any]


class LoadOptions(TypedDict, total=False):
    """As the `pestle` command's flags of the same names. The sizes are in bytes."""

    quant: str | None
    kv: str | None
    context: int | None
    lora: Path | None
    chat_template: Path | None
    draft: Path | None
    threads: int | None
    batch_tokens: int | None
    kv_memory: int | None
    prefix_cache: Path | None
    prefix_cache_size: int | None
    isa: str | None
    device: str | None
    jit: bool | None
    """False is `--no-jit`."""


class GenerateOptions(TypedDict, total=False):
    """A sampling option that is left out comes from generation_config.json, else decoding is greedy."""

    max_tokens: int | None
    """By default the room left in the context."""
    temperature: float | None
    """0 is greedy."""
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    json_schema: Json | str | None
    """The reply can only be JSON that satisfies it."""
    regex: str | None
    """The whole reply matches it."""
    grammar: str | None
    """The reply is a text of this GBNF grammar."""
    min_tokens: int | None
    """No end token comes before so many others."""
    beams: int | None
    """How many beams to search with. By default the model's `num_beams`."""
    stop_token_ids: Sequence[int] | None
    """They end the reply as the model's own end tokens do."""
    logprobs: bool | None
    """Fills `Completion.logprobs`."""
    cache_prompt: bool | None
    """False neither reads the prefix cache nor adds to it."""
    cache_salt: str | None
    """Only calls with the same salt share the prefix cache."""


class PromptOptions(TypedDict, total=False):
    tools: Sequence[Json] | None
    """In OpenAI's form: `{"type": "function", "function": {"name": ..., "parameters": ...}}`."""
    chat_template_kwargs: Json | None
    parse_special: bool | None
    """Whether special tokens in the messages act as such. By default they stay text."""
    think: bool | None
    """Whether a model that can think does. By default its template decides."""
    continue_final_message: bool | None
    """The reply goes on with the last message."""


class RawOptions(GenerateOptions, total=False):
    images: Sequence[_pictures.Picture] | None
    """What a text's placeholders, such as `<image>`, or the picture tokens among ids stand for."""


class ChatOptions(GenerateOptions, PromptOptions, total=False):
    tool_choice: Literal["auto", "required"] | None
    split_reasoning: bool | None
    """Moves the model's thinking from `text` to `reasoning`, as having tools also does."""
    thinking_budget: int | None
    """The thinking is closed after so many tokens, and moved to `reasoning`."""


def _stop(value: object, name: str) -> list[str]:
    return _checks.texts([value] if isinstance(value, str) else value, name)


def _token_ids(value: object, name: str) -> list[int]:
    return _checks.items(value, name, "a list of token ids", _checks.token_id)


def _biases(value: object, name: str) -> dict[int, float]:
    return {
        _checks.token_id(token, f"a key of {name}"): _checks.real(bias, f"{name}[{token}]")
        for token, bias in _checks.mapping(value, name).items()
    }


def _schema(value: object, name: str) -> str:
    if isinstance(value, str):
        return _checks.text(value, name)
    return _checks.as_json(_checks.mapping(value, name), name)


def _tool(value: object, name: str) -> dict[str, Any]:
    tool = _checks.mapping(value, name)
    function = _checks.mapping(tool.get("function"), f"{name}['function']")
    if not _checks.text(function.get("name"), f"{name}['function']['name']"):
        raise InvalidArgumentError(f"{name} has an empty name")
    _checks.optional(function.get("parameters"), f"{name}['function']['parameters']", _checks.mapping)
    _checks.optional(function.get("strict"), f"{name}['function']['strict']", _checks.flag)
    return tool


def _tools(value: object, name: str) -> list[dict[str, Any]]:
    tools = _checks.items(value, name, "a list of dicts", _tool)
    if len({tool["function"]["name"] for tool in tools}) < len(tools):
        raise InvalidArgumentError(f"two of the {name} have the same name")
    return tools


def _tool_choice(value: object, name: str) -> str:
    choice = _checks.text(value, name)
    if choice not in ("auto", "required"):
        raise InvalidArgumentError(f"{name} must be 'auto' or 'required', not {choice!r}")
    return choice


Checks = dict[str, _checks.Check[object]]

LOAD: Checks = {
    "quant": _checks.text,
    "kv": _checks.text,
    "context": _checks.integer(1),
    "lora": _checks.path,
    "chat_template": _checks.path,
    "draft": _checks.path,
    "threads": _checks.integer(1),
    "batch_tokens": _checks.integer(1),
    "kv_memory": _checks.integer(1, 2**62),
    "prefix_cache": _checks.path,
    "prefix_cache_size": _checks.integer(1, 2**62),
    "isa": _checks.text,
    "device": _checks.text,
    "jit": _checks.flag,
}
GENERATE: Checks = {
    "max_tokens": _checks.integer(0),
    "temperature": _checks.real,
    "top_k": _checks.integer(0),
    "top_p": _checks.real,
    "min_p": _checks.real,
    "repetition_penalty": _checks.real,
    "presence_penalty": _checks.real,
    "frequency_penalty": _checks.real,
    "logit_bias": _biases,
    "seed": _checks.integer(0, 2**64 - 1),
    "stop": _stop,
    "ignore_eos": _checks.flag,
    "json_schema": _schema,
    "regex": _checks.text,
    "grammar": _checks.text,
    "min_tokens": _checks.integer(0),
    "beams": _checks.integer(1),
    "stop_token_ids": _token_ids,
    "logprobs": _checks.flag,
    "cache_prompt": _checks.flag,
    "cache_salt": _checks.text,
}
RAW: Checks = GENERATE | {"images": _pictures.files}
PROMPT: Checks = {
    "tools": _tools,
    "chat_template_kwargs": _checks.mapping,
    "parse_special": _checks.flag,
    "think": _checks.flag,
    "continue_final_message": _checks.flag,
}
CHAT: Checks = (
    GENERATE
    | PROMPT
    | {"tool_choice": _tool_choice, "split_reasoning": _checks.flag, "thinking_budget": _checks.integer(0)}
)


def reply_format(options: Mapping[str, Any], reply_so_far: str | None) -> dict[str, object]:
    """How a chat's reply is to be read, as more options for the extension."""
    functions = [tool["function"] for tool in options.get("tools", [])]
    require_call = options.get("tool_choice") == "required"
    if require_call and not functions:
        raise InvalidArgumentError("tool_choice is 'required', but there are no tools")
    given = {"reply_so_far": reply_so_far, "thinking_budget": options.get("thinking_budget")}
    more = {name: value for name, value in given.items() if value is not None}
    if not functions and not options.get("split_reasoning") and not more:
        return {}
    tools = [
        (
            function["name"],
            "" if function.get("parameters") is None else _checks.as_json(function["parameters"], "tools"),
            bool(function.get("strict")),
        )
        for function in functions
    ]
    return {"chat": {"tools": tools, "require_call": require_call} | more}


class TranscribeOptions(TypedDict, total=False):
    language: str | None
    """What is spoken, as a code or an English name. By default the model tells."""
    translate: bool
    """Write English, whatever is spoken."""
    prompt: str | None
    """Text whose spellings and style the transcript should follow."""
    timestamps: bool
    """Time each phrase. Without that, a recording of up to 30 seconds is one segment."""
    temperature: float
    fallback: bool
    """False never decodes a window again, even if its text loops or the model was unsure of it."""
    seed: int


TRANSCRIBE: dict[str, _checks.Check[object]] = {
    "language": _checks.text,
    "translate": _checks.flag,
    "prompt": _checks.text,
    "timestamps": _checks.flag,
    "temperature": _checks.real,
    "fallback": _checks.flag,
    "seed": _checks.integer(0, 2**64 - 1),
}
