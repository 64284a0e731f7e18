"""`models.openvino_export SOURCE OUTPUT [COMPRESSION]` has OpenVINO's tools make models with a KV cache.

Without COMPRESSION, SOURCE is a checkpoint and optimum_requirements.txt must be on the path. With it, SOURCE
is such an export, and COMPRESSION is `int8` or, for groups of 32, `int4-32`.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

from peers.imports import forbid_imports, import_openvino


def export(checkpoint: Path, output: Path) -> None:
    # These need newer releases than the exporter does.
    forbid_imports("datasets", "peft", "sentence_transformers")
    import_openvino()
    import torch
    from optimum.exporters.openvino import main_export

    # The exporter calls TorchScript by names that PyTorch has made private.
    torch.jit.freeze, torch.jit.script = torch.jit._freeze.freeze, torch.jit._script.script
    torch.jit.trace = partial(torch.jit._trace.trace, check_trace=False)
    main_export(str(checkpoint), output, task="text-generation-with-past", local_files_only=True)


def compress(exported: Path, output: Path, compression: str) -> None:
    openvino = import_openvino()
    import nncf

    width, _, group = compression.partition("-")
    model = nncf.compress_weights(
        openvino.Core().read_model(exported / "openvino_model.xml"),
        mode=nncf.CompressWeightsMode(f"{width}_asym"),
        group_size=int(group) if group else None,
    )
    openvino.save_model(model, output / "openvino_model.xml", compress_to_fp16=False)
    shutil.copy(exported / "config.json", output)


if __name__ == "__main__":
    if len(sys.argv) > 3:
        compress(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
    else:
        export(Path(sys.argv[1]), Path(sys.argv[2]))
