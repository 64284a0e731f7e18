"""Encoder-decoders and beam searches. scripts/record_text_to_text.sh records their replies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from models.cases import TEXT
from support.tiny_encoder_decoders import bart, t5
from support.tiny_models import TinyModel, llama

RECORDING = Path(__file__).with_name("recorded") / "text-to-text.json"

# The last has more than a softmax block, and ends inside a page.
PROMPTS = ["?", TEXT[:70], TEXT[100:420]]
# Enough of them that beams end at many different lengths.
ENDS = list(range(0, 256, 9))
# A random model with tied tables would only repeat one token.
VARIED = {"no_repeat_ngram_size": 1}


@dataclass(frozen=True)
class Case:
    model: Callable[[], TinyModel] | str
    prompts: tuple[str, ...] = tuple(PROMPTS)
    max_tokens: int | None = 70
    scored: bool = False
    """Whether the log-probabilities of its tokens are recorded too."""


def searching(family: Callable[..., TinyModel], **settings: object) -> Case:
    return Case(partial(family, generation={"num_beams": 4} | settings))


def llama_with_beams() -> TinyModel:
    model = llama()
    model.files["generation_config.json"] = {"num_beams": 3, "eos_token_id": ENDS, "min_new_tokens": 5}
    return model


TINY_CASES = {
    "t5": Case(partial(t5, generation=VARIED), scored=True),
    "t5-flan": Case(
        partial(
            t5,
            dtype="BF16",
            feed_forward_proj="gated-gelu",
            tie_word_embeddings=False,
            num_layers=3,
            num_decoder_layers=2,
            relative_attention_num_buckets=12,
            relative_attention_max_distance=40,
            layer_norm_epsilon=0.3,
        ),
        scored=True,
    ),
    "bart": Case(partial(bart, generation=VARIED), scored=True),
    "bart-scaled": Case(
        partial(bart, generation=VARIED, scale_embedding=True, activation_function="relu"), scored=True
    ),
    "bart-source-rules": Case(
        partial(
            bart, generation={"encoder_no_repeat_ngram_size": 2, "encoder_repetition_penalty": 3.0} | VARIED
        )
    ),
    "beams-long": searching(t5, no_repeat_ngram_size=2, repetition_penalty=1.2),
    "beams-as-bart-large-cnn": Case(
        partial(
            bart,
            generation={
                "num_beams": 4,
                "early_stopping": True,
                "length_penalty": 2.0,
                "min_length": 6,
                "max_length": 30,
                "no_repeat_ngram_size": 3,
                "forced_bos_token_id": 65,
                "forced_eos_token_id": 9,
                "eos_token_id": ENDS,
            },
        ),
        max_tokens=None,
    ),
    "beams-until-unlikely": searching(bart, eos_token_id=ENDS, length_penalty=1.5, no_repeat_ngram_size=2),
    "beams-never-early": searching(bart, eos_token_id=ENDS, early_stopping="never", no_repeat_ngram_size=2),
    "beams-short": searching(bart, eos_token_id=ENDS, length_penalty=-0.5, num_beams=7),
    "beams-decoder-only": Case(llama_with_beams),
}

REAL_CASES = {
    "flan-t5-small": Case(
        "google/flan-t5-small",
        ("Translate English to German: The boats settle on the mud.", f"Summarize: {TEXT[:1200]}"),
        scored=True,
    ),
    "bart-large-cnn": Case("facebook/bart-large-cnn", (TEXT[:1200],), max_tokens=None),
}
