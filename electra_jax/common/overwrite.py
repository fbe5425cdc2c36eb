"""Deletion of a previous run's outputs, which never removes a file that the user added."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from electra_jax.common.errors import UserError
from electra_jax.common.locks import resolve_name
from electra_jax.common.storage import PathLike, StoragePath, to_path_list

# The path of each file that a command writes inside an output directory, from that directory on.
GENERATED_PATH = re.compile(
    r"(language_model/)?("
    r"(model|generator|tokenizer)/(README\.md|(model|head)\.safetensors"
    r"|(config|vocab|tokenizer|tokenizer_config)\.json)"
    r"|tokens/(cache\.json|(tokens|token_counts|line_bounds|document_(bounds|hashes))\.bin)"
    r"|logs/(events\.out\.tfevents\.\d+|plugins/profile/.+)"
    r"|checkpoints/\d+[^/]*/.+"
    r")|(.+/)?(\.partial-.+|\.DS_Store)"
)


def delete_outputs(
    outputs: Sequence[StoragePath], inputs: Mapping[str, Iterable[PathLike]]
) -> None:
    """Delete `outputs`, or raise `UserError` before any deletion if they hold other data."""
    existing = [output for output in outputs if output.exists()]
    for output in existing:
        for name, paths in inputs.items():
            prefix = f"{resolve_name(output)}/"
            if any(f"{resolve_name(path)}/".startswith(prefix) for path in to_path_list(paths)):
                raise UserError(f"--overwrite would delete {name}, in {output}. Change --out.")
        for relative_path in _list_files(output) if output.is_dir() else ():
            if not GENERATED_PATH.fullmatch(relative_path):
                raise UserError(
                    f"--overwrite would delete {output.parent / relative_path}, which electra-jax "
                    "did not write. Move that file, or choose another --out."
                )
    # Files first: metrics.json marks a run as finished, and must not outlive its model.
    for output in sorted(existing, key=lambda output: output.is_dir()):
        output.rmtree() if output.is_dir() else output.unlink()


def _list_files(path: StoragePath) -> Iterator[str]:
    if not path.is_dir():
        yield path.name
        return
    for child in path.iterdir():
        yield from (f"{path.name}/{relative_path}" for relative_path in _list_files(child))
