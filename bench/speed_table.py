"""Every row of the benchmark, by the name that --rows takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import embedding_rows
import quantized_rows
import rows
import serving_rows
from array_engines import SHAPES as ARRAY_KERNELS
from array_rows import array_kernel
from checkpoints import GPT2, MINILM, QWEN3_SHAPE, SMOLLM2, Model
from contribution_rows import contributions
from draft_rows import speculate
from draft_tasks import COPYING, PROSE, PROSE_AT_Q8, SAMPLED_PROSE, Task
from report import Comparison
from session import Session
from sgemm import SHAPES, sgemm
from split_rows import split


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
    return Row(partial(measure, quant=quant, **options), models, partial(quantized_rows.prepare, quant=quant))


def _drafted(model: Model, task: Task, draft: str, target: float = 0.95) -> Row:
    """Where a draft is not expected to help, the target is that it hardly harms."""
    return Row(partial(speculate, task=task, draft=draft, target=target), [model])


def _embedding(quant: str) -> Row:
    return Row(
        partial(embedding_rows.embed, quant=quant), [MINILM], partial(embedding_rows.prepare, quant=quant)
    )


REAL = [GPT2, SMOLLM2]
ALL = [*REAL, QWEN3_SHAPE]

ROWS = {
    "generate": Row(partial(rows.generate, tokens=rows.DECODE_TOKENS, kv_cache=True, target=2.5), [GPT2]),
    "no-kv-cache": Row(partial(rows.generate, tokens=32, kv_cache=False, target=2), [GPT2]),
    "prefill": Row(rows.prefill, REAL, rows.prepare_prefill),
    "decode-bandwidth": Row(rows.decode_bandwidth, REAL),
    "first-token": Row(rows.first_token, [SMOLLM2], rows.prepare_first_token),
    "tokenize": Row(rows.tokenize, REAL),
    "memory": Row(rows.memory, REAL),
    "q8-quality": _quantized(quantized_rows.quality, "q8", REAL),
    "q4-quality": _quantized(quantized_rows.quality, "q4", REAL),
    "q8-decode": _quantized(quantized_rows.decode, "q8", ALL, depth=0, target=1.3),
    "q4-decode": _quantized(quantized_rows.decode, "q4", ALL, depth=0, target=1.3),
    "q8-prefill": _quantized(quantized_rows.prefill, "q8", ALL),
    "q4-prefill": _quantized(quantized_rows.prefill, "q4", ALL),
    "q8-deep-decode": _quantized(quantized_rows.decode, "q8", [SMOLLM2], depth=4096, target=2),
    "q8-deep-decode-kv-q8": _quantized(quantized_rows.decode, "q8", [SMOLLM2], depth=4096, target=2, kv="q8"),
    "streams": Row(serving_rows.streams, [SMOLLM2], serving_rows.prepare),
    "streams-http": Row(serving_rows.streams_over_http, [SMOLLM2], serving_rows.prepare),
    "draft-self": _drafted(GPT2, PROSE, "self", target=1.5),
    "draft-ngram": _drafted(SMOLLM2, COPYING, "ngram", target=2),
    "draft-ngram-prose": _drafted(GPT2, PROSE, "ngram"),
    "draft-self-sampled": _drafted(GPT2, SAMPLED_PROSE, "self"),
    "draft-self-q8": _drafted(GPT2, PROSE_AT_Q8, "self"),
    "draft-model": _drafted(GPT2, PROSE, "distilbert/distilgpt2"),
    "embed": _embedding("none"),
    "q8-embed": _embedding("q8"),
    "tensor": Row(partial(split, parallel="tensor", quant="none"), [SMOLLM2]),
    "q8-tensor": Row(partial(split, parallel="tensor", quant="q8"), [SMOLLM2]),
    "q8-pipeline": Row(partial(split, parallel="pipeline", quant="q8"), [SMOLLM2]),
    "contributions": Row(contributions, REAL),
}

# These need no model.
KERNEL_ROWS = {f"sgemm-{name}": partial(sgemm, shape=shape) for name, shape in SHAPES.items()}
KERNEL_ROWS |= {name: partial(array_kernel, name=name) for name in ARRAY_KERNELS}
