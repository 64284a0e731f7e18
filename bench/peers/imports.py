"""Imports the peers' libraries without their unwanted company."""

import sys
from typing import Any


def forbid_imports(*names: str) -> None:
    """Makes a library do without these optional packages."""
    sys.modules.update(dict.fromkeys(names))  # type: ignore[arg-type]


def import_openvino() -> Any:
    """Call it before importing NNCF, GenAI or optimum too."""
    forbid_imports("openvino_telemetry")  # A benchmark has no business sending usage reports.
    import openvino

    return openvino


def import_ctranslate2() -> Any:
    # Its converters import PyTorch if they can, and with it a second OpenMP runtime.
    forbid_imports("torch", "transformers")
    import ctranslate2

    return ctranslate2
