"""The sections of a sweep's report, as page blocks."""

from collections import Counter
from itertools import product
from operator import itemgetter
from statistics import fmean

from electra_jax.common.reporting import Block, DataTable, Heading, Paragraph, Verdict
from electra_jax.eval import plots
from electra_jax.eval.analysis import Analysis, ResultRow
from electra_jax.eval.grouping import group_by
from electra_jax.eval.records import TrialRecord
from electra_jax.eval.scoring import Scoring
from electra_jax.eval.tables import TableFormatter
from electra_jax.eval.trials import get_nondefault_settings
from electra_jax.eval.uncertainty import ALPHA, RESAMPLE_COUNT

ALWAYS_LISTED_SETTINGS = ("head", "epochs", "steps", "batch_size", "learning_rate")


def build_report_blocks(analysis: Analysis) -> tuple[list[Block], list[Block]]:
    """Return the overview, whose tables the command also prints, and the details."""
    grid, recipe, tables = analysis.grid, analysis.grid.recipe, analysis.tables
    rows_by_scoring = analysis.group_by_scoring(tables["table"])
    layout = recipe.decimals, len(grid.datasets) > 1, len(grid.percents) > 1
    formatters = {scoring: TableFormatter(*layout, scoring) for scoring in rows_by_scoring}
    overview: list[Block] = [Paragraph(" ".join(recipe.about.split()))] if recipe.about else []
    overview += [Verdict(warning, is_positive=False) for warning in _list_warnings(analysis)]
    for formatter in formatters.values():
        overview += _build_ranking_section(analysis, formatter)
    overview.append(Heading("Scores"))
    for scoring, rows in rows_by_scoring.items():
        marked_rows = [row | {"at_chance": _describe_chance_count(analysis, row)} for row in rows]
        overview.append(formatters[scoring].build_score_table(marked_rows))
    for dataset, (scoring, rows) in product(grid.datasets, rows_by_scoring.items()):
        overview += _build_plot_section(analysis, dataset, scoring, rows)
    if "summary" in tables and len(grid.percents) > 1:
        for formatter in formatters.values():
            overview += _build_degradation_section(analysis, formatter)
    details: list[Block] = [Heading("Paired tests")] if tables["comparisons"] else []
    for scoring, comparisons in analysis.group_by_scoring(tables["comparisons"]).items():
        details.append(formatters[scoring].build_comparison_table(comparisons))
    if counts := Counter((trial.row, error) for trial, error in analysis.errors.items()):
        cells = [[row, count, error] for (row, error), count in counts.items()]
        details += [Heading("Failed runs"), DataTable(["model", "runs", "error"], cells)]
    details += [Heading("Method"), Paragraph(_describe_method(analysis))]
    return overview, [*details, _build_model_table(analysis), _build_dataset_table(analysis)]


def _list_warnings(analysis: Analysis) -> list[str]:
    grid, failed_count, warnings = analysis.grid, len(analysis.errors), []
    if missing_count := len(grid.trials) - len(analysis.finished):
        warnings.append(
            f"{missing_count} of {len(grid.trials)} runs are missing: {failed_count} failed and "
            f"{missing_count - failed_count} are pending. The results use the finished runs."
        )
    if any(map(grid.validates_on_test, grid.datasets)):
        warnings.append(
            "As published, the test rows are also the validation rows. Any epoch or setting was "
            "selected on the rows that are scored here, so the scores are optimistic."
        )
    warnings += _describe_copies(analysis, removed=False)
    if grid.seed_count == 1:
        warnings.append(
            "With one seed, the intervals include only the variance from test rows, and no "
            "difference counts as significant. Run again with --seeds 3 or more."
        )
    groups = analysis.scored_groups
    if models := [group.row for group in groups if any(map(_is_at_chance, group.records.values()))]:
        warnings.append(
            f"Some runs ended at chance: {', '.join(dict.fromkeys(models))}. They were not "
            "restarted, and their scores are in the means. The table of scores counts them."
        )
    return warnings + _describe_uninformative_models(analysis)


def _is_at_chance(record: TrialRecord) -> bool:
    return record.get("at_chance", False)


def _describe_chance_count(analysis: Analysis, row: ResultRow) -> str:
    records = analysis.groups[row["model"], row["data"], row["percent"]].records
    count = sum(map(_is_at_chance, records.values()))
    return f"{count} of {len(records)}" if count else ""


