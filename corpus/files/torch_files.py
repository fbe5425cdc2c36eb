"""Read the tensors of a `torch.save` file as data. No code that its pickle names is run."""

import math
import mmap
import pickle
import pickletools
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from electra_jax.common.errors import UserError, import_extra

ZIP_SIGNATURE = b"PK\x03\x04"
# The first two pickles of the format that PyTorch wrote before 1.6.
LEGACY_HEADER = 0x1950A86A20F9469CFC6C, 1001
_STORAGE_DTYPES: dict[str, Any] = {
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": ml_dtypes.bfloat16,
    "torch.LongStorage": "<i8",
    "torch.IntStorage": "<i4",
    "torch.ShortStorage": "<i2",
    "torch.CharStorage": "i1",
    "torch.ByteStorage": "u1",
    "torch.BoolStorage": "?",
}
# fastai's `Learner.save` adds the optimizer's state, which names these. They become placeholders.
_OPTIMIZER_GLOBALS = (
    "fastcore.foundation.L",
    "numpy.dtype",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
)
# The dtype and element count of each storage key.
type _StorageLayouts = dict[str, tuple[np.dtype, int]]


def read_torch_file(path: Path) -> dict[str, np.ndarray]:
    """Return the state dict in `path`, or the one under its key "model", as float32 arrays."""
    with path.open("rb") as stream:
        is_zip = stream.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE
    try:
        return _read_zip_format(path) if is_zip else _read_legacy_format(path)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # A corrupt pickle can raise nearly anything.
        raise UserError(f"{path} is corrupt, or contains more than weights.") from error


def convert_to_safetensors(torch_file: Path, output_file: Path) -> None:
    save_file(read_torch_file(torch_file), output_file, metadata={"format": "pt"})


def _read_zip_format(path: Path) -> dict[str, np.ndarray]:
    torch = import_extra("torch", "torch", f"Reading {path.name}")
    with torch.serialization.safe_globals([(_Placeholder, name) for name in _OPTIMIZER_GLOBALS]):
        state = torch.load(path, map_location="cpu", weights_only=True)
    state = state.get("model", state)
    return {name: value.detach().float().contiguous().numpy() for name, value in state.items()}


def _read_legacy_format(path: Path) -> dict[str, np.ndarray]:
    """Read the non-zip format, which `torch.load` rejects under `weights_only=True`.

    It has five pickles: a magic number, a version, system information, the object, and the list of
    storage keys. Each storage follows, as a little-endian 64-bit element count and the elements.
    """
    with path.open("rb") as stream:
        # Unlike a file, a map allocates no more than its size for a read of a corrupt length.
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    layouts: _StorageLayouts = {}
    if tuple(_load_pickle(content, layouts) for _ in range(2)) != LEGACY_HEADER:
        raise ValueError("The header is not PyTorch's.")
    _, state, storage_keys = (_load_pickle(content, layouts) for _ in range(3))
    offset = content.tell()
    storages: dict[str, np.ndarray] = {}
    for key in storage_keys:
        dtype, element_count = layouts[key]
        if int.from_bytes(content[offset : offset + 8], "little") != element_count:
            raise ValueError(f"Storage {key} does not have its declared {element_count} elements.")
        storages[key] = np.frombuffer(content, dtype, element_count, offset + 8)
        offset += 8 + storages[key].nbytes
    state = state.get("model", state)
    return {name: _copy_tensor(view, storages[view.storage.key]) for name, view in state.items()}


def _load_pickle(content: mmap.mmap, layouts: _StorageLayouts) -> Any:
    # The unpickler allocates whatever a length or a memo index asks for. `genops` checks lengths.
    start = content.tell()
    stream: Any = content
    for opcode, argument, _ in pickletools.genops(stream):
        if opcode.name.endswith("PUT") and (argument or 0) > content.tell():
            raise pickle.UnpicklingError(f"The memo index {argument} is out of range.")
    content.seek(start)
    return _LegacyUnpickler(stream, layouts).load()


class _StorageReference(NamedTuple):
    key: str
    offset: int


class _TensorView(NamedTuple):
    """The offset and the strides count elements."""

    storage: _StorageReference
    offset: int
    shape: Sequence[int]
    strides: Sequence[int]


def _copy_tensor(view: _TensorView, storage: np.ndarray) -> np.ndarray:
    element_count = math.prod(view.shape)
    if element_count == 0:
        return np.zeros(view.shape, np.float32)
    # NumPy's bounds check overflows on large strides, so this one uses Python's integers.
    first_index = view.storage.offset + view.offset
    axes = zip(view.shape, view.strides, strict=True)
    last_index = first_index + sum((size - 1) * stride for size, stride in axes)
    has_negative_value = min(first_index, *view.shape, *view.strides, 0) < 0
    if has_negative_value or max(last_index + 1, element_count) > len(storage):
        raise ValueError(f"{view} exceeds its storage of {len(storage)} elements.")
    byte_strides = [stride * storage.itemsize for stride in view.strides]
    elements = storage[first_index:].view(f"V{storage.itemsize}")
    array = np.lib.stride_tricks.as_strided(elements, view.shape, byte_strides)
    return array.view(storage.dtype).astype(np.float32, order="C")


class _LegacyUnpickler(pickle.Unpickler):
    """Resolves the globals of a state dict to inert placeholders, and rejects all others."""

    def __init__(self, stream: Any, layouts: _StorageLayouts) -> None:
        super().__init__(stream, encoding="utf-8", errors="replace")
        self._layouts = layouts

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it receives, so each call returns a new or an
        # immutable object.
        qualified_name = f"{module}.{name}"
        if qualified_name in _STORAGE_DTYPES:
            return qualified_name
        if qualified_name == "collections.OrderedDict":
            return OrderedDict
        if qualified_name in ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"):
            return lambda *arguments: _TensorView(*arguments[:4])
        if qualified_name == "torch._utils._rebuild_parameter":
            return lambda tensor, *_: tensor
        if qualified_name in (*_OPTIMIZER_GLOBALS, "_codecs.encode"):
            return type(name, (_Placeholder,), {})
        raise pickle.UnpicklingError(f"The file names {qualified_name}, which was not run.")

    def persistent_load(self, persistent_id: Any) -> _StorageReference:
        id_type, storage_type, key, _device, element_count, storage_view = persistent_id
        if id_type != "storage":
            raise pickle.UnpicklingError(f"The persistent id has type {id_type}, not storage.")
        self._layouts.setdefault(key, (np.dtype(_STORAGE_DTYPES[storage_type]), element_count))
        return _StorageReference(key, storage_view[1] if storage_view else 0)


class _Placeholder:
    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass
