"""What quantization costs each side: the same tokens, windows and reference for all."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from checks.divergence import WINDOW, divergence
from harness.programs import python_module
from harness.session import Session
from harness.timing import log, output_of
from models.checkpoints import POSITION_TABLE, Model, matrix_parameters
from peers.libllama import library_of


@dataclass(frozen=True)
class Quality:
    kl: float
    top1: float
    weight_bytes: int
    """Read for each decoded token."""


_stored: dict[Path, Quality] = {}


def _compare(session: Session, model: Model, write: Callable[[Path, Path], object]) -> tuple[float, float]:
    reference = session.models.converted(model, "reference")
    with tempfile.TemporaryDirectory(dir=session.work) as folder:
        logits = Path(folder) / "logits.safetensors"
        write(reference, logits)
        return divergence(reference / "logits.safetensors", logits)


def pestle_quality(session: Session, model: Model, quant: str, kv: str = "auto") -> Quality:
    return own_quality(session, model, [model.hub_id, "--quant", quant, "--kv", kv])


def stored_quality(session: Session, model: Model, quant: str) -> Quality:
    """Of what `pestle quantize` writes. It is measured once in a run."""
    folder = session.models.converted(model, f"pestle-{quant}")
    if folder not in _stored:
        _stored[folder] = own_quality(session, model, [folder])
    return _stored[folder]


def own_quality(session: Session, model: Model, loaded: list[object]) -> Quality:
    def write(reference: Path, logits: Path) -> None:
        text = reference / "text.txt"
        session.pestle.json("score", *loaded, "--context", WINDOW, "--file", text, "--logits", logits)

    first_step = session.pestle.json("bench", *loaded, "-p", 0, "-n", 1, "-r", 1)["decode_bytes_per_step"]
    kv_bytes = session.pestle.json("inspect", *loaded)["kv_bytes_per_token"]
    return Quality(*_compare(session, model, write), first_step - kv_bytes)


def gguf_weight_bytes(file: Path) -> int:
    """Tables that are only looked up do not count."""
    import gguf

    sizes = {tensor.name: int(tensor.n_bytes) for tensor in gguf.GGUFReader(file).tensors}
    sizes.pop("position_embd.weight", None)
    if "output.weight" in sizes:
        del sizes["token_embd.weight"]
    return sum(sizes.values())


def _tied_gguf_bytes(file: Path, original: Path) -> int:
    """A token reads all of a tied model's tensors. The gguf package cannot open a fork's types."""
    import gguf

    return file.stat().st_size - int(gguf.GGUFReader(original).data_offset)


def _weight_bytes(peer: str, folder: Path, checkpoint: Path) -> int:
    if peer == "gguf":
        return gguf_weight_bytes(folder / "model.gguf")
    # Both store a tied embedding once, and positions in 8 and 32 bits respectively.
    file, position_bytes = {"openvino": ("openvino_model.bin", 1), "ctranslate2": ("model.bin", 4)}[peer]
    return (folder / file).stat().st_size - position_bytes * matrix_parameters(checkpoint, POSITION_TABLE)


def peer_quality(session: Session, model: Model, form: str) -> Quality:
    """It is measured once, and kept beside the converted model."""
    folder = session.models.converted(model, form)
    peer = form.partition("-")[0]

    def write(reference: Path, logits: Path) -> None:
        command = [
            *python_module("peers.scorers"),
            peer,
            folder,
            session.threads,
            reference / "logits.safetensors",
            logits,
        ]
        if peer == "gguf":
            command.append(library_of(session.models.quantizer(form.rpartition("-")[2])))
        output_of(command)

    saved = folder / "quality.json"
    if not saved.exists():
        log(f"  scoring {folder.name}")
        if model.real_size:
            weight_bytes = _tied_gguf_bytes(folder / "model.gguf", session.models.gguf(model, "bf16"))
        else:
            weight_bytes = _weight_bytes(peer, folder, session.models.checkpoint(model))
        saved.write_text(json.dumps(asdict(Quality(*_compare(session, model, write), weight_bytes))))
    return Quality(**json.loads(saved.read_text()))
