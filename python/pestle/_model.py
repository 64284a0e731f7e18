import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, SupportsIndex, Unpack, cast, overload

import numpy as np
from numpy.typing import NDArray

from pestle import _checks, _core, _options, _waiting
from pestle._errors import InvalidArgumentError
from pestle._options import ChatOptions, LoadOptions, RawOptions, TranscribeOptions
from pestle._progress import Listener, listener_for
from pestle._results import Completion, Label, ModelInfo, Score, completion_from
from pestle._speech import Recording, Transcript, sound_of, transcript_of
from pestle._stream import Stream
from pestle._tokenizer import Tokenizer

Messages = Iterable[Mapping[str, Any]]
Prompts = Iterable[str | Sequence[int]]


class Model:
    """A language model, an embedding model, a reranker or a classifier, as `info.kind` says. See `load`.

    Any thread may call it. Replies that are asked for at the same time run as one batch, and each is the same
    as it would be alone.
    """

    def __init__(self, core: _core.Model) -> None:
        if not isinstance(core, _core.Model):
            raise TypeError("a Model comes from pestle.load()")
        self._core = core
        fields = core.info()
        fields["folder"] = Path(os.fsdecode(fields["folder"]))
        self.info = ModelInfo(**fields)
        self.tokenizer = Tokenizer(core.tokenizer())

    def __repr__(self) -> str:
        return f"<pestle.Model: {self.info.family} {self.info.kind} from {self.info.folder}>"

    @overload
    def generate(  # type: ignore[overload-overlap]  # A str is an iterable of str.
        self, prompt: str, *, stream: Literal[False] = False, **options: Unpack[RawOptions]
    ) -> Completion: ...
    @overload
    def generate(self, prompt: str, *, stream: Literal[True], **options: Unpack[RawOptions]) -> Stream: ...
    @overload
    def generate(
        self, prompt: Prompts, *, stream: Literal[False] = False, **options: Unpack[RawOptions]
    ) -> list[Completion]: ...
    def generate(
        self, prompt: str | Prompts, *, stream: bool = False, **options: Unpack[RawOptions]
    ) -> Completion | Stream | list[Completion]:
        """Continues a raw text. A list of prompts, each a text or a list of token ids, runs as one batch."""
        self._core.require_decoder()
        checked = _checks.keywords(options, _options.RAW, "generate")

        def ids_of(prompt: object, name: str) -> list[int]:
            if isinstance(prompt, str) and checked.get("images"):
                return self._core.tokenizer().picture_prompt(_checks.text(prompt, name), checked["images"])
            return self._ids_of(prompt, name)

        if isinstance(prompt, str):
            return self._reply(ids_of(prompt, "prompt"), checked, stream)
        prompts = _checks.items(prompt, "prompt", "a str or a list", ids_of)
        if _checks.flag(stream, "stream"):
            raise InvalidArgumentError("only one prompt can be streamed; streams that overlap run as a batch")
        return self._replies(prompts, checked)

    @overload
    def chat(
        self, messages: Messages, *, stream: Literal[False] = False, **options: Unpack[ChatOptions]
    ) -> Completion: ...
    @overload
    def chat(
        self, messages: Messages, *, stream: Literal[True], **options: Unpack[ChatOptions]
    ) -> Stream: ...
    def chat(
        self, messages: Messages, *, stream: bool = False, **options: Unpack[ChatOptions]
    ) -> Completion | Stream:
        """Answers a conversation in OpenAI's form, through the model's chat template.

        A message may have `images`, or parts of the type `image`: paths, files' bytes or Pillow images.
        """
        self._core.require_decoder()
        checked = _checks.keywords(options, _options.CHAT, "chat")
        for_template = {name: value for name, value in checked.items() if name in _options.PROMPT}
        prompt = self.tokenizer.chat_prompt(messages, **cast(_options.PromptOptions, for_template))
        checked |= _options.reply_format(checked, prompt.reply_so_far) | {"images": prompt.images}
        return self._reply(prompt.ids, checked, stream)

    def transcribe(
        self,
        recording: Recording,
        *,
        sample_rate: int | None = None,
        on_part: Callable[[Transcript], object] | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript:
        """What is said in a WAV, FLAC, MP3 or Ogg file, given as a path, as bytes or as an open file.

        With a `sample_rate`, the recording is an array of floats, of the shape (n,) or (n, channels).
        `on_part` hears of the progress, in transcripts that have only the new segments.
        """
        checked = _checks.keywords(options, _options.TRANSCRIBE, "transcribe")
        if on_part is not None and not callable(on_part):
            _checks.wrong_type(on_part, "on_part", "a function")
        return transcript_of(self._core.transcribe(*sound_of(recording, sample_rate), checked), on_part)

    def score(self, text: str | Iterable[SupportsIndex]) -> Score:
        """The perplexity of a text or of token ids, in consecutive windows as long as the context."""
        self._core.require_decoder()
        return Score(*_waiting.result_of(self._core.score(self._ids_of(text, "text"))))

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prefix: str | None = None,
        dimensions: int | None = None,
        truncate: bool = True,
        input_type: str | None = None,
    ) -> NDArray[np.float32]:
        """A row for each text, or for one str a vector.

        `input_type` picks the model's prompt for a "query" or a "document", or its prompt of another name.
        `prefix` goes before each text in place of any prompt. `dimensions` keeps only the first values.
        A text longer than the context is cut with a warning, or without `truncate` refused.
        """
        dimensions = _checks.optional(dimensions, "dimensions", _checks.integer(1))
        input_type = _checks.optional(input_type, "input_type", _checks.text)
        listed = [_checks.text(texts, "texts")] if isinstance(texts, str) else _checks.texts(texts, "texts")
        rows = self._encode(None, listed, prefix, truncate, dimensions, input_type)
        return rows.ravel() if isinstance(texts, str) else rows

    def rerank(
        self, query: str, documents: Iterable[str], *, prefix: str | None = None, truncate: bool = True
    ) -> NDArray[np.float32]:
        """A score for each document, in the order given: the higher, the more relevant to the query.

        A model with several labels gives a row for each.
        """
        query = _checks.text(query, "query")
        scores = self._encode(query, _checks.texts(documents, "documents"), prefix, truncate)
        return scores.ravel() if self.info.dimensions == 1 else scores

    @overload
    def classify(  # type: ignore[overload-overlap]  # A str is an iterable of str.
        self, texts: str, *, truncate: bool = True
    ) -> list[Label]: ...
    @overload
    def classify(self, texts: Iterable[str], *, truncate: bool = True) -> list[list[Label]]: ...
    def classify(
        self, texts: str | Iterable[str], *, truncate: bool = True
    ) -> list[Label] | list[list[Label]]:
        """A text's classes, best first, or a token classifier's spans in the text's order."""
        listed = [_checks.text(texts, "texts")] if isinstance(texts, str) else _checks.texts(texts, "texts")
        found, truncated = _waiting.result_of(self._core.classify(listed, _checks.flag(truncate, "truncate")))
        self._warn_of_cuts(truncated, len(listed))
        are_spans = self.info.kind == "token_classifier"
        labels = [[Label(*each) if are_spans else Label(*each[:2]) for each in own] for own in found]
        return labels[0] if isinstance(texts, str) else labels

    def _ids_of(self, prompt: object, name: str) -> list[int]:
        if isinstance(prompt, str):
            return self.tokenizer.encode(_checks.text(prompt, name))
        return _checks.items(prompt, name, "a str or a list of token ids", _checks.token_id)

    def _reply(self, prompt: list[int], options: dict[str, Any], stream: bool) -> Completion | Stream:
        if not _checks.flag(stream, "stream"):
            return self._replies([prompt], options)[0]
        task = self._core.generate([prompt], options, True)
        return Stream(task, lambda fields: completion_from(fields, prompt, options.get("logprobs", False)))

    def _replies(self, prompts: list[list[int]], options: dict[str, Any]) -> list[Completion]:
        replies = _waiting.result_of(self._core.generate(prompts, options, False))
        logprobs = options.get("logprobs", False)
        return [completion_from(fields, ids, logprobs) for fields, ids in zip(replies, prompts, strict=True)]

    def _encode(
        self,
        query: str | None,
        texts: list[str],
        prefix: str | None,
        truncate: bool,
        dimensions: int | None = None,
        input_type: str | None = None,
    ) -> NDArray[np.float32]:
        prefix = _checks.optional(prefix, "prefix", _checks.text)
        task = self._core.encode(
            query, texts, prefix, _checks.flag(truncate, "truncate"), dimensions, input_type
        )
        values, truncated = _waiting.result_of(task)
        self._warn_of_cuts(truncated, len(texts))
        return values

    def _warn_of_cuts(self, truncated: list[int], count: int) -> None:
        if truncated:
            _waiting.warn(
                f"{len(truncated)} of {count} texts were cut to the context of {self.info.context} "
                f"tokens; the first is at index {truncated[0]}"
            )


def load(model: _options.Path, *, progress: bool | Listener = True, **options: Unpack[LoadOptions]) -> Model:
    """Loads a folder, or a Hub id (`owner/name[@revision]`), which is downloaded if it is not cached.

    A download is shown on stderr if that is a terminal, unless `progress` is False or a function to tell.
    """
    name = _checks.path(model, "model")
    checked = _checks.keywords(options, _options.LOAD, "load")
    listener = listener_for(progress)
    return Model(_waiting.result_of(_core.load(name, checked), listener))
