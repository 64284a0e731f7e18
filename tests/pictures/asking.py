"""Chats with pictures, as OpenAI's clients send them."""

import base64
import io

import numpy as np
from PIL import Image

from pictures.reply_cases import LIKELIEST, TOKENS
from support.tiny_towers import pixels


def png(size=(131, 77), seed=0):
    file = io.BytesIO()
    Image.fromarray(pixels(*size, seed)).save(file, "PNG")
    return file.getvalue()


def as_base64(data):
    return base64.b64encode(data).decode()


def data_url(data):
    return f"data:image/png;base64,{as_base64(data)}"


def said(*parts, role="user"):
    """Each part is a text or a picture file."""
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": data_url(part)}}
        for part in parts
    ]
    return {"role": role, "content": content}


def messages_of(conversation, seed=0):
    return [
        said(*(part if isinstance(part, str) else png(part, seed) for part in parts), role=role)
        for role, parts in conversation
    ]


class Reply:
    def __init__(self, server, messages, **fields):
        body = {"messages": messages, "max_tokens": TOKENS, "temperature": 0, "ignore_eos": True}
        body |= {"logprobs": True, "top_logprobs": LIKELIEST, "return_token_ids": True}
        answer = server.post("/v1/chat/completions", body | fields)
        assert answer.status == 200, answer.text
        whole = answer.json()
        self.choices = whole["choices"]
        self.text = self.choices[0]["message"]["content"]
        self.prompt, self.ids = whole["prompt_token_ids"], self.choices[0]["token_ids"]
        self.cached = whole["usage"]["prompt_tokens_details"]["cached_tokens"]
        tokens = self.choices[0]["logprobs"]["content"]
        self.logprobs = np.array([[each["logprob"] for each in token["top_logprobs"]] for token in tokens])
