"""The conversations whose replies scripts/record_picture_replies.py has transformers write."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from support import tiny_towers
from support.tiny_models import TinyModel

RECORDING = Path(__file__).parent.parent / "models/recorded/picture-replies.safetensors"
LIKELIEST = 5

Conversation = list[tuple[str, list[str | tuple[int, int]]]]
"""A part is a text, or the size of a picture."""

CONVERSATION: Conversation = [
    ("user", ["The first of these has to cross a page's end:", (131, 77), "And this?", (36, 60)]),
    ("assistant", ["Noise."]),
    ("user", ["Is it?"]),
]
TOKENS = 6

# The windows are shorter than a picture.
GEMMA_LAYERS: dict[str, Any] = {
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_hidden_layers": 4,
}
MODELS: dict[str, Callable[..., TinyModel]] = {
    "idefics3": tiny_towers.idefics3,
    "smolvlm": partial(tiny_towers.idefics3, name="SmolVLM"),
    "gemma3": partial(tiny_towers.gemma3, sliding_window=7, **GEMMA_LAYERS),
    "gemma4": partial(tiny_towers.gemma4, sliding_window=40, num_kv_shared_layers=2, **GEMMA_LAYERS),
    "gemma4-both-ways": partial(
        tiny_towers.gemma4, sliding_window=40, use_bidirectional_attention="vision", **GEMMA_LAYERS
    ),
    "qwen3-vl": tiny_towers.qwen3_vl,
    "qwen3.5": tiny_towers.qwen3_5,
}

REAL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
REAL_TOKENS = 24
# Narrow pictures have few tiles.
REAL_CONVERSATIONS: dict[str, Conversation] = {
    "one": [("user", [(900, 200), "Describe this picture."])],
    "two": [("user", [(900, 200), (150, 700), "How do these two pictures differ?"])],
}
