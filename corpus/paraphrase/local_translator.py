"""Translate with a sequence-to-sequence model of the Marian, M2M100, NLLB or T5 family."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from filelock import FileLock
from langcodes import Language
from langcodes.data_dicts import NORMALIZED_MACROLANGUAGES

from electra_jax.common.errors import UserError, import_extra
from electra_jax.common.run_directory import hash_files
from electra_jax.common.storage import (
    download_if_remote,
    get_cache_directory,
    write_directory_atomically,
)
from electra_jax.corpus.files.torch_files import convert_to_safetensors

ENGLISH = Language.get("en")
M2M100 = "facebook/m2m100_418M"
MAX_BATCH_TOKENS = 1024
DEFAULT_MAX_LENGTH = 512
# The output length limit only stops a model that repeats itself indefinitely.
OUTPUT_LENGTH_FACTOR, OUTPUT_LENGTH_MARGIN = 3, 16
# Model language codes that are not among CLDR's macrolanguage aliases (such as zsm for ms).
MODEL_ALIASES = {
    **{"ff": "fuv", "ps": "pbt", "qu": "quy", "tmh": "taq", "no": "nob", "nb": "no", "nso": "ns"},
    **{"cmn": "zho", "fa-AF": "prs", "az-Arab": "azb", "ku-Arab": "ckb"},
}
SCRIPT_ALIASES = {"Kore": "Hang"}


def load_translators(engine: str, source: Language, target: Language) -> list["LocalTranslator"]:
    if engine != "marian":
        return [LocalTranslator(M2M100 if engine == "m2m100" else engine, source, target)]
    if "en" not in (source.language, target.language):
        # Marian has one model per direction, and most have English on one side.
        return load_translators(engine, source, ENGLISH) + load_translators(engine, ENGLISH, target)
    model = f"Helsinki-NLP/opus-mt-{_get_short_code(source)}-{_get_short_code(target)}"
    return [LocalTranslator(model, source, target)]


class LocalTranslator:
    dollars_per_character = 0.0

    def __init__(self, model: str, source: Language, target: Language) -> None:
        import_extra("torch", "torch", "Local translation")
        path = download_if_remote(model)
        self.model = str(path) if path.is_dir() else model
        # `name` is the translation cache key, so its format must not change.
        model_id = f"folder {hash_files([path])[:16]}" if path.is_dir() else model
        self.name = f"{model_id} {source} to {target}"
        self.config = self._load_pretrained("AutoConfig")
        if not self.config.is_encoder_decoder:
            raise UserError(f"{model} is not a translation model. Try --translator marian.")
        self.tokenizer = self._load_pretrained("AutoTokenizer")
        language_options = _select_languages(self.config, self.tokenizer, source, target)
        if language_options is None:
            raise UserError(
                f"{model} does not translate {source} to {target}. "
                "Check the language, or choose another --translator."
            )
        self.prefix, self.options = language_options

    def translate(self, texts: Sequence[str]) -> Iterator[dict[str, str]]:
        import torch

        limit = getattr(self.config, "max_position_embeddings", DEFAULT_MAX_LENGTH)
        input_ids = self.tokenizer([self.prefix + text for text in texts], verbose=False).input_ids
        by_length = sorted(zip(texts, input_ids, strict=True), key=lambda item: -len(item[1]))
        if len(by_length[0][1]) > limit:
            raise UserError(
                f"The text starting with {by_length[0][0][:40]!r} exceeds the limit of {limit} "
                f"tokens for {self.model}. Shorten it or remove its row."
            )
        device = "cuda" if torch.cuda.is_available() else "cpu"
        model = self._load_pretrained("AutoModelForSeq2SeqLM").to(device)
        model.generation_config.max_length = None
        start = 0
        while start < len(by_length):
            length = len(by_length[start][1])
            batch = dict(by_length[start : start + max(1, MAX_BATCH_TOKENS // length)])
            inputs = self.tokenizer.pad({"input_ids": [*batch.values()]}, return_tensors="pt")
            outputs = model.generate(
                **inputs.to(model.device),
                **self.options,
                do_sample=False,
                max_new_tokens=min(OUTPUT_LENGTH_FACTOR * length + OUTPUT_LENGTH_MARGIN, limit - 1),
            )
            # Not every tokenizer counts the forced language token as special.
            outputs = outputs[:, 2:] if self.options else outputs
            translations = self.tokenizer.batch_decode(outputs, skip_special_tokens=True)
            yield dict(zip(batch, translations, strict=True))
            start += len(batch)

    def _load_pretrained(self, class_name: str) -> Any:
        import transformers

        try:
            load = getattr(transformers, class_name).from_pretrained
            try:
                return load(self.model)
            except UnpicklingError:  # torch rejects a pytorch_model.bin from before PyTorch 1.6.
                return load(_convert_weights(self.model))
        except (OSError, ValueError) as error:
            hint = "its files" if Path(self.model).is_dir() else "your connection"
            raise UserError(
                f"The translation model {self.model} cannot be loaded. Check the name and {hint}. "
                "If Marian lacks the language, try --translator m2m100 (100 languages). "
                f"({str(error).strip().splitlines()[0]})"
            ) from None


def _convert_weights(model: str) -> Path:
    """Return a cached directory with the configs of `model` and its weights as safetensors."""
    from transformers.utils import cached_file

    weights_file = Path(cached_file(model, "pytorch_model.bin"))
    config_files = [Path(cached_file(model, "config.json"))]
    with suppress(OSError):  # Older models keep their generation settings in config.json.
        config_files.append(Path(cached_file(model, "generation_config.json")))
    directory = get_cache_directory("converted") / hash_files([weights_file, *config_files])
    with FileLock(get_cache_directory("locks") / directory.name):
        if not directory.exists():
            with write_directory_atomically(directory) as temporary_directory:
                convert_to_safetensors(weights_file, temporary_directory / "model.safetensors")
                for config_file in config_files:
                    shutil.copyfile(config_file, temporary_directory / config_file.name)
    return directory


def _select_languages(
    config: Any, tokenizer: Any, source: Language, target: Language
) -> tuple[str, dict[str, int]] | None:
    """Return the prefix and `generate` options for `source` to `target`; None if unsupported."""
    if config.model_type == "marian":
        prefix = _get_marian_prefix(tokenizer, source, target)
        return None if prefix is None else (prefix, {})
    if hasattr(tokenizer, "src_lang"):
        # M2M100 has a table of codes such as "id"; NLLB has added tokens such as "ind_Latn".
        ids = getattr(tokenizer, "lang_code_to_id", None) or tokenizer.get_added_vocab()
        codes = [_find_code(side, ids) for side in (source, target)]
        if not all(codes):
            return None
        tokenizer.src_lang = codes[0]
        return "", {"forced_bos_token_id": ids[codes[1]]}
    tasks = getattr(config, "task_specific_params", None) or {}
    task = tasks.get(f"translation_{source.language}_to_{target.language}")
    return task and (task["prefix"], {})


def _get_marian_prefix(tokenizer: Any, source: Language, target: Language) -> str | None:
    """Return a token such as >>cmn_Hant<< for `target`, "" if unneeded, or None if unsupported."""
    model_target = _parse_marian_language(tokenizer.target_lang)
    if _parse_marian_language(tokenizer.source_lang) not in (None, _get_short_code(source)):
        return None
    if code := _find_code(target, [token[2:-2] for token in tokenizer.supported_language_codes]):
        return f">>{code}<< "
    is_target_unknown = model_target is None and not tokenizer.supported_language_codes
    return "" if is_target_unknown or model_target == _get_short_code(target) else None


def _parse_marian_language(declared: str | None) -> str | None:
    """Return the two-letter code of `declared`, or None for a language group such as "mul"."""
    if declared and declared.isalpha() and len(declared) <= 3:
        code = _get_short_code(Language.get(declared))
        return code if len(code) == 2 else None
    return None


def _get_short_code(language: Language) -> str:
    code = str(Language.get(str(language.language)).language)
    # The models use Tagalog's code for Filipino.
    return "tl" if code == "fil" else code


def _find_code(language: Language, model_codes: Collection[str]) -> str:
    """Return the most exact of `model_codes` for `language`, or "" if the model lacks it."""
    normalized = Language.get(str(language))
    script = str(normalized.maximize().script)
    name_groups = _list_names(language, script)
    for names in name_groups:
        for code in *(f"{name}_{SCRIPT_ALIASES.get(script, script)}" for name in names), *names:
            if code in model_codes:
                return code
    # A tag that implies no particular script accepts the one that the model has.
    if normalized.script or script != Language.make(language.language).maximize().script:
        return ""
    names = list(chain.from_iterable(name_groups))
    return next((code for name in names for code in model_codes if code.startswith(f"{name}_")), "")


def _list_names(language: Language, script: str) -> list[list[str]]:
    """Return the regional names of `language`, its ISO 639 codes, and its aliases."""
    short_code = _get_short_code(language)
    tags = f"{short_code}-{language.territory}", f"{short_code}-{script}"
    codes = []
    for code in str(language.language), short_code:
        with suppress(LookupError):
            codes.append(Language.get(code, normalize=False).to_alpha3())
    aliases = [name for name, macro in NORMALIZED_MACROLANGUAGES.items() if macro == short_code]
    aliases += filter(None, (t.get(short_code) for t in (MODEL_ALIASES, NORMALIZED_MACROLANGUAGES)))
    return [
        [MODEL_ALIASES[tag] for tag in tags if tag in MODEL_ALIASES],
        [*codes, *["cmn"] * (short_code == "zh"), short_code],
        aliases,
    ]
