"""The plots of a report: scores and degradation by size, and validation scores by epoch."""

import math
from operator import itemgetter
from statistics import fmean
from typing import Any

from electra_jax.common.reporting import Plot, create_figure
from electra_jax.common.reporting.figures import MUTED_COLOR, SERIES_COLORS
from electra_jax.eval.analysis import ResultRow
from electra_jax.eval.grouping import group_by
from electra_jax.eval.scoring import CORRELATIONS, Scoring

MARKERS = "os^DvPX*"
MAX_LABEL_LENGTH = 70
LEGEND_ROW_INCHES = 0.22


def plot_scores(rows: list[ResultRow], scoring: Scoring) -> Plot:
    metric = scoring.degradation_metric
    figure, (axis,) = create_figure()
    handles, models = {}, group_by(rows, itemgetter("model"))
    for index, (name, series) in enumerate(models.items()):
        # A horizontal offset keeps the error bars from overlapping.
        percents = [row["percent"] * 1.04 ** (index - (len(models) - 1) / 2) for row in series]
        means, lows, highs = (
            [100 * row[f"test_{metric}{end}"] for row in series] for end in ("", "_low", "_high")
        )
        style = _get_style(index)
        (handles[name],) = axis.plot(percents, means, **style)
        axis.vlines(percents, lows, highs, color=style["color"], alpha=0.5, linewidth=1.2)
    if metric == "accuracy":
        majority = 100 * rows[0]["majority_accuracy"]
        handles["majority class"] = axis.axhline(majority, color=MUTED_COLOR, linestyle=":")
    _format_size_axis(axis, rows, f"test {_label_score(scoring, metric)}")
    _add_legend(figure, handles)
    caption = f"Test {scoring.describe(metric)} by training size"
    return Plot(figure, f"{caption}: means over seeds, with 95% intervals.")


def plot_degradation(
    rows: list[ResultRow], scoring: Scoring, series_column: str, caption: str
) -> Plot:
    figure, (axis,) = create_figure()
    handles = {}
    for index, (name, series) in enumerate(group_by(rows, itemgetter(series_column)).items()):
        style = _get_style(index)
        if published := average_by_percent(series, "printed_degradation_percentage"):
            axis.plot([100, *published], [0, *published.values()], "--", alpha=0.5, **style)
        measured = average_by_percent(series, "degradation_percentage")
        (handles[name],) = axis.plot([100, *measured], [0, *measured.values()], **style)
    if any("printed_degradation_percentage" in row for row in rows):
        (handles["published"],) = axis.plot([], [], color=MUTED_COLOR, linestyle="--")
    description = scoring.describe(scoring.degradation_metric)
    _format_size_axis(axis, rows, f"degradation, % of full {description}")
    _add_legend(figure, handles)
    return Plot(figure, caption)


def plot_validation_curves(rows: list[ResultRow], scoring: Scoring) -> Plot:
    metric = scoring.tuning_metric
    figure, (axis,) = create_figure()
    handles = {}
    for index, (name, series) in enumerate(group_by(rows, itemgetter("model")).items()):
        for curve in group_by(series, itemgetter("seed")).values():
            scores = [100 * row[f"valid_{metric}"] for row in curve]
            epochs = [row["epoch"] for row in curve]
            (handles[name],) = axis.plot(epochs, scores, **_get_style(index))
    axis.set(xlabel="epoch", ylabel=f"validation {_label_score(scoring, metric)}")
    axis.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    _add_legend(figure, handles)
    return Plot(figure, "The validation score after each epoch, with a line for each seed.")


def average_by_percent(rows: list[ResultRow], column: str) -> dict[float, float]:
    groups = group_by((row for row in rows if column in row), itemgetter("percent"))
    return {key: fmean(row[column] for row in groups[key]) for key in sorted(groups, reverse=True)}


def _label_score(scoring: Scoring, name: str) -> str:
    return scoring.describe_scaled(name) + ("" if name in CORRELATIONS else ", %")


def _get_style(index: int) -> dict[str, Any]:
    color, marker = SERIES_COLORS[index % len(SERIES_COLORS)], MARKERS[index % len(MARKERS)]
    return {"color": color, "marker": marker, "markersize": 4, "linewidth": 1.5}


def _format_size_axis(axis: Any, rows: list[ResultRow], y_label: str) -> None:
    percents = sorted({row["percent"] for row in rows})
    axis.set(xscale="log", xlabel="percentage of the training rows", ylabel=y_label)
    axis.set_xticks(percents, [f"{percent:g}%" for percent in percents])
    axis.minorticks_off()


def _add_legend(figure: Any, handles: dict[str, Any]) -> None:
    labels = [n if len(n) <= MAX_LABEL_LENGTH else f"…{n[-MAX_LABEL_LENGTH:]}" for n in handles]
    column_count = max(1, min(len(labels), 4, MAX_LABEL_LENGTH // (max(map(len, labels)) + 5)))
    legend_height = LEGEND_ROW_INCHES * math.ceil(len(labels) / column_count)
    figure.set_figheight(figure.get_figheight() + legend_height)
    options = {"loc": "outside lower center", "ncols": column_count, "frameon": False}
    figure.legend([*handles.values()], labels, **options)
