"""Each family's logits keep their bits from one version of Pestle to the next, at each --quant.

After a change that is meant to round differently, PESTLE_PIN_DIGESTS=1 records them again.
"""

import hashlib
import json
import os
from pathlib import Path

import pytest

from models.cases import ONE_OF_EACH

pytestmark = pytest.mark.release_only

DIGESTS = Path(__file__).with_name("recorded") / "digests.json"


@pytest.mark.parametrize("name", ["gpt2", "llama", "gemma3", "phi3-longrope-long", *ONE_OF_EACH])
def test_logits_have_their_recorded_bits(score, tiny_case, name):
    digests = {
        quant: hashlib.sha256(score(tiny_case(name), "--quant", quant).logits.tobytes()).hexdigest()[:16]
        for quant in ("none", "q8", "q4")
    }
    recorded = json.loads(DIGESTS.read_text())
    if os.environ.get("PESTLE_PIN_DIGESTS"):
        recorded[name] = digests
        DIGESTS.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")
    assert digests == recorded[name]
