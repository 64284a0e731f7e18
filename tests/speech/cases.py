"""What scripts/record_transcripts.sh has transformers transcribe."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from speech.sounds import Samples, spoken, syllables
from support.tiny_whisper import whisper

RECORDING = Path(__file__).parents[1] / "models/recorded/transcripts.json"

SENTENCE = "The water comes in twice a day, because the moon pulls on the sea."
STORY = (
    "My grandmother lived in a small house near the river. Every morning she walked to the market, and she "
    "bought bread and apples. In the afternoon she worked in the garden. When the weather was cold, she made "
    "soup for the whole family. We children liked to listen to her stories about the old days. She told us "
    "about the first train that came to the town, and about the winter when the school was closed for a "
    "month. I still remember the sound of her voice. Today another family lives in the house, but the apple "
    "tree is still there."
)
GERMAN = "Guten Morgen. Heute ist das Wetter sehr schön, und wir gehen in den Garten."


@dataclass(frozen=True)
class Case:
    model: Any
    """A Hub id, or a function that gives a tiny model."""
    sound: Callable[[], Any]
    options: dict[str, Any] = field(default_factory=dict)
    """Those of `Model.transcribe`."""


def checksum(samples: Samples) -> int:
    return zlib.crc32(samples.tobytes())


SHORT, LONG = partial(syllables, 1.7), partial(syllables, 7.3)
TINY_CASES = {
    "short": Case(whisper, SHORT),
    "timed": Case(whisper, partial(syllables, 2), {"timestamps": True}),
    "long": Case(whisper, LONG),
    "told": Case(whisper, LONG, {"language": "german", "translate": True, "prompt": "in the sea"}),
    "english-only": Case(partial(whisper, 3, multilingual=False), LONG),
    "128-bins": Case(partial(whisper, 7, num_mel_bins=128), LONG),
}
REAL_CASES = {
    "tiny": Case("openai/whisper-tiny", partial(spoken, SENTENCE)),
    "tiny-long": Case("openai/whisper-tiny", partial(spoken, STORY)),
    "base-translating": Case("openai/whisper-base", partial(spoken, GERMAN, "de"), {"translate": True}),
    "small": Case("openai/whisper-small", partial(spoken, SENTENCE), {"timestamps": True}),
}
