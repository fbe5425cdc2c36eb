"""ULMFiT's word-level vocabulary, and its encoding of examples."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from tokenizers import Tokenizer, models, pre_tokenizers

from electra_jax.corpus.files.articles import Article
from electra_jax.data.encoding import InputFormat, Texts
from electra_jax.data.fastai_tokens import BOS, SEP, SPECIAL_WORDS, UNK, tokenize_words
from electra_jax.data.packing import TokenSequences
from electra_jax.settings.ulmfit import MIN_WORD_COUNT


class WordVocabulary:
    def __init__(self, words: Sequence[str] = SPECIAL_WORDS) -> None:
        self.words = list(words)
        self.ids = {word: index for index, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def add_frequent_words(self, texts: Iterable[str], max_size: int) -> "WordVocabulary":
        """Return a copy with the most frequent words of `texts`, up to `max_size` words in all."""
        counts = Counter(word for text in texts for word in tokenize_words(text))
        frequent = [word for word, count in counts.most_common() if count >= MIN_WORD_COUNT]
        words = self.words if SEP in self.ids else [*self.words, SEP]
        new_words = [word for word in frequent if word not in self.ids and word != SEP]
        return WordVocabulary([*words, *new_words[: max(0, max_size - len(words))]])

    def build_tokenizer(self) -> Tokenizer:
        """Return a tokenizer for the output of `pretokenize_articles`."""
        tokenizer = Tokenizer(models.WordLevel(self.ids, UNK))
        tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(" ")
        return tokenizer

    def encode(self, examples: Texts, input_format: InputFormat) -> TokenSequences:
        """Put `xxbos` first and `xxsep` between a pair, whose longer text is truncated first."""
        unk_id, bos_id, sep_id = (self.ids[word] for word in (UNK, BOS, SEP))
        max_length, prompt = input_format.max_length, input_format.prompt

        @lru_cache(1 << 16)
        def encode_text(text: str) -> list[int]:
            return [self.ids.get(word, unk_id) for word in tokenize_words(text)]

        separator = [sep_id, *encode_text(prompt), sep_id] if prompt else [sep_id]
        input_format.check_prompt_length(len(separator))

        def encode_example(example: tuple[str, ...]) -> list[int]:
            first, *rest = (encode_text(text)[: input_format.text_length] for text in example)
            if not rest:
                return [bos_id, *first][:max_length]
            capacity = max_length - 1 - len(separator)
            first = first[: max(capacity // 2, capacity - len(rest[0]))]
            return [bos_id, *first, *separator, *rest[0][: capacity - len(first)]]

        return TokenSequences.from_lists([encode_example(example) for example in examples])


def pretokenize_articles(articles: Iterable[Article]) -> Iterator[Article]:
    """Rewrite each paragraph as `xxbos` and its words, separated by single spaces."""
    for article in articles:
        lines = (" ".join([BOS, *tokenize_words(line)]) for line in article.paragraphs)
        yield replace(article, paragraphs=tuple(lines))
