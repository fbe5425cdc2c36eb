"""The output files of a grid: CSV tables, and a report in three formats."""

from typing import Any

from electra_jax.common.reporting import Heading, Paragraph, Plot
from electra_jax.common.storage import StoragePath
from electra_jax.corpus.files.tables import FORMULA_PATTERN, write_table
from electra_jax.corpus.nli.report import format_markdown
from electra_jax.eval.analysis import Analysis
from electra_jax.eval.documents import DOCUMENT_FILES, write_documents
from electra_jax.eval.records import TrialRecord
from electra_jax.eval.sections import build_report_blocks
from electra_jax.eval.trials import Trial, TrialGrid

LEADING_COLUMNS = {
    "results": ("model", "percent", "seed", "test_loss", "test_accuracy"),
    "summary": ("model", "degradation_speed"),
    "table": ("model", "data", "percent"),
    "comparisons": ("percent", "model", "data", "other_model", "other_data"),
    "curves": ("model", "data", "percent", "seed", "epoch"),
}
REPORT_FILES = (*(f"{name}.csv" for name in LEADING_COLUMNS), *DOCUMENT_FILES)


def write_report(
    output_directory: StoragePath,
    grid: TrialGrid,
    records: dict[Trial, TrialRecord],
    recipe_version: int,
) -> dict[str, Any]:
    analysis = Analysis(grid, records, recipe_version)
    for name, rows in analysis.tables.items():
        columns = [*dict.fromkeys([*LEADING_COLUMNS[name], *(key for row in rows for key in row)])]
        if rows and not any("test_accuracy" in row for row in rows):  # Regression has none.
            columns = [column for column in columns if column != "test_accuracy"]
        cells = [[_escape_formula(row.get(column, "")) for column in columns] for row in rows]
        write_table(output_directory / f"{name}.csv", columns, cells)
    overview, details = build_report_blocks(analysis)
    write_documents(output_directory, grid.recipe.title, [*overview, *details])
    shard_trials = set(grid.list_shard_trials())
    console_blocks = (b for b in overview if not isinstance(b, Heading | Plot | Paragraph))
    return {
        **analysis.tables,
        "failed": {t.name: error for t, error in analysis.errors.items() if t in shard_trials},
        "overview": format_markdown(console_blocks),
        "waiting": len(grid.trials) - len(records),
    }


def _escape_formula(value: Any) -> Any:
    # The spreadsheet mode of `write_table` would add a byte-order mark to the first column's name.
    return f"'{value}" if isinstance(value, str) and FORMULA_PATTERN.match(value) else value
