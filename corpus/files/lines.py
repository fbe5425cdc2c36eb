"""Read the lines of a UTF-8 file, which may be compressed."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from electra_jax.common.errors import UserError

# In characters, for one line, cell or JSON record. Our choice: several long novels.
MAX_RECORD_LENGTH = 10_000_000
OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ENCODING_HINT = 'Save it as UTF-8 text (in Excel, as "CSV UTF-8").'
ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def get_extension(file: Path) -> str:
    """Return the lowercase extension of `file`, ignoring a compression suffix."""
    return (Path(file.stem) if file.suffix.lower() in OPENERS else file).suffix.lower()


def require_rereadable(file: Path) -> None:
    """Raise `UserError` for a broken link, a pipe or a device. Readers open `file` repeatedly."""
    if file.is_symlink() and not file.exists():
        raise UserError(f"{file} is a broken symbolic link. Restore its target, or delete it.")
    if file.exists() and not (file.is_file() or file.is_dir()):
        raise UserError(
            f"{file} is a pipe or a device, and pipes are not read. "
            "Save the data to a file, and pass that file's path."
        )


def open_text(file: Path, mode: str, encoding: str, errors: str = "strict") -> IO[str]:
    """Open `file` with the compression that its suffix names, and no newline translation."""
    opener = OPENERS.get(file.suffix.lower(), open)
    return opener(file, mode, encoding=encoding, errors=errors, newline="")


def read_chunks(file: Path, max_length: int) -> Iterator[str]:
    """Yield the lines of `file` with their endings, splitting those longer than `max_length`."""
    require_rereadable(file)
    try:
        try:
            with open_text(file, "rt", "utf-8-sig") as stream:
                while chunk := stream.readline(max_length):
                    yield chunk
        except UnicodeDecodeError:
            raise UserError(f"{_describe_invalid_byte(file)}. {ENCODING_HINT}") from None
    except FileNotFoundError:
        raise UserError(f"{file} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise UserError(f"{file} is a directory. Pass the path of one file.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"{file} cannot be read: {error}. Copy or download it again.") from None


def _describe_invalid_byte(file: Path) -> str:
    """Locate the first byte that is not UTF-8. The decoder's error has only a buffer offset."""
    line_number = 1
    with open_text(file, "rt", "utf-8-sig", "surrogateescape") as stream:
        while chunk := stream.readline(MAX_RECORD_LENGTH):
            if match := ESCAPED_BYTE.search(chunk):
                prefix = chunk[: match.start()][-30:]
                position = f"after {prefix!r}" if prefix else "at its start"
                return f"{file}, line {line_number}, is not UTF-8 text {position}"
            line_number += chunk[-1] in "\r\n"
    return f"{file} is not UTF-8 text"


def read_lines(file: Path) -> Iterator[str]:
    """Yield the complete lines of `file`, with their endings."""
    for line_number, line in enumerate(read_chunks(file, MAX_RECORD_LENGTH + 1), 1):
        if len(line) > MAX_RECORD_LENGTH:
            raise UserError(
                f"{file}, line {line_number}, is longer than the limit of {MAX_RECORD_LENGTH:,} "
                "characters. Put each paragraph or row on a separate line."
            )
        yield line


def take_characters(chunks: Iterable[str], character_count: int) -> Iterator[str]:
    """Yield `chunks` until their total length reaches `character_count`."""
    for chunk in chunks:
        yield chunk
        if (character_count := character_count - len(chunk)) <= 0:
            return


def read_head(file: Path, character_count: int = 100_000) -> list[str]:
    """Return the first lines of `file`, about `character_count` in all, for format detection."""
    chunks = take_characters(read_chunks(file, character_count), character_count)
    first_line = next(chunks, "")
    # UTF-16 without a byte-order mark can be valid UTF-8.
    if first_line.count("\0") > max(1, len(first_line) // 4):
        raise UserError(f"{file}, line 1, is not UTF-8 text. {ENCODING_HINT}")
    return [first_line, *chunks] if first_line else []


def format_line_numbers(line_numbers: Sequence[int]) -> str:
    """Return "line 4" or "lines 4, 9", with at most ten of `line_numbers`."""
    listing = ", ".join(map(str, line_numbers[:10]))
    return f"line{'s' * (len(line_numbers) > 1)} {listing}{', ...' * (len(line_numbers) > 10)}"
