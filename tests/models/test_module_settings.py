"""No setting of sentence-transformers' first module is passed over if it could change an embedding."""

import pytest

from support.tiny_encoders import bert, pooling

UNSUPPORTED = {
    "model_args.variant": {"model_args": {"variant": "fp16"}},
    "model_kwargs.variant": {"model_kwargs": {"dtype": "float16", "variant": "fp16"}},
    "model_kwargs.is_causal": {"model_kwargs": {"is_causal": True}},
    "config_kwargs.is_causal": {"config_kwargs": {"is_causal": True}},
    "tokenizer_name_or_path": {"tokenizer_name_or_path": "someone/else"},
    "document_length": {"document_length": 5},
    "query_length": {"query_length": 5},
    "max_sequence_length": {"max_sequence_length": 5},
    "modality_config.text.method": {"modality_config": {"text": {"method": "get_text_features"}}},
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_a_setting_is_refused_by_name(pestle, tmp_path, name):
    folder = bert().with_modules(pooling("mean"), **UNSUPPORTED[name]).write(tmp_path)
    assert f'sentence_bert_config.json: "{name}"' in pestle.error("embed", folder, "a")


def test_settings_that_change_nothing_are_accepted(pestle, tmp_path):
    idle = {"model_args": {"torch_dtype": "float32", "variant": None}, "tokenizer_name_or_path": None}
    plain = bert().with_modules(pooling("mean")).write(tmp_path / "plain")
    stated = (
        bert(is_causal=False)
        .with_modules(pooling("mean"), unpad_inputs=True, **idle)
        .write(tmp_path / "idle")
    )
    assert pestle("embed", stated, "a").stdout == pestle("embed", plain, "a").stdout


def test_the_modules_must_take_what_the_first_one_gives(pestle, tmp_path):
    folder = bert().with_modules(pooling("mean"), module_output_name="hidden").write(tmp_path)
    assert "but follows hidden" in pestle.error("embed", folder, "a")


def test_a_causal_bert_is_refused(pestle, tmp_path):
    assert '"is_causal"' in pestle.error("embed", bert(is_causal=True).write(tmp_path), "a")
