"""The tables of a report, rounded for display, with published scores beside the measured ones."""

from collections.abc import Iterable
from dataclasses import dataclass

from electra_jax.common.reporting import DataTable
from electra_jax.eval.analysis import SPLITS, ResultRow
from electra_jax.eval.scoring import Scoring

COLUMN_LABELS = {
    "training_examples": "training rows",
    "valid_loss": "valid loss",
    "test_loss": "test loss",
    "degradation_percentage": "degradation %",
    "degradation_speed": "degradation speed",
    "gain_per_tenfold": "gain per tenfold data",
    "tuning": "selected setting",
    "at_chance": "runs at chance",
}
PERCENT_COLUMNS = ("degradation_percentage", "degradation_speed")


@dataclass(frozen=True)
class TableFormatter:
    decimals: int
    show_dataset: bool
    show_size: bool
    scoring: Scoring

    @property
    def key_labels(self) -> list[str]:
        return ["data"] * self.show_dataset + ["size"] * self.show_size

    def format_keys(self, row: ResultRow) -> list[str]:
        return [row["data"]] * self.show_dataset + [f"{row['percent']:g}%"] * self.show_size

    def format_name(self, name: str, dataset: str) -> str:
        return f"{name}, {dataset}" if self.show_dataset else name

    def build_score_table(self, rows: list[ResultRow]) -> DataTable:
        """Show the main scores, and those that the paper reports or else the test loss."""
        scoring = self.scoring
        tests = ["test_loss", *(f"test_{name}" for name in scoring.names)]
        scores = ["valid_loss", *["valid_accuracy"] * ("accuracy" in scoring.names), *tests]
        published = [name for name in scores if any(f"printed_{name}" in row for row in rows)]
        selected = {"test_accuracy", "test_pearson", f"test_{scoring.tuning_metric}"}
        selected |= {*(published or ["test_loss"])}
        notes = [name for name in ("tuning", "at_chance") if any(row.get(name) for row in rows)]
        return self._build_table(rows, [name for name in scores if name in selected] + notes)

    def build_degradation_table(self, rows: list[ResultRow]) -> DataTable:
        difference = f"{self.scoring.degradation_metric}_degradation"
        columns = ["training_examples", difference, "degradation_percentage"]
        return self._build_table([row for row in rows if row["percent"] < 100], columns)

    def build_speed_table(self, rows: list[ResultRow]) -> DataTable:
        labels = self._label_columns(rows, ["degradation_speed", "gain_per_tenfold"])
        cells = [
            [self.format_name(row["model"], row["data"]), *self._format_values(row, labels)]
            for row in rows
        ]
        return DataTable(["model", *labels.values()], cells)

    def build_comparison_table(self, rows: list[ResultRow]) -> DataTable:
        difference_label = f"points of test {self.scoring.describe_scaled(self.scoring.metric)}"
        labels = ["higher", "lower", difference_label, "adjusted p", "significant"]
        cells = [
            [
                *[f"{row['percent']:g}%"] * self.show_size,
                self.format_name(row["model"], row["data"]),
                self.format_name(row["other_model"], row["other_data"]),
                self._format_value(row, "difference"),
                format(row["adjusted_p"], ".3f" if row["adjusted_p"] >= 1e-3 else ".0e"),
                "yes" if row["real"] else "no" if row["seeds"] > 1 else "one seed",
            ]
            for row in rows
        ]
        return DataTable(["size"] * self.show_size + labels, cells)

    def _build_table(self, rows: list[ResultRow], columns: list[str]) -> DataTable:
        labels = self._label_columns(rows, columns)
        cells = [[r["model"], *self.format_keys(r), *self._format_values(r, labels)] for r in rows]
        return DataTable(["model", *self.key_labels, *labels.values()], cells)

    def _format_values(self, row: ResultRow, columns: Iterable[str]) -> list[str]:
        return [self._format_value(row, column) for column in columns]

    def _format_value(self, row: ResultRow, column: str) -> str:
        value = row.get(column)
        if value is None or isinstance(value, str):
            return value or ""
        if column.endswith(("examples", "loss")):
            return f"{value:.4f}" if column.endswith("loss") else f"{value:,}"
        scale = 1 if column.endswith(PERCENT_COLUMNS) else 100
        text = f"{scale * value:z.{self.decimals}f}"
        if f"{column}_low" in row:
            text += f" [{scale * row[f'{column}_low']:z.1f}, {scale * row[f'{column}_high']:z.1f}]"
        return text

    def _label_columns(self, rows: list[ResultRow], columns: list[str]) -> dict[str, str]:
        """Map `columns` to their labels, each followed by its published column, if any."""
        all_labels, labels = dict(COLUMN_LABELS), {}
        for name in self.scoring.names:
            description = self.scoring.describe_scaled(name)
            all_labels |= {f"{split}_{name}": f"{split} {description}" for split in SPLITS}
            all_labels[f"{name}_degradation"] = f"{description} degradation"
        for column in columns:
            labels[column] = all_labels[column]
            if any(f"printed_{column}" in row for row in rows):
                labels[f"printed_{column}"] = "published"
        return labels
