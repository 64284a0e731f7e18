"""Labels, scores and spans against transformers' pipelines, through the command and the route."""

import json

import pytest

from models import classifier_cases as cases
from models.encoder_cases import write_texts
from support.tiny_encoders import bert

RECORDED = json.loads(cases.FILE.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def classify(pestle, tmp_path_factory):
    def run(model, *flags, texts=cases.TEXTS):
        file = write_texts(tmp_path_factory.mktemp("classify") / "texts.jsonl", texts)
        done = pestle("classify", model, "--jsonl", file, *flags)
        assert "does not use" not in done.stderr
        return [json.loads(line) for line in done.stdout.split("\n")[:-1]]

    return run


def assert_as_recorded(found, name, texts, tolerance):
    for text, labels, recorded in zip(texts, found, RECORDED[name], strict=True):
        places = [[each[key] for key in ("label", "start", "end") if key in each] for each in labels]
        assert places == [each[:-1] for each in recorded]
        assert [each["score"] for each in labels] == pytest.approx(
            [each[-1] for each in recorded], abs=tolerance
        )
        assert all(each["text"] == text[each["start"] : each["end"]] for each in labels if "start" in each)


@pytest.mark.parametrize("name", cases.TINY)
def test_tiny_labels_match_the_pipelines(classify, tmp_path, name):
    assert_as_recorded(classify(cases.TINY[name]().write(tmp_path)), name, cases.TEXTS, 2e-5)


@pytest.mark.real_model
@pytest.mark.parametrize("name", cases.REAL)
def test_real_labels_match_the_pipelines(classify, name):
    assert_as_recorded(classify(cases.REAL[name], texts=cases.REAL_TEXTS), name, cases.REAL_TEXTS, 1e-4)


@pytest.mark.parametrize("name", ["modernbert-mean", "roberta-spans"])
def test_a_text_has_the_same_labels_however_it_is_run(classify, tmp_path, name):
    model = cases.TINY[name]().write(tmp_path)
    expected = classify(model, "--quant", "q8")
    assert classify(model, "--quant", "q8", "--batch-tokens", 1, "--isa", "portable") == expected
    assert classify(model, "--quant", "q8", "--threads", 2, texts=cases.TEXTS * 20) == expected * 20


@pytest.mark.parametrize(("side", "start"), [("right", 0), ("left", 600 - 12)])
def test_spans_of_a_text_that_is_cut_count_from_its_start(pestle, tmp_path, side, start):
    model = cases.TINY["bert-spans"]()
    model.config["id2label"] = dict.fromkeys(range(6), "B-X")
    model.files["tokenizer_config.json"]["truncation_side"] = side
    done = pestle("classify", model.write(tmp_path), "é sea " * 100, "--context", 6)
    assert "truncated" in done.stderr
    assert [each["start"] - start for each in json.loads(done.stdout)] == [0, 2, 6, 8]


def test_the_command_keeps_the_best_and_names_other_models(pestle, classify, tmp_path):
    texts, spans = (cases.TINY[name]().write(tmp_path / name) for name in ("bert-classes", "bert-spans"))
    assert classify(texts, "--top-n", 2) == [labels[:2] for labels in classify(texts)]
    assert "--top-n" in pestle.error("classify", spans, "a", "--top-n", 1, status=2)
    assert "pestle embed" in pestle.error("classify", bert().write(tmp_path / "embedder"), "a")
    assert pestle.json("inspect", spans)["kind"] == "token classifier"
    for command in (["embed"], ["run"], ["rerank", "a"]):
        assert "pestle classify" in pestle.error(command[0], spans, "a", *command[1:])
    assert "problem_type" in pestle.error(
        "classify", bert(3, problem_type="ranking").write(tmp_path / "odd"), "a"
    )


def test_the_route_gives_the_commands_labels_in_vllms_shape(serve, classify, tmp_path):
    texts, spans = (cases.TINY[name]().write(tmp_path / name) for name in ("bert-classes", "bert-spans"))
    server = serve(spans, texts, bert().write(tmp_path / "embedder"))
    names = [model["id"] for model in server.get("/v1/models").json()["data"]]

    answer = server.post("/classify", {"input": cases.TEXTS}).json()
    assert (answer["object"], answer["model"]) == ("list", names[1])
    assert answer["usage"]["prompt_tokens"] > 0
    for index, (item, labels) in enumerate(zip(answer["data"], classify(texts), strict=True)):
        scores = {each["label"]: each["score"] for each in labels}
        probs = pytest.approx([scores[name] for name in ("low", "mid", "high")], abs=1e-7)
        assert item == {"index": index, "label": labels[0]["label"], "probs": probs, "num_classes": 3}
    answer = server.post("/classify", {"model": names[0], "input": cases.TEXTS[1]}).json()
    assert answer["data"] == [{"index": 0, "spans": classify(spans)[1]}]

    for body, cause in [
        ({"input": []}, "input"),
        ({"input": "a", "prefix": "b"}, "prefix"),
        ({"input": "a", "use_activation": False}, "use_activation"),
        ({"input": "a " * 400}, "longer than the context"),
        ({"input": "a", "model": names[2]}, "needs a classifier"),
    ]:
        refused = server.post("/classify", body)
        assert refused.status == 400
        assert cause in refused.json()["error"]["message"]