def _describe_uninformative_models(analysis: Analysis) -> list[str]:
    """Name the models that do not beat a constant prediction at the largest size."""
    percent, warnings = analysis.grid.percents[0], []
    largest = [r for r in analysis.tables["table"] if r["seeds"] and r["percent"] == percent]
    for scoring, rows in analysis.group_by_scoring(largest).items():
        metric = "accuracy" if scoring.is_classification else scoring.metric
        if metric == "accuracy":
            reference = "the majority class"
            models = [r["model"] for r in rows if r["test_accuracy_low"] <= r["majority_accuracy"]]
        else:
            reference = f"zero in {scoring.describe(metric)}"
            models = [row["model"] for row in rows if row[f"test_{metric}_low"] <= 0]
        if models:
            text = f"Not significantly above {reference}: {', '.join(dict.fromkeys(models))}."
            if "summary" in analysis.tables:
                subject = "Accuracy" if metric == "accuracy" else "The score"
                text += (
                    f" {subject} cannot drop from that level, so a low degradation is meaningless."
                )
            warnings.append(text)
    return warnings


def _describe_copies(analysis: Analysis, removed: bool) -> list[str]:
    """Describe each data set whose copies of evaluation rows were `removed`, or were retained."""
    counts_by_dataset = {
        trial.dataset: record["evaluation_copies"]
        for trial, record in analysis.finished.items()
        if "evaluation_copies" in record
    }
    outcome = "They were removed." if removed else "They were kept, so the scores are optimistic."
    descriptions = []
    for name, counts in counts_by_dataset.items():
        valid_count = 0 if analysis.grid.validates_on_test(name) else counts["valid"]
        if counts["removed"] == removed and (counts["train"] or valid_count):
            descriptions.append(
                f"{analysis.grid.datasets[name].train}: {counts['train']:,} training and "
                f"{valid_count:,} validation row(s) repeat an evaluation row. {outcome}"
            )
    return descriptions


def _select_rows(analysis: Analysis, table_name: str, scoring: Scoring) -> list[ResultRow]:
    return analysis.group_by_scoring(analysis.tables[table_name]).get(scoring, [])


def _build_ranking_section(analysis: Analysis, formatter: TableFormatter) -> list[Block]:
    """List the best model for each data set and size, and which others it significantly beats."""
    scoring = formatter.scoring
    comparisons, column = _select_rows(analysis, "comparisons", scoring), f"test_{scoring.metric}"
    if not comparisons or analysis.grid.seed_count == 1:
        return []
    get_key = itemgetter("percent", "data", "model", "other_data", "other_model")
    significant = {get_key(row) for row in comparisons if row["real"]}
    scored_rows = [row for row in _select_rows(analysis, "table", scoring) if row["seeds"]]
    cells = []
    for (dataset, percent), rows in group_by(scored_rows, itemgetter("data", "percent")).items():
        best, *others = (row["model"] for row in sorted(rows, key=lambda row: -row[column]))
        if others:
            worse = [m for m in others if (percent, dataset, best, dataset, m) in significant]
            tied = [name for name in others if name not in worse]
            cells.append([*formatter.format_keys(rows[0]), best, ", ".join(worse), ", ".join(tied)])
    description = scoring.describe(scoring.metric)
    title = f"Significant differences in test {description}, over seeds and test rows"
    verdict = Verdict(f"{title}: {len(significant)} of {len(comparisons)}.", bool(significant))
    labels = ["highest score", "significantly above", "not significantly above"]
    return [verdict, DataTable([*formatter.key_labels, *labels], cells)] if cells else [verdict]


