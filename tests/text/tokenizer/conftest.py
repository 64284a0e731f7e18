from functools import partial

import pytest

from text.tokenizer.oracle import Oracle


@pytest.fixture
def oracle(pestle, tmp_path):
    return partial(Oracle, pestle, tmp_path)
