"""Writing a calibrated, quantized copy of a model."""

from dataclasses import dataclass

from pestle import _checks, _core, _options, _waiting
from pestle._progress import Listener, listener_for


@dataclass(frozen=True)
class QuantizeResult:
    file_bytes: int
    token_bytes: int
    """The weights that decoding one token reads."""
    kl: float
    """The mean KL divergence from the original, on text that calibration did not see."""
    top1: float


def quantize(
    model: _options.Path,
    output: _options.Path,
    *,
    quant: str = "q4",
    calibration: str = "",
    threads: int | None = None,
    progress: bool | Listener = True,
) -> QuantizeResult:
    """Writes a folder that is a model by itself, as `pestle quantize` does. `calibration` is text.

    After an interruption, the same call goes on from where it stopped.
    """
    arguments = (
        _checks.path(model, "model"),
        _checks.path(output, "output"),
        _checks.text(quant, "quant"),
        _checks.text(calibration, "calibration"),
        _checks.optional(threads, "threads", _checks.integer(1)),
    )
    listener = listener_for(progress)
    return QuantizeResult(*_waiting.result_of(_core.quantize(*arguments), listener))
