"""Runs Hugging Face models straight from their safetensors files.

>>> model = pestle.load("HuggingFaceTB/SmolLM2-135M-Instruct", quant="q8")
>>> model.generate("The tide", max_tokens=16).text
"""

from pestle import _core, graph
from pestle._errors import ContextOverflowError, Error, InvalidArgumentError, PestleWarning
from pestle._model import Model, load
from pestle._options import ChatOptions, GenerateOptions, LoadOptions, TranscribeOptions
from pestle._progress import Progress
from pestle._quantize import QuantizeResult, quantize
from pestle._results import ChatPrompt, Completion, Label, ModelInfo, Score, ToolCall
from pestle._speech import Segment, Transcript
from pestle._stream import Stream
from pestle._tokenizer import Tokenizer, load_tokenizer

__version__: str = _core.version

__all__ = [
    "ChatOptions",
    "ChatPrompt",
    "Completion",
    "ContextOverflowError",
    "Error",
    "GenerateOptions",
    "InvalidArgumentError",
    "Label",
    "LoadOptions",
    "Model",
    "ModelInfo",
    "PestleWarning",
    "Progress",
    "QuantizeResult",
    "Score",
    "Segment",
    "Stream",
    "Tokenizer",
    "ToolCall",
    "TranscribeOptions",
    "Transcript",
    "graph",
    "load",
    "load_tokenizer",
    "quantize",
]
