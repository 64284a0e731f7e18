"""Flags that are meant for a model that generates text do no harm to an encoder beside it."""

from support.tiny_encoders import bert


def test_an_encoder_beside_a_4_bit_model_keeps_8_bits(pestle, serve, chat_model, tmp_path):
    embedder = bert(hidden_size=64, intermediate_size=128).write(tmp_path)
    eight, four = (pestle.json("embed", embedder, "tea", "--quant", q)["embeddings"][0] for q in ("q8", "q4"))
    assert eight != four
    for models, expected in (([chat_model, embedder], eight), ([embedder], four)):
        answer = serve(*models, "--quant", "q4").post(
            "/v1/embeddings", {"model": str(embedder), "input": "tea"}
        )
        assert answer.json()["data"][0]["embedding"] == expected
