"""Every row of the benchmark, by the name that --rows takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from harness.report import Comparison
from harness.session import Session
from models.checkpoints import (
    FLAN_T5,
    GPT2,
    GRANITE,
    MINILM,
    MODERNBERT,
    MOE_SHAPE,
    MPNET,
    QWEN3_5_SHAPE,
    QWEN3_SHAPE,
    SMOLLM2,
    SMOLLM2_LARGE,
    SMOLLM3,
    SMOLVLM,
    WHISPER,
    Model,
)
from peers.array_engines import SHAPES as ARRAY_KERNELS
from rows import calibrated, embeddings, gguf_files, pictures, quantized, serving, speech, unquantized
from rows.agent import agent
from rows.arrays import array_kernel
from rows.contributions import contributions
from rows.draft_floor import draft_floor
from rows.draft_tasks import COPYING, PROSE, PROSE_AT_Q8, SAMPLED_PROSE, Task
from rows.drafts import speculate
from rows.sgemm import SHAPES, sgemm
from rows.split import split
from rows.text_to_text import summarize


@dataclass(frozen=True)
class Row:
    measure: Callable[[Session, Model], Comparison | Iterator[Comparison]]
    models: list[Model]
    prepare: Callable[[Session, Model], None] = lambda _session, _model: None
    """Does ahead of time the conversions that `measure` would do when it needs them."""


def _quantized(
    measure: Callable[..., Comparison | Iterator[Comparison]],
    quant: str,
    models: list[Model],
    **options: float | str,
) -> Row:
    return Row(partial(measure, quant=quant, **options), models, partial(quantized.prepare, quant=quant))


def _drafted(model: Model, task: Task, draft: str, target: float = 0.95) -> Row:
    """Where a draft is not expected to help, the target is that it hardly harms."""
    return Row(partial(speculate, task=task, draft=draft, target=target), [model])


def _embedding(quant: str) -> Row:
    models = [MINILM] if quant == "none" else [MINILM, MPNET, MODERNBERT]
    return Row(partial(embeddings.embed, quant=quant), models, partial(embeddings.prepare, quant=quant))


def _speech(quant: str) -> Row:
    return Row(partial(speech.transcribe, quant=quant), [WHISPER], partial(speech.prepare, quant=quant))


REAL = [GPT2, SMOLLM2]
LARGE = [GRANITE, SMOLLM2_LARGE, SMOLLM3]
ALL = [*REAL, QWEN3_SHAPE, QWEN3_5_SHAPE, MOE_SHAPE]

ROWS = {
    "generate": Row(
        partial(unquantized.generate, tokens=unquantized.DECODE_TOKENS, kv_cache=True, target=2.5), [GPT2]
    ),
    "no-kv-cache": Row(partial(unquantized.generate, tokens=32, kv_cache=False, target=2), [GPT2]),
    "prefill": Row(unquantized.prefill, REAL, unquantized.prepare_prefill),
    "decode-bandwidth": Row(unquantized.decode_bandwidth, REAL),
    "first-token": Row(unquantized.first_token, [SMOLLM2], unquantized.prepare_first_token),
    "tokenize": Row(unquantized.tokenize, REAL),
    "memory": Row(unquantized.memory, REAL),
    "q8-quality": _quantized(quantized.quality, "q8", REAL),
    "q4-quality": _quantized(quantized.quality, "q4", REAL),
    "q8-decode": _quantized(quantized.decode, "q8", ALL, depth=0, target=1.3),
    "q4-decode": _quantized(quantized.decode, "q4", ALL, depth=0, target=1.3),
    "q8-prefill": _quantized(quantized.prefill, "q8", ALL + LARGE),
    "q4-prefill": _quantized(quantized.prefill, "q4", ALL + LARGE),
    "q4-long-prefill": _quantized(quantized.prefill, "q4", [GRANITE], tokens=8192),
    "q8-deep-decode": _quantized(quantized.decode, "q8", [SMOLLM2], depth=4096, target=2),
    "q8-deep-decode-kv-q8": _quantized(quantized.decode, "q8", [SMOLLM2], depth=4096, target=2, kv="q8"),
    "calibrated-quality": Row(calibrated.quality, LARGE),
    "widths": Row(calibrated.widths, [GRANITE]),
    "calibrated-decode": Row(calibrated.decode, LARGE),
    "chat": Row(partial(calibrated.chat, quant="q4", temperature=0, target=2), LARGE),
    "chat-sampled": Row(partial(calibrated.chat, quant="q4", temperature=0.7, target=1.8), LARGE),
    "chat-editing": Row(
        partial(calibrated.chat, quant="q4", temperature=0, target=None, editing=True), LARGE
    ),
    "chat-q8": Row(partial(calibrated.chat, quant="q8", temperature=0, target=1.7), LARGE),
    "chat-unquantized": Row(partial(calibrated.chat, quant="none", temperature=0, target=2), LARGE),
    "few-rows": Row(calibrated.steps, [SMOLLM2_LARGE]),
    "gguf-quality": Row(gguf_files.quality, LARGE),
    "gguf-prefill": Row(gguf_files.prefill, LARGE),
    "gguf-chat": Row(gguf_files.chat, LARGE),
    "streams": Row(serving.streams, [SMOLLM2], serving.prepare),
    "streams-http": Row(serving.streams_over_http, [SMOLLM2], serving.prepare),
    "agent": Row(agent, [GRANITE]),
    "text-to-text": Row(summarize, [FLAN_T5]),
    "picture": Row(pictures.first_token, [SMOLVLM], pictures.prepare),
    "draft-self": _drafted(GPT2, PROSE, "self", target=1.5),
    "draft-ngram": _drafted(SMOLLM2, COPYING, "ngram", target=2),
    "draft-ngram-prose": _drafted(GPT2, PROSE, "ngram"),
    "draft-self-sampled": _drafted(GPT2, SAMPLED_PROSE, "self"),
    "draft-self-q8": _drafted(GPT2, PROSE_AT_Q8, "self"),
    "draft-model": _drafted(GPT2, PROSE, "distilbert/distilgpt2"),
    "draft-floor": Row(draft_floor, [GRANITE]),
    "embed": _embedding("none"),
    "q8-embed": _embedding("q8"),
    "speech": _speech("none"),
    "q8-speech": _speech("q8"),
    "q4-speech": _speech("q4"),
    "tensor": Row(partial(split, parallel="tensor", quant="none"), [SMOLLM2]),
    "q8-tensor": Row(partial(split, parallel="tensor", quant="q8"), [SMOLLM2]),
    "q8-pipeline": Row(partial(split, parallel="pipeline", quant="q8"), [SMOLLM2]),
    "contributions": Row(contributions, REAL),
}

# These need no model.
KERNEL_ROWS = {f"sgemm-{name}": partial(sgemm, shape=shape) for name, shape in SHAPES.items()}
KERNEL_ROWS |= {name: partial(array_kernel, name=name) for name in ARRAY_KERNELS}
