"""`models.embedding_export FORM CHECKPOINT OUTPUT` writes an encoder in one of the peers' forms.

The form `onnx` is published or made from the checkpoint. The others are made from its file, a last argument.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

from harness.corpus import sentences
from peers.embedding_engines import load_tokenizer, padded
from peers.imports import import_openvino

MINILM_EXPORT = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
CALIBRATION_SENTENCES = 128


def export_onnx(checkpoint: Path, output: Path) -> None:
    import torch
    import transformers

    # ONNX Runtime's optimizer knows the eager form of attention.
    network = transformers.AutoModel.from_pretrained(
        checkpoint, dtype=torch.float32, attn_implementation="eager"
    )

    class LastLayer(torch.nn.Module):  # type: ignore[misc,unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.network(input_ids=input_ids, attention_mask=attention_mask)[0]

    sample = padded([[5] * 9, [5] * 4], ["input_ids", "attention_mask"])
    axes = {name: {0: "texts", 1: "tokens"} for name in [*sample, "hidden"]}
    inputs = tuple(map(torch.from_numpy, sample.values()))
    names = {"input_names": list(sample), "output_names": ["hidden"], "dynamic_axes": axes}
    torch.onnx.export(
        LastLayer().eval(), inputs, output / "model.onnx", opset_version=17, dynamo=False, **names
    )


def write_onnx(form: str, source: str, output: Path) -> None:
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    file = output / "model.onnx"
    if "fused" in form:
        optimize_model(source, "bert", opt_level=0).save_model_to_file(str(file))
    else:
        shutil.copy(source, file)
    if form.endswith("int8"):
        # Without VNNI, products of full-range codes saturate.
        options = {"DefaultTensorType": TensorProto.FLOAT}
        quantize_dynamic(file, file, per_channel=True, reduce_range=True, extra_options=options)


def write_openvino(form: str, source: str, checkpoint: Path, output: Path) -> None:
    openvino = import_openvino()
    import nncf

    model = openvino.Core().read_model(source)
    if form.endswith("static-int8"):
        texts = load_tokenizer(checkpoint).encode_batch(sentences(CALIBRATION_SENTENCES))
        names = [each.any_name for each in model.inputs]
        samples = nncf.Dataset([padded([each.ids], names) for each in texts])
        model = nncf.quantize(model, samples, model_type=nncf.ModelType.TRANSFORMER)
    elif form.endswith("int8"):
        model = nncf.compress_weights(model)
    openvino.save_model(model, output / "model.xml", compress_to_fp16=False)


def main(form: str, checkpoint: str, output: str, source: str = "") -> None:
    if form == "onnx" and "all-MiniLM-L6-v2" in checkpoint:
        shutil.copy(hf_hub_download(*MINILM_EXPORT), Path(output) / "model.onnx")
    elif form == "onnx":
        export_onnx(Path(checkpoint), Path(output))
    elif "onnx" in form:
        write_onnx(form, source, Path(output))
    else:
        write_openvino(form, source, Path(checkpoint), Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
