from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex, Unpack

from pestle import _checks, _core, _options, _pictures, _waiting
from pestle._errors import Error, InvalidArgumentError
from pestle._progress import Listener, listener_for
from pestle._results import ChatPrompt


class Tokenizer:
    """A model's tokenizer and chat template. It comes from `load_tokenizer`, or is a model's `tokenizer`."""

    def __init__(self, core: _core.Tokenizer) -> None:
        if not isinstance(core, _core.Tokenizer):
            raise TypeError("a Tokenizer comes from pestle.load_tokenizer()")
        self._core = core

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """`add_special_tokens` adds those of the post-processor, such as a leading BOS."""
        ids = self._core.encode(
            _checks.text(text, "text"), _checks.flag(add_special_tokens, "add_special_tokens")
        )
        _waiting.relay_warnings()
        return ids

    def decode(self, ids: Iterable[SupportsIndex], *, keep_special_tokens: bool = True) -> str:
        text = self._core.decode(
            _checks.token_ids(ids, "ids"), _checks.flag(keep_special_tokens, "keep_special_tokens")
        )
        _waiting.relay_warnings()
        return text

    @property
    def has_chat_template(self) -> bool:
        return self._core.has_chat_template()

    def chat_prompt(
        self, messages: Iterable[Mapping[str, Any]], **options: Unpack[_options.PromptOptions]
    ) -> ChatPrompt:
        """The conversation as the model sees it, up to where the assistant speaks next."""
        request = _checks.keywords(options, _options.PROMPT, "chat_prompt")
        parse_special = request.pop("parse_special", False)
        think = request.pop("think", None)
        request["messages"] = _checks.items(messages, "messages", "a list of dicts", _pictures.message)
        if not request["messages"]:
            raise InvalidArgumentError("messages must hold at least one message")
        if not self.has_chat_template:
            raise InvalidArgumentError(
                "the model has no chat template; use generate(), or load it with chat_template=FILE"
            )
        try:
            prompt = self._core.chat_prompt(
                _checks.as_json(request, "the conversation"), parse_special, think
            )
        except InvalidArgumentError:
            raise
        except Error as error:
            # As over HTTP, a conversation that the template refuses is the caller's fault.
            raise InvalidArgumentError(str(error)) from None
        _waiting.relay_warnings()
        return ChatPrompt(*prompt)


def load_tokenizer(
    model: _options.Path, *, chat_template: _options.Path | None = None, progress: bool | Listener = True
) -> Tokenizer:
    """As `load`, but no weights are read or downloaded."""
    name = _checks.path(model, "model")
    template = _checks.optional(chat_template, "chat_template", _checks.path) or b""
    listener = listener_for(progress)
    return Tokenizer(_waiting.result_of(_core.load_tokenizer(name, template), listener))
