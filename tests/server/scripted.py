"""Chat models that give a set reply to any conversation, and templates in the Hermes and Llama 3 forms."""

import re

import numpy as np

from support.raw_safetensors import Tensor
from support.tiny_models import END_OF_TEXT, VOCAB_SIZE, gpt2

MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>"]
PROMPT_TOKENS = 900
CODE_BITS = 16

HERMES = """
{%- for tool in tools or [] %}[tool]{{ tool | tojson }}{% endfor %}
{%- for message in messages %}[{{ message.role }}]{{ message.content }}
  {%- for call in message.tool_calls or [] -%}
    <tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
    {{- '</tool_call>' }}
  {%- endfor %}
{%- endfor %}[assistant]
{%- if thinking is defined %}{{ '<think>' if thinking else '<think></think>' }}{% endif %}"""

LLAMA3 = """
{%- for tool in tools or [] %}[tool]{{ tool | tojson }}{% endfor %}
{%- for message in messages %}[{{ message.role }}]{{ message.content }}
  {%- for call in message.tool_calls or [] -%}
    {"name": "{{ call.function.name }}", "parameters": {{ call.function.arguments | tojson }}}
  {%- endfor %}
{%- endfor %}[assistant]"""


def padded(template, markers):
    """Fills every ASCII prompt up to the same number of tokens."""
    as_tokens = "".join(f" | replace('{marker}', '.')" for marker in markers)
    padding = f"{{{{ '.' * ({PROMPT_TOKENS} - prompt{as_tokens} | length) }}}}"
    return f"{{% set prompt %}}{template}{{% endset %}}{padding}{{{{ prompt }}}}"


def saying(reply, template=HERMES, special_markers=False, markers=MARKERS, after=None):
    """A GPT-2 that sees only positions. Each byte is a token, and so is each marker if they are special.

    It replies to any prompt, or else to one of `after` tokens, with the template as it is.
    """
    prompt_tokens = after or PROMPT_TOKENS
    markers = markers if special_markers else []
    marker_ids = {marker: VOCAB_SIZE + i for i, marker in enumerate(markers)}
    vocabulary = VOCAB_SIZE + len(markers)
    ids = []
    for part in re.split(f"({'|'.join(map(re.escape, markers or MARKERS))})", reply):
        ids += [marker_ids[part]] if part in marker_ids else part.encode()

    model = gpt2(
        chat_template=template if after else padded(template, markers),
        n_embd=2 * CODE_BITS,
        n_head=1,
        n_layer=1,
        n_positions=prompt_tokens + max(400, len(ids) + 1),
        vocab_size=vocabulary,
        tie_word_embeddings=False,
    )
    tokenizer = model.files["tokenizer.json"]
    tokenizer["model"]["merges"] = []
    flags = tokenizer["added_tokens"][0]
    tokenizer["added_tokens"] += [flags | {"id": id_, "content": text} for text, id_ in marker_ids.items()]

    # A token's code is its bits and their opposites, which LayerNorm leaves as they are.
    bits = (np.arange(vocabulary)[:, None] >> np.arange(CODE_BITS) & 1) * 2.0 - 1
    codes = np.hstack([bits, -bits])
    script = np.full(model.config["n_positions"], END_OF_TEXT)
    script[prompt_tokens - 1 :][: len(ids)] = ids
    model.tensors = {name: Tensor.of(np.zeros(tensor.shape)) for name, tensor in model.tensors.items()}
    model.tensors["transformer.wpe.weight"] = Tensor.of(codes[script])
    model.tensors["transformer.ln_f.weight"] = Tensor.of(np.ones(2 * CODE_BITS))
    model.tensors["lm_head.weight"] = Tensor.of(10 * codes)
    return model
