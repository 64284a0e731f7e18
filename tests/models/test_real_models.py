"""Real checkpoints at default settings, against transformers in fp32."""

import pytest

from models.cases import REAL_CASES, TEXT
from models.recording import Recording

pytestmark = pytest.mark.real_model


@pytest.mark.parametrize("name", REAL_CASES)
def test_log_probabilities_match_the_reference(pestle, score, name):
    recording = Recording.load(name)
    pestle("pull", REAL_CASES[name].hub_id)  # It warns if it waits for another test's download.
    scored = score(REAL_CASES[name].hub_id, text=TEXT)
    assert scored.ids.tolist() == recording.arrays["ids"].tolist()
    assert recording.worst_error(scored.logits) <= 2e-3
    assert "warning" not in scored.stderr


@pytest.mark.parametrize(
    ("name", "label"), [(name, label) for name, case in REAL_CASES.items() for label in case.prompts]
)
def test_greedy_tokens_match_the_reference(pestle, name, label):
    case = REAL_CASES[name]
    prompt = case.prompts[label]
    flags = [] if prompt.chat else ["--raw"]
    reply = pestle.json("run", case.hub_id, prompt.text, *flags, "-n", 64, "--temperature", 0)
    assert {key: reply[key] for key in ("prompt_ids", "ids")} == Recording.load(name).reply(label)
