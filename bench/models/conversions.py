"""Each model in each peer's format, made when it is first asked for and then kept."""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.chat_prompts import SCORED_CHATS
from harness.corpus import importance_text
from harness.programs import Pestle, makes_type, python_module
from harness.timing import CannotRun, log, output_of
from models.checkpoints import Model, with_real_weights
from models.random_shapes import CONFIGS, write_checkpoint

PROMPT_TOKENS = 512
HERE = Path(__file__).parent


def _make(folder: Path, write: Callable[[Path], object]) -> Path:
    if not folder.exists():
        log(f"  making {folder.name}")
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        write(partial)
        partial.rename(folder)
    return folder


@dataclass
class Conversions:
    pestle: Pestle
    llama_quantize: Path | None
    work: Path
    fork_quantizers: list[Path] = field(default_factory=list)
    """For the types that `llama_quantize` lacks."""
    llama_convert: Path | None = None
    _downloads: dict[str, Path] = field(default_factory=dict)

    def checkpoint(self, model: Model) -> Path:
        """The folder that every side starts from; Pestle downloads it."""
        if model.random_shape:
            return self.converted(with_real_weights(model), model.random_shape)
        if model.hub_id not in self._downloads:
            self._downloads[model.hub_id] = Path(output_of([self.pestle.path, "pull", model.hub_id]).strip())
        return self._downloads[model.hub_id]

    def converted(self, model: Model, form: str) -> Path:
        version = self.checkpoint(with_real_weights(model)).name[:12]
        folder = self.work / f"{model.random_shape or model.name}-{version}-{form}"
        return _make(folder, lambda output: self._write(model, form, output))

    def gguf(self, model: Model, matrix_type: str, joined: bool = False) -> Path:
        """For `joined`, see random_gguf.py."""
        return self.converted(model, f"gguf-{'joined-' * joined}{matrix_type}") / "model.gguf"

    def quantizer(self, matrix_type: str) -> Path:
        if not self.llama_quantize:
            raise CannotRun("no --llama-quantize was given")
        programs = [self.llama_quantize, *self.fork_quantizers]
        return next((each for each in programs if makes_type(each, matrix_type)), self.llama_quantize)

    def _write(self, model: Model, form: str, output: Path) -> None:
        layout, _, matrix_type = form.rpartition("-")
        joined = layout == "gguf-joined"
        if form in CONFIGS:
            write_checkpoint(CONFIGS[form], self.checkpoint(model), output)
        elif form.startswith("gguf-") and matrix_type.isupper():
            quantizer = self.quantizer(matrix_type)
            exact = self.gguf(model, model.narrow_types[0] if model.narrow_types else "f32", joined)
            is_guided = model.real_size and matrix_type != "Q8_0"
            guide = ["--imatrix", self.converted(model, "imatrix") / "imatrix.dat"] if is_guided else []
            output_of([quantizer, *guide, exact, output / "model.gguf", matrix_type])
        elif form.startswith("pestle-"):
            self.pestle.json("quantize", model.hub_id, "--quant", matrix_type, "--output", output)
        elif form == "imatrix":
            self._write_importance_matrix(model, output)
        elif form.startswith(("gguf-", "mmproj-")) and model.real_size:
            if not self.llama_convert:
                raise CannotRun("no --llama-convert was given")
            files = [self.checkpoint(model), "--outfile", output / "model.gguf"]
            tower = ["--mmproj"] * (layout == "mmproj")
            output_of([sys.executable, self.llama_convert, *files, *tower, "--outtype", matrix_type])
        elif model.random_shape in CONFIGS:
            files = [self.checkpoint(model), output / "model.gguf"]
            output_of([*python_module("models.random_gguf"), *files, *["joined"] * joined])
        elif form.startswith("embedding-"):
            name = form.removeprefix("embedding-")
            source = [] if name == "onnx" else [self.converted(model, "embedding-onnx") / "model.onnx"]
            output_of(
                [*python_module("models.embedding_export"), name, self.checkpoint(model), output, *source]
            )
        elif form == "openvino-stateful":
            export = python_module("models.openvino_export", self._optimum())
            output_of([*export, self.checkpoint(model), output], {"HF_HUB_OFFLINE": "1"})
        elif form.startswith("openvino-int"):
            exported = self.converted(model, "openvino-stateful")
            output_of(
                [*python_module("models.openvino_export"), exported, output, form.removeprefix("openvino-")]
            )
        else:
            if form == "reference" and model.real_size:
                self._write_chats(model, output)
            output_of([*python_module("models.convert"), form, self.checkpoint(model), output, PROMPT_TOKENS])

    def _write_importance_matrix(self, model: Model, output: Path) -> None:
        (output / "text.txt").write_text(importance_text(), encoding="utf-8")
        program = self.quantizer("Q8_0").with_name("llama-imatrix")
        files = ["-m", self.gguf(model, "Q8_0"), "-f", output / "text.txt", "-o", output / "imatrix.dat"]
        # The fork reads only this format.
        output_of([program, *files, "--output-format", "dat", "--no-ppl", "-t", self.pestle.threads])

    def _write_chats(self, model: Model, output: Path) -> None:
        """The ids of some prompts, each with the model's own reply."""
        flags = ["--quant", "q8", "--temperature", 0.7, "--seed", 1, "-n", 192]
        chats = [self.pestle.json("run", model.hub_id, each, *flags) for each in SCORED_CHATS]
        ids = [each for chat in chats for each in (*chat["prompt_ids"], *chat["ids"])]
        (output / "chats.json").write_text(json.dumps(ids))

    def _optimum(self) -> Path:
        install = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "-r",
            HERE / "optimum_requirements.txt",
        ]
        return _make(self.work / "optimum-packages", lambda output: output_of([*install, "--target", output]))
