from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ModelInfo:
    kind: Literal["decoder", "embedder", "reranker", "transcriber", "classifier", "token_classifier"]
    folder: Path
    family: str
    parameters: int
    vocabulary: int
    context: int
    dimensions: int
    """The length of an embedding, or how many scores a reranker or a classifier gives; 0 for a decoder."""
    weight_bytes: int
    isa: str
    threads: int
    takes_pictures: bool = False


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """A JSON object as text, which is incomplete if the reply was cut short."""


@dataclass(frozen=True)
class Completion:
    text: str
    finish_reason: Literal["stop", "length", "cancelled"]
    prompt_ids: list[int] = field(repr=False)
    ids: list[int] = field(repr=False)
    """Every generated token, the end token included."""
    logprobs: NDArray[np.float32] | None = field(repr=False, compare=False)
    """If asked for, those of `ids`: before penalties, biases and temperature."""
    reasoning: str
    tool_calls: list[ToolCall]
    seed: int = field(repr=False, compare=False)
    """Passing it as `seed` repeats the reply."""


@dataclass(frozen=True)
class ChatPrompt:
    text: str
    ids: list[int]
    reply_so_far: str | None = None
    """With `continue_final_message`, the end of `text` that belongs to the reply."""
    images: list[bytes] = field(default_factory=list, repr=False)
    """The picture files that `ids` has tokens for."""


@dataclass(frozen=True)
class Score:
    tokens: int
    perplexity: float


@dataclass(frozen=True)
class Label:
    label: str
    score: float
    start: int | None = None
    """From a token classifier, the span is `text[start:end]` of what was classified."""
    end: int | None = None
    text: str | None = None


def completion_from(fields: dict[str, Any], prompt_ids: list[int], logprobs: bool) -> Completion:
    return Completion(
        text=fields["text"],
        finish_reason=fields["finish_reason"],
        prompt_ids=prompt_ids,
        ids=fields["ids"],
        logprobs=np.array(fields["logprobs"], np.float32) if logprobs else None,
        reasoning=fields["reasoning"],
        tool_calls=[ToolCall(*call) for call in fields["tool_calls"]],
        seed=fields["seed"],
    )
