"""`corpus inspect`: corpus statistics in one pass and bounded memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tokenizers import Tokenizer

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.storage import PathLike, download_if_remote
from electra_jax.corpus.files.articles import batch_articles, check_text_column, read_articles
from electra_jax.corpus.inspection.duplicate_sample import DuplicateSample
from electra_jax.corpus.inspection.settings import InspectSettings
from electra_jax.corpus.inspection.templates import find_templates
from electra_jax.corpus.subwords import train_tokenizer

CHARACTERS_PER_BATCH = 8_000_000
CHARACTERS_PER_LOG_LINE = 200_000_000
DEFAULT_VOCAB_SIZE = 8_000
MAX_TRAINING_DOCUMENTS, MAX_EVALUATION_DOCUMENTS = 5_000, 1_000


@dataclass(frozen=True)
class CorpusStatistics:
    """Exact counts, and `*_share` fractions, which are measured on `sampled_documents`."""

    documents: int
    paragraphs: int
    words: int  # Separated by whitespace.
    characters: int
    sampled_documents: int
    duplicate_share: float  # The documents that deduplication would remove.
    near_duplicate_share: float  # The same, including near-duplicates.
    duplicate_paragraph_share: float
    template_share: float  # The documents that consist mostly of common n-grams.
    template_text_share: float  # The characters in those documents.
    template_example: str
    vocabulary_size: int
    subwords_per_word: float
    characters_per_subword: float
    unknown_subword_share: float


def inspect_text(
    text: Sequence[PathLike], settings: InspectSettings | None = None
) -> CorpusStatistics:
    """Measure a corpus's size, duplicates, templates and subwords.

    Args:
        text: Files or directories of text.
        settings: The tokenizer, text column, sample size and seed.

    Returns:
        The statistics that `corpus inspect --json` prints.

    Raises:
        UserError: `text` or `settings.tokenizer` cannot be read.
    """
    settings = settings or InspectSettings()
    check_text_column(text, settings.text_column)
    tokenizer = _load_tokenizer(settings.tokenizer) if settings.tokenizer else None
    documents = DuplicateSample(settings.sample, settings.seed, detect_near=True)
    paragraphs = DuplicateSample(5 * settings.sample, settings.seed)
    counts: Counter[str] = Counter()
    for batch in batch_articles(read_articles(text, settings.text_column), CHARACTERS_PER_BATCH):
        lines = [line for article in batch for line in article.paragraphs]
        documents.add_texts(["\n".join(article.paragraphs) for article in batch])
        paragraphs.add_texts(lines)
        log_line_count = counts["characters"] // CHARACTERS_PER_LOG_LINE
        counts.update(documents=len(batch), paragraphs=len(lines), characters=sum(map(len, lines)))
        counts.update(words=sum(len(line.split()) for line in lines))
        if counts["characters"] // CHARACTERS_PER_LOG_LINE > log_line_count:
            log_info(f"Read {counts['documents']:,} documents")

    prefixes, lengths = documents.columns["prefix"].tolist(), documents.columns["length"]
    is_templated, template_example = find_templates(prefixes)
    if tokenizer is None:
        # The sample is in random order, and its last tenth is held out for the measurement.
        prefixes = list(dict.fromkeys(prefixes))
        train_count = max(1, len(prefixes) * 9 // 10)
        train_texts = prefixes[: min(train_count, MAX_TRAINING_DOCUMENTS)]
        tokenizer = train_tokenizer(train_texts, DEFAULT_VOCAB_SIZE, uncased=False)
        prefixes = prefixes[train_count:] or prefixes
    lines = [" ".join(prefix.split()) for prefix in prefixes[:MAX_EVALUATION_DOCUMENTS]]
    encodings = tokenizer.encode_batch_fast(lines, add_special_tokens=False)
    ids = [token_id for encoding in encodings for token_id in encoding.ids]
    unknown_ids = {tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
    return CorpusStatistics(
        documents=counts["documents"],
        paragraphs=counts["paragraphs"],
        words=counts["words"],
        characters=counts["characters"],
        sampled_documents=len(lengths),
        duplicate_share=float(documents.columns["is_duplicate"].mean()),
        near_duplicate_share=float(documents.columns["is_near_duplicate"].mean()),
        duplicate_paragraph_share=float(paragraphs.columns["is_duplicate"].mean()),
        template_share=float(is_templated.mean()),
        template_text_share=float(lengths[is_templated].sum() / lengths.sum()),
        template_example=template_example,
        vocabulary_size=tokenizer.get_vocab_size(),
        subwords_per_word=len(ids) / sum(len(line.split()) for line in lines),
        characters_per_subword=sum(map(len, lines)) / max(len(ids), 1),
        unknown_subword_share=sum(token_id in unknown_ids for token_id in ids) / max(len(ids), 1),
    )


def _load_tokenizer(path: str) -> Tokenizer:
    json_path = path if path.endswith(".json") else f"{path.rstrip('/')}/tokenizer.json"
    local_path = download_if_remote(json_path)
    try:
        tokenizer = Tokenizer.from_file(str(local_path))
    except Exception as error:  # The tokenizers library raises plain Exception.
        raise UserError(
            f"--tokenizer {path} has no readable tokenizer.json ({error}). "
            "Pass the --out of `electra-jax tokenizer`, or a downloaded model's directory."
        ) from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
