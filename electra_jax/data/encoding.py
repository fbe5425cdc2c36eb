"""Encoding of single texts and text pairs into token sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokenizers import Tokenizer

from electra_jax.common.errors import UserError
from electra_jax.data.packing import TokenSequences
from electra_jax.data.tokenizer import Vocabulary

Texts = Sequence[tuple[str, ...]]
CHARACTERS_PER_BLOCK = 500_000


@dataclass(frozen=True)
class InputFormat:
    max_length: int
    text_length: int | None = None
    prompt: str | None = None

    def check_prompt_length(self, token_count: int) -> None:
        if token_count > self.max_length // 3:
            raise UserError(
                f"--prompt has {token_count} tokens; the limit is {self.max_length // 3} "
                f"(--max-length {self.max_length} / 3). Shorten --prompt or increase --max-length."
            )


class ExampleEncoder:
    """Produces the ids of the tokenizer's `longest_first` truncation.

    It truncates lists of ids itself. The tokenizers library would also build every combination of
    the two texts' overflow pieces, which takes quadratic memory.
    """

    def __init__(self, vocabulary: Vocabulary, input_format: InputFormat) -> None:
        self._format, self._tokenizer = input_format, vocabulary.tokenizer
        self._templates = {count: read_template(self._tokenizer, count) for count in (1, 2)}
        # Kartika et al. section 3.4: [CLS] S1 [SEP] prompt [SEP] S2 [SEP].
        prompt = (
            f"{input_format.prompt} {vocabulary.special_tokens['sep_token']}"
            if input_format.prompt
            else ""
        )
        self._prompt_ids = self._tokenizer.encode(prompt, add_special_tokens=False).ids
        input_format.check_prompt_length(len(self._prompt_ids))

    def __call__(self, texts: Texts) -> TokenSequences:
        return TokenSequences.concatenate(
            [self._encode_block(block) for block in split_into_blocks(texts)]
        )

    def _encode_block(self, texts: Texts) -> TokenSequences:
        max_length = self._format.max_length
        text_limit = self._format.text_length or (max_length if self._format.prompt else None)
        flat_texts = [text for example in texts for text in example]
        encodings = iter(self._tokenizer.encode_batch_fast(flat_texts, add_special_tokens=False))
        input_ids, token_type_ids = [], []
        for example in texts:
            sides = [next(encodings).ids[:text_limit] for _ in example]
            sides[1:] = [self._prompt_ids + side for side in sides[1:]]
            template = self._templates[len(sides)]
            sides = _truncate_longest_first(sides, max_length - len(template) + len(sides))
            ids: list[int] = []
            type_ids: list[int] = []
            for text_index, special_id, type_id in template:
                part = [special_id] if text_index is None else sides[text_index]
                ids += part
                type_ids += [type_id] * len(part)
            input_ids.append(ids)
            token_type_ids.append(type_ids)
        return TokenSequences.from_lists(input_ids, token_type_ids)


def read_template(tokenizer: Tokenizer, text_count: int) -> list[tuple[int | None, int, int]]:
    """Return `(text index, token id, type id)` for each text, and for each special token.

    A special token's text index is None.
    """
    probe = tokenizer.encode("a", "a" if text_count == 2 else None)
    indices = probe.sequence_ids
    return [
        token
        for position, token in enumerate(zip(indices, probe.ids, probe.type_ids, strict=True))
        if token[0] is None or indices.index(token[0]) == position
    ]


def _truncate_longest_first(sides: list[list[int]], max_tokens: int) -> list[list[int]]:
    """The shorter side keeps up to half of `max_tokens`, and the longer side gets the rest."""
    if len(sides) == 1:
        return [sides[0][:max_tokens]]
    first, second = sides
    if len(first) > len(second):
        return _truncate_longest_first([second, first], max_tokens)[::-1]
    first = first[: max_tokens // 2]
    return [first, second[: max_tokens - len(first)]]


def split_into_blocks(texts: Texts) -> Iterator[Texts]:
    """Bound the memory of the untruncated encodings. An empty `texts` gives one empty block."""
    start = character_count = 0
    for index, example in enumerate(texts):
        if character_count > CHARACTERS_PER_BLOCK:
            yield texts[start:index]
            start, character_count = index, 0
        character_count += sum(map(len, example)) + 1
    yield texts[start:]
