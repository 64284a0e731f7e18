"""What config.json says about a model's head, and about which of its files are the weights."""

import json

import pytest

from support.tiny_encoders import bert, pooling, roberta
from support.tiny_models import gpt2, llama


@pytest.mark.parametrize(
    ("family", "architecture", "kind"),
    [
        (roberta, "RobertaForQuestionAnswering", "question answering"),
        (bert, "BertForMultipleChoice", "multiple-choice"),
        (gpt2, "GPT2ForSequenceClassification", "sequence classifier"),
        (llama, "LlamaForTokenClassification", "token classifier"),
        (llama, "Qwen2ForProcessRewardModel", "reward model"),
    ],
)
def test_a_model_with_another_head_is_named(pestle, tmp_path, family, architecture, kind):
    folder = family(architectures=[architecture]).write(tmp_path)
    assert kind in pestle.json("inspect", folder, status=1)["reason"]
    for command in ("embed", "run"):
        assert kind in pestle.error(command, folder, "a")


def test_a_classifier_with_several_labels_is_named(pestle, tmp_path):
    folder = bert(labels=3).write(tmp_path)
    assert pestle.json("inspect", folder)["kind"] == "sequence classifier"
    assert "sequence classifier" in pestle.error("embed", folder, "a")


def test_modules_overrule_the_head_that_a_model_was_first_trained_with(pestle, tmp_path):
    model = bert(architectures=["BertForTokenClassification"]).with_modules(pooling("cls"))
    assert pestle.json("inspect", model.write(tmp_path))["kind"] == "embedder"


@pytest.mark.parametrize("name", ["in/other.safetensors", "in/other.safetensors.index.json"])
def test_the_config_may_name_the_weights(score, tmp_path, name):
    meant = llama(seed=1).write(tmp_path / "meant")
    folder = llama(transformers_weights=name).write(tmp_path / "model")
    (folder / "in").mkdir()
    (folder / "in/other.safetensors").symlink_to(meant / "model.safetensors")
    index = {"weight_map": dict.fromkeys(llama().tensors, "in/other.safetensors")}
    (folder / "in/other.safetensors.index.json").write_text(json.dumps(index))
    score(folder).assert_same_bits(score(meant))


@pytest.mark.parametrize("name", ["absent.safetensors", "../model/model.safetensors", "config.json", 1])
def test_weights_that_cannot_be_those_named_are_refused(pestle, tmp_path, name):
    folder = llama(transformers_weights=name).write(tmp_path / "model")
    assert "transformers_weights" in pestle.error("inspect", folder)
