"""`models.embedding_export FORM CHECKPOINT OUTPUT` writes all-MiniLM-L6-v2 in one of the peers' forms."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

from harness.corpus import sentences
from peers.embedding_engines import load_tokenizer, padded
from peers.imports import import_openvino

ONNX_EXPORT = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
CALIBRATION_SENTENCES = 128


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
        samples = nncf.Dataset([padded([each.ids]) for each in texts])
        model = nncf.quantize(model, samples, model_type=nncf.ModelType.TRANSFORMER)
    elif form.endswith("int8"):
        model = nncf.compress_weights(model)
    openvino.save_model(model, output / "model.xml", compress_to_fp16=False)


def main(form: str, checkpoint: str, output: str) -> None:
    source = hf_hub_download(*ONNX_EXPORT)
    if "onnx" in form:
        write_onnx(form, source, Path(output))
    else:
        write_openvino(form, source, Path(checkpoint), Path(output))


if __name__ == "__main__":
    main(*sys.argv[1:])
