"""The block types of a report, and its HTML rendering. page.html matches their class names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

from electra_jax.common.reporting.figures import encode_data_uri
from electra_jax.common.storage import PathLike, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NUMERIC_CELL = re.compile(r"[-+−]?\.?\d[-+−–±%×x.,e\d\s()\[\]]*(to [-\d.%)\]]+)?|[-–—]?|n/a")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Verdict:
    text: str
    is_positive: bool


@dataclass(frozen=True)
class DataTable:
    """Cells are converted with `str`, and numeric columns are right-aligned."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def find_numeric_columns(self) -> set[int]:
        return set(range(1, len(self.columns))) - {
            index
            for row in self.rows
            for index, cell in enumerate(row)
            if cell is not None and not NUMERIC_CELL.fullmatch(str(cell))
        }


@dataclass(frozen=True)
class Plot:
    figure: "Figure"
    """Created by `create_figure`."""
    caption: str


Block = Heading | Paragraph | Verdict | DataTable | Plot


def write_page(path: PathLike, title: str, blocks: Iterable[Block]) -> None:
    """Write `blocks` to `path` as HTML with inline styles and plots. All text is escaped."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = environment.from_string(source, globals={"encode_data_uri": encode_data_uri})
    typed_blocks = [(type(block).__name__, block) for block in blocks]
    write_text(path, template.render(title=title, blocks=typed_blocks))
