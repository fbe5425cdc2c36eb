"""`ExampleEncoder` against the tokenizers library's own truncation."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, processors

from electra_jax.data import encoding
from electra_jax.data.encoding import ExampleEncoder, InputFormat
from electra_jax.data.tokenizer import load_vocabulary
from tests.samples import generate_sentence

STORED_MODEL = Path(__file__).parents[1] / "stored/1/start"
POST_PROCESSORS = {
    "stored": None,
    "bert": processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
    "roberta": processors.RobertaProcessing(("[SEP]", 3), ("[CLS]", 2)),
}


@pytest.mark.parametrize("text_count", [1, 2])
@pytest.mark.parametrize("max_length", [16, 17])
@pytest.mark.parametrize("post_processor", POST_PROCESSORS)
def test_ids_equal_longest_first_truncation(post_processor, max_length, text_count, monkeypatch):
    monkeypatch.setattr(encoding, "CHARACTERS_PER_BLOCK", 300)
    vocabulary = load_vocabulary(STORED_MODEL)
    if POST_PROCESSORS[post_processor]:
        vocabulary.tokenizer.post_processor = POST_PROCESSORS[post_processor]
    reference = Tokenizer.from_str(vocabulary.tokenizer.to_str())
    reference.enable_truncation(max_length, strategy="longest_first")
    rng = np.random.default_rng(max_length)
    texts = [tuple(generate_sentence(rng, 0, 8) for _ in range(text_count)) for _ in range(300)]
    expected = [reference.encode(*example) for example in texts]

    actual = ExampleEncoder(vocabulary, InputFormat(max_length))(texts)
    assert actual.lengths.tolist() == [len(item) for item in expected]
    assert actual.input_ids.tolist() == [token for item in expected for token in item.ids]
    assert actual.token_type_ids.tolist() == [value for item in expected for value in item.type_ids]


def test_prompt_and_text_length_follow_published_template(vocabulary):
    first, prompt, second = "bada " * 9, "de ga", "kila " * 9
    first_ids, prompt_ids, second_ids = (
        vocabulary.tokenizer.encode(text, add_special_tokens=False).ids
        for text in (first, prompt, second)
    )
    cls, sep = vocabulary.get_special_id("cls"), vocabulary.get_special_id("sep")
    actual = ExampleEncoder(vocabulary, InputFormat(64, 5, prompt))([(first, second)])
    expected = [cls, *first_ids[:5], sep, *prompt_ids, sep, *second_ids[:5], sep]
    assert actual.input_ids.tolist() == expected
    assert actual.token_type_ids.tolist() == [0] * 7 + [1] * (len(prompt_ids) + 7)


@pytest.mark.slow
def test_long_pair_adds_little_peak_memory():
    program = f"""
import pathlib, resource
from electra_jax.data.encoding import ExampleEncoder, InputFormat
from electra_jax.data.tokenizer import load_vocabulary
vocabulary = load_vocabulary(pathlib.Path({str(STORED_MODEL)!r}))
initial_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for input_format in InputFormat(128), InputFormat(128, 40, "de"):
    ExampleEncoder(vocabulary, input_format)([("bada kila " * 1000,) * 2])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / initial_peak)
"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) < 1.2
