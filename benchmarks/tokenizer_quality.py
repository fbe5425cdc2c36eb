"""Compare `train_tokenizer` with SentencePiece's BPE of the same size, on the same lines.

python benchmarks/tokenizer_quality.py ARTICLES [VOCAB_SIZE...]

Every tenth article is held out.
"""

import io
import sys
import time
from collections import Counter

import regex
import sentencepiece

from electra_jax.corpus.files.articles import read_articles
from electra_jax.corpus.subwords import train_tokenizer


def compare_tokenizers(training: list[str], held_out: list[str], vocab_size: int) -> None:
    start_time = time.perf_counter()
    tokenizer = train_tokenizer(training, vocab_size, uncased=False)
    seconds = time.perf_counter() - start_time
    start_time, model = time.perf_counter(), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training),
        model_writer=model,
        model_type="bpe",
        vocab_size=tokenizer.get_vocab_size(),
        hard_vocab_limit=False,
        minloglevel=2,
    )
    peer_seconds = time.perf_counter() - start_time
    peer = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())

    def count_tokens(texts: list[str]) -> list[int]:
        return list(map(len, tokenizer.encode_batch_fast(texts, add_special_tokens=False)))

    word_counts = Counter(word for line in training for word in line.split())
    words = (word for word, _ in word_counts.most_common())
    top_words = [word for word in words if regex.fullmatch(r"[\p{L}\p{M}]+", word)][:1000]
    token_count, peer_count = sum(count_tokens(held_out)), sum(map(len, peer.encode(held_out)))
    print(
        f"{tokenizer.get_vocab_size():,} pieces: "
        f"{sum(count > 1 for count in count_tokens(top_words))} of the 1,000 top words split "
        f"(peer {sum(len(ids) > 1 for ids in peer.encode(top_words))}); "
        f"{token_count / sum(len(line.split()) for line in held_out):.3f} tokens per word, "
        f"{token_count / peer_count:.4f} times the peer's; "
        f"trained in {seconds:.1f} s (peer {peer_seconds:.1f} s)"
    )


if __name__ == "__main__":
    splits: tuple[list[str], list[str]] = [], []
    for index, article in enumerate(read_articles([sys.argv[1]])):
        splits[index % 10 == 0].extend(article.paragraphs)
    print(f"{sum(len(line.encode()) for line in splits[0]) / 1e6:.1f} MB of training text")
    for size in sys.argv[2:] or [32_000]:
        compare_tokenizers(*splits, int(size))
