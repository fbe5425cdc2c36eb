"""Files in the format of PyTorch before 1.6, which `torch.save` can still write."""

import os
import random
import sys
from pathlib import Path

import numpy as np
import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.torch_files import read_torch_file
from tests.corpus.paraphrase.test_local_translator import TEXTS, save_tiny_model

pytestmark = pytest.mark.slow  # Importing torch takes seconds.
torch = pytest.importorskip("torch")
DTYPES = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 bool"


def save_legacy(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


def test_random_views_of_every_dtype_equal_torch(tmp_path, monkeypatch):
    rng, generator = random.Random(0), torch.Generator().manual_seed(0)
    state = torch.nn.BatchNorm1d(3).state_dict(keep_vars=True)
    for dtype in DTYPES.split():
        base = (torch.randn(4, 5, 6, generator=generator) * 20).to(getattr(torch, dtype))
        for index in range(8):
            slices = tuple(slice(rng.randrange(5), None, rng.randint(1, 2)) for _ in range(3))
            state[f"{dtype}.{index}"] = base[slices].permute(rng.sample(range(3), 3))
    state["position_ids"] = torch.arange(7).expand(1, -1)
    path = save_legacy(state, tmp_path / "weights.bin")
    monkeypatch.setitem(sys.modules, "torch", None)
    actual = read_torch_file(path)
    monkeypatch.undo()
    assert list(actual) == list(state)
    for name, tensor in state.items():
        np.testing.assert_array_equal(actual[name], tensor.detach().float().numpy(), strict=True)


def test_pickle_that_names_other_code_is_refused_and_not_run(tmp_path):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    path = save_legacy({"weight": CreatesDirectory()}, tmp_path / "weights.bin")
    with pytest.raises(UserError, match="more than weights"):
        read_torch_file(path)
    assert not (tmp_path / "created").exists()


def test_truncated_file_and_out_of_bounds_view_are_refused(tmp_path):
    path = save_legacy({"weight": torch.arange(100.0)[77:]}, tmp_path / "weights.bin")
    content = path.read_bytes()
    offset_77, offset_78 = b"QK" + bytes([77]), b"QK" + bytes([78])
    assert content.count(offset_77) == 1
    truncations = [content[:length] for length in range(0, len(content), 13)]
    for corrupt in [*truncations, content[:-1], content.replace(offset_77, offset_78)]:
        path.write_bytes(corrupt)
        with pytest.raises(UserError, match="is corrupt"):
            read_torch_file(path)


@pytest.mark.parametrize(
    ("original", "corrupt"),
    [
        # A stride of 2**60 elements, with which the offset of the fifth element overflows to 0.
        (b"K\x03\x85", b"\x8a\x08" + (2**60).to_bytes(8, "little") + b"\x85"),
        (b"K\x03\x85", b"J" + (-1).to_bytes(4, "little", signed=True) + b"\x85"),
        (b"weightq\x01", b"weightr" + (2**24).to_bytes(4, "little")),  # A memo index.
        (b"X\x06\0\0\0weight", b"\x8e" + (2**60).to_bytes(8, "little")),  # A length.
        ((100).to_bytes(8, "little"), (99).to_bytes(8, "little")),  # The storage's element count.
    ],
)
def test_corrupt_stride_or_size_is_refused(tmp_path, original, corrupt):
    path = save_legacy({"weight": torch.arange(100.0)[7:20:3]}, tmp_path / "weights.bin")
    assert path.read_bytes().count(original) == 1
    path.write_bytes(path.read_bytes().replace(original, corrupt))
    with pytest.raises(UserError, match="is corrupt"):
        read_torch_file(path)


@pytest.mark.filterwarnings("ignore:Recommended")
def test_legacy_marian_model_translates_like_its_safetensors(tmp_path):
    from transformers import AutoModelForSeq2SeqLM, GenerationConfig

    from electra_jax.corpus.paraphrase.local_translator import Language, LocalTranslator

    def translate_texts():
        translator = LocalTranslator(str(directory), Language.get("id"), Language.get("en"))
        return list(translator.translate(TEXTS))

    directory = Path(save_tiny_model(tmp_path / "marian", "marian"))
    default_translations = translate_texts()
    GenerationConfig.from_pretrained(directory, no_repeat_ngram_size=1).save_pretrained(directory)
    expected = translate_texts()
    assert expected != default_translations
    state = AutoModelForSeq2SeqLM.from_pretrained(directory).state_dict()
    save_legacy(state, directory / "pytorch_model.bin")
    (directory / "model.safetensors").unlink()
    assert translate_texts() == expected