def _build_plot_section(
    analysis: Analysis, dataset: str, scoring: Scoring, rows: list[ResultRow]
) -> list[Block]:
    grid, tables = analysis.grid, analysis.tables
    rows = [row for row in rows if row["data"] == dataset and row["seeds"]]
    if not rows:
        return []
    blocks: list[Block] = [plots.plot_scores(rows, scoring)] if len(grid.percents) > 1 else []
    if "summary" in tables and any("degradation_percentage" in row for row in rows):
        if len({row["family"] for row in rows}) < len({row["model"] for row in rows}):
            caption = "Each model family's mean degradation, as in Figure 2 of Cruz et al."
            blocks.append(plots.plot_degradation(rows, scoring, "family", caption))
        caption = "Each model's degradation, as in Figure 3 of Cruz et al."
        blocks.append(plots.plot_degradation(rows, scoring, "model", caption))
    key = dataset, grid.percents[0]
    curves = _select_rows(analysis, "curves", scoring)
    curves = [row for row in curves if (row["data"], row["percent"]) == key]
    if "summary" not in tables and any(row["epoch"] > 1 for row in curves):
        blocks.append(plots.plot_validation_curves(curves, scoring))
    title = f"Curves: {dataset}" if len(grid.datasets) > 1 else "Curves"
    return [Heading(title), *blocks] if blocks else []


def _build_degradation_section(analysis: Analysis, formatter: TableFormatter) -> list[Block]:
    scoring = formatter.scoring
    summary, table = (_select_rows(analysis, name, scoring) for name in ("summary", "table"))
    text = (
        "Speed is the standard deviation of a model's degradation percentages (Cruz et al. 2020). "
        "It ignores their order and their mean, so read it with the gain: the points of "
        f"{scoring.describe_scaled(scoring.degradation_metric)} added by ten times as much data."
    )
    blocks: list[Block] = [Heading("Degradation"), formatter.build_degradation_table(table)]
    blocks += [Heading("Degradation speed"), Paragraph(text), formatter.build_speed_table(summary)]
    complete_rows = [row for row in summary if row["degradation_speed"] is not None]
    percents, cells = analysis.grid.percents[1:], []
    for (dataset, family), members in group_by(complete_rows, itemgetter("data", "family")).items():
        models = {row["model"] for row in members}
        rows = [row for row in table if row["data"] == dataset and row["model"] in models]
        means = plots.average_by_percent(rows, "degradation_percentage")
        values = [*map(means.get, percents), fmean(row["degradation_speed"] for row in members)]
        name = formatter.format_name(family, dataset)
        cells.append([name, len(members), *(f"{value:z.2f}" for value in values)])
    if len(cells) < len(complete_rows):
        labels = [f"degradation at {percent:g}%" for percent in percents]
        blocks.append(DataTable(["family", "models", *labels, "speed"], cells))
    return blocks


def _describe_method(analysis: Analysis) -> str:
    grid = analysis.grid
    subsets = "Each seed has its own nested, stratified subsets, the same for every model. "
    text = (
        f"Recipe: {'as published' if grid.as_published else 'default'}. Scores are means over "
        f"{grid.seed_count} seed(s), from {grid.flags.seed}. {subsets * (grid.percents != [100])}"
        f"Brackets show 95% intervals, which combine {RESAMPLE_COUNT:,} bootstrap resamples of the "
        "test rows with the variance between seeds. A difference is significant if its p-value is "
        f"below {ALPHA} after Holm's correction for all the comparisons in this report."
    )
    return " ".join([text, *_describe_copies(analysis, removed=True)])


def _build_model_table(analysis: Analysis) -> DataTable:
    groups, cells = group_by(analysis.scored_groups, lambda group: group.row), []
    for name, row in analysis.grid.recipe.rows.items():
        if name not in groups:
            cells.append([name, row.model, ""])
            continue
        trial, record = next(iter(groups[name][0].records.items()))
        recipe = record["metrics"]["recipe"]
        keys = {*ALWAYS_LISTED_SETTINGS, *get_nondefault_settings(trial.settings)}
        keys -= {"seed", "epochs"} if recipe.get("steps") else {"seed"}
        settings = [f"{k}={v}" for k, v in recipe.items() if k in keys and v is not None]
        cells.append([name, recipe["model"], ", ".join(settings)])
    return DataTable(["model", "loaded from", "settings"], cells)


def _build_dataset_table(analysis: Analysis) -> DataTable:
    cells = []
    for name, paths in analysis.grid.datasets.items():
        train, test = paths.train, paths.test
        if runs := [r["metrics"] for t, r in analysis.finished.items() if t.dataset == name]:
            train += f" ({max(run['recipe']['training_examples'] for run in runs):,} rows used)"
            test += f" ({runs[0]['test']['examples']:,} rows used)"
        cells.append([name, train, paths.valid or "held out of train", test])
    return DataTable(["data", "train", "valid", "test"], cells)
