"""Reference models from transformers, and model directories in older published layouts."""

import json
import os

import torch
import transformers as hf

from tests.samples import SYLLABLES

TEXT_PAIRS = [
    ("Bada kila sumo.", "Ang Niño ay pumunta sa Maynila, at bumalik."),
    ("How do I learn JAX?", "Bagaimana cara belajar?"),
    ("de", "ga " * 30),
]
SMALL_CONFIG = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


class MkdirOnUnpickle:
    """Creates `directory` if a reader executes the code in its pickle."""

    def __init__(self, directory):
        self.directory = str(directory)

    def __reduce__(self):
        return os.mkdir, (self.directory,)


def load_hf_model(auto_class, directory):
    """Load `directory`, and assert that its tensors are exactly those of the model."""
    model, report = auto_class.from_pretrained(directory, output_loading_info=True)
    assert not any(report[key] for key in ("missing_keys", "unexpected_keys", "mismatched_keys"))
    return model.eval()


def tokenize_pairs(directory, pairs):
    first_texts, second_texts = map(list, zip(*pairs, strict=True))
    tokenizer = hf.AutoTokenizer.from_pretrained(directory)
    return tokenizer(first_texts, second_texts, padding=True, truncation=True, return_tensors="pt")


def compute_hf_logits(directory):
    model = load_hf_model(hf.AutoModelForSequenceClassification, directory)
    with torch.no_grad():
        return model(**tokenize_pairs(directory, TEXT_PAIRS)).logits.numpy()


def write_legacy_model(directory, model, extra_config=None, lower_case=True):
    """Randomize `model` and write it in the layout of Tagalog BERT and IndoBERT."""
    directory.mkdir()
    with torch.no_grad():
        for param in model.parameters():
            param.normal_(0, 0.3)
    state = model.state_dict()
    for new, old in ("LayerNorm.weight", "LayerNorm.gamma"), ("LayerNorm.bias", "LayerNorm.beta"):
        state = {name.replace(new, old): value for name, value in state.items()}
    is_zip = not isinstance(model, hf.BertModel)  # IndoBERT predates PyTorch 1.6.
    torch.save(state, directory / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    (directory / "config.json").write_text(
        json.dumps(model.config.to_dict() | (extra_config or {}))
    )
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "Ba", *SYLLABLES]
    (directory / "vocab.txt").write_text("\n".join(pieces + [f"##{s}" for s in SYLLABLES]))
    (directory / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lower_case}))
    return directory


def write_random_encoder(directory, model_type):
    """Write a one-layer encoder whose WordPiece vocabulary is `SYLLABLES`."""
    torch.manual_seed(0)
    pieces = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *SYLLABLES]
    pieces += [f"##{syllable}" for syllable in SYLLABLES]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    hf.BertTokenizer(vocabulary, model_max_length=32).save_pretrained(directory)
    config = hf.AutoConfig.for_model(
        model_type,
        vocab_size=len(pieces),
        pad_token_id=1,
        max_position_embeddings=34,
        initializer_range=0.2,
        **SMALL_CONFIG | {"num_hidden_layers": 1},
    )
    hf.AutoModel.from_config(config).save_pretrained(directory)
    return directory
