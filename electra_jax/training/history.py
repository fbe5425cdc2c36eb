"""A run's metrics so far. They are saved with each checkpoint, and written for TensorBoard."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.common.storage import StoragePath, write_file_atomically

MAX_CONSECUTIVE_SKIPPED_STEPS = 10


@dataclass
class History:
    """The field names are stored in checkpoints."""

    curve: list[dict[str, float]] = field(default_factory=list)
    """Training metrics, averaged over windows of steps."""
    evaluations: list[dict[str, float]] = field(default_factory=list)
    best_step: int | None = None
    tokens: int = 0
    seconds: float = 0.0
    skipped_steps: int = 0
    skipped_in_a_row: int = 0
    window: dict[str, float] = field(default_factory=dict)
    window_steps: int = 0
    logged_step: int = 0

    def record_step(self, step: int, metrics: dict[str, float]) -> None:
        non_finite = [name for name, value in metrics.items() if not math.isfinite(value)]
        self.skipped_in_a_row = self.skipped_in_a_row + 1 if non_finite else 0
        if self.skipped_in_a_row >= MAX_CONSECUTIVE_SKIPPED_STEPS:
            raise UserError(
                f"Stopped at step {step}: {', '.join(non_finite)} stayed non-finite for "
                f"{self.skipped_in_a_row} steps. None of those updates was applied. "
                "Start again with a lower --learning-rate."
            )
        if non_finite:
            self.skipped_steps += 1
            return
        self.window = {name: self.window.get(name, 0.0) + value for name, value in metrics.items()}
        self.window_steps += 1

    def close_window(self, step: int) -> None:
        if self.window_steps:
            means = {name: value / self.window_steps for name, value in self.window.items()}
            self.curve.append({"step": step, **means})
        self.window, self.window_steps = {}, 0

    def find_best(self, metric: str) -> dict[str, float]:
        """Return the evaluation with the highest `metric`, and among those the lowest loss."""
        return max(self.evaluations, key=lambda scores: (scores[metric], -scores["loss"]))

    def summarize(self) -> dict[str, Any]:
        names = "best_step", "tokens", "seconds", "skipped_steps", "evaluations", "curve"
        return {name: getattr(self, name) for name in names}

    def write_events(self, directory: StoragePath, step: int, speed: dict[str, float]) -> None:
        """Write the steps since the last call to a new file, because a bucket cannot append."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.record_writer import RecordWriter

        groups = {
            "train": self.curve,
            "valid": self.evaluations,
            "speed": [{"step": step, **speed}],
        }
        path = directory / f"events.out.tfevents.{self.logged_step:010d}"
        with write_file_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
            writer = RecordWriter(stream)
            for group, points in groups.items():
                for point in (point for point in points if point["step"] > self.logged_step):
                    event = Event(wall_time=time.time(), step=point["step"], summary=Summary())
                    for name in filter("step".__ne__, point):
                        event.summary.value.add(tag=f"{group}/{name}", simple_value=point[name])
                    writer.write(event.SerializeToString())
        self.logged_step = step
