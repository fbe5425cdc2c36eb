"""Write synthetic news with a real corpus's proportions, for speed and memory benchmarks.

python benchmarks/nli_generate.py ARTICLES OUT.jsonl
"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np

TOPIC_COUNT, WORDS_PER_TOPIC, COMMON_WORD_COUNT = 60, 3000, 20_000
FOOTER = "Subscribe to our newsletter and follow us for more stories like this one."


def write_news(article_count: int, output_path: Path) -> None:
    """Write articles of about 10 paragraphs of 28 words, with datelines, footers and reprints."""
    rng = np.random.default_rng(0)
    syllables = ["".join(letters) for letters in product("bdgklmnprstw", "aeiou")]
    words = np.array(["".join(parts) for parts in product(syllables, repeat=3)], object)
    words[:] = words[rng.permutation(len(words))] + rng.choice(["", "n", "ng", "ka"], len(words))
    words[: len(syllables)] = syllables
    text = ""
    with output_path.open("w", encoding="utf-8") as stream:
        for index in range(article_count):
            if index % 50 != 49:  # Otherwise a reprint.
                topic = int(rng.integers(TOPIC_COUNT))
                text = generate_article(words, topic, rng)
            lines = "MANILA - " * (index % 3 == 0) + text + f"\n{FOOTER}" * (index % 10 == 0)
            stream.write(json.dumps({"text": lines, "category": str(topic)}) + "\n")


def generate_article(words: np.ndarray, topic: int, rng: np.random.Generator) -> str:
    lengths = rng.integers(8, 28, size=rng.integers(6, 27))
    type_draws, rank_draws = rng.random((2, lengths.sum()))
    common_ids = (COMMON_WORD_COUNT**rank_draws).astype(int)  # Zipf's law.
    first_topic_id = COMMON_WORD_COUNT + topic * WORDS_PER_TOPIC
    topic_word_ids = first_topic_id + (WORDS_PER_TOPIC**rank_draws).astype(int)
    tokens = words[np.where(type_draws < 0.7, common_ids, topic_word_ids)]
    names = [word.title() for word in rng.choice(words, 20)]
    tokens[type_draws > 0.94] = rng.choice(names, np.sum(type_draws > 0.94))
    sentences = (" ".join(part) for part in np.split(tokens, np.cumsum(lengths)[:-1]))
    terminators = rng.choice([". ", ".\n"], len(lengths), p=[0.37, 0.63])
    return "".join(
        s[0].upper() + s[1:] + end for s, end in zip(sentences, terminators, strict=True)
    ).strip()


if __name__ == "__main__":
    write_news(int(sys.argv[1]), Path(sys.argv[2]))
