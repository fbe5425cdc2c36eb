"""The training loop. A resumed run equals an uninterrupted one bit for bit."""

import signal
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict

from electra_jax.common.errors import Preempted
from electra_jax.common.io_errors import is_transient, summarize_error
from electra_jax.common.leases import has_lost_lease, verify_leases
from electra_jax.common.logging import log_info, show_progress
from electra_jax.common.prefetch import prefetch_map
from electra_jax.common.storage import StoragePath
from electra_jax.data.packing import HostBatch
from electra_jax.models.params import Params
from electra_jax.settings.runtime import Runtime
from electra_jax.training import hosts, parallel
from electra_jax.training.checkpoints import Checkpoint, CheckpointStore
from electra_jax.training.history import History
from electra_jax.training.job import TrainingJob, TrainingResult
from electra_jax.training.signals import capture_stop_signals
from electra_jax.training.step import (
    Metrics,
    StepInputs,
    compile_train_step,
    initialize_train_state,
)
from electra_jax.training.throughput import PROFILED_STEPS, Profiler, ThroughputMeter

CURVE_POINT_COUNT, MAX_WINDOW_STEPS = 200, 500
# An evaluation also saves a checkpoint, unless the last one is more recent than this.
MIN_SAVE_INTERVAL_SECONDS = 60


def run_training(job: TrainingJob, directory: StoragePath, runtime: Runtime) -> TrainingResult:
    """Run or resume `job`, with `checkpoints/` and `logs/` under `directory`."""
    return _TrainingLoop(job, directory, runtime).run()


class _TrainingLoop:
    def __init__(self, job: TrainingJob, directory: StoragePath, runtime: Runtime) -> None:
        self.job, self.log_directory, self.runtime = job, directory / "logs", runtime
        self.checkpoints = CheckpointStore(directory / "checkpoints", runtime.keep_checkpoints)
        self.step, self.history = 0, History()
        self.best_params: Params = {}
        optimizer = job.optimizer(job.get_hyperparameters(0))
        state = initialize_train_state(job.params, job.model_state, optimizer)
        if checkpoint := self.checkpoints.load_latest():
            log_info(f"Resuming from step {checkpoint.step}")
            self.step, self.history = checkpoint.step, History(**checkpoint.history)
            state, self.best_params = checkpoint.restore_state(state), checkpoint.best_params
        self.state = parallel.replicate(state)
        self.train_step = compile_train_step(job.objective, job.optimizer)
        self.pending_metrics: deque[tuple[int, int, Metrics]] = deque()
        self.stop_step, self.last_save_time = job.steps + 1, time.monotonic()
        self.meter = ThroughputMeter(job.flops_per_token)
        self.storage_error: Exception | None = None

    @property
    def is_stopping(self) -> bool:
        return self.step >= self.stop_step

    @property
    def is_finished(self) -> bool:
        if self.job.patience and self.job.select_by and self.history.evaluations:
            steps_since_best = self.step - self.history.find_best(self.job.select_by)["step"]
            if steps_since_best >= self.job.patience * self.job.evaluate_every:
                return True
        return self.step >= self.job.steps

    @property
    def variables(self) -> Params:
        return {**self.state.model_state, **self.state.params}

    def run(self) -> TrainingResult:
        with capture_stop_signals() as signals:
            try:
                self._run_steps(signals)
            finally:
                with self._defer_storage_error():
                    self.checkpoints.wait_for_save()
            hosts.run_on_primary_host(self._raise_storage_error)
        if signal.SIGINT in signals:
            raise KeyboardInterrupt
        if self.is_stopping:
            raise Preempted(f"Saved step {self.step} and stopped.")
        return TrainingResult(
            self.best_params or parallel.copy_to_host(self.variables), self.history
        )

    def _run_steps(self, signals: list[int]) -> None:
        job = self.job
        hosts.wait_for_hosts()
        # In a short run, the trace starts early enough to include a step.
        first_step = min(self.step, job.steps - 1 - PROFILED_STEPS.start)
        with (
            show_progress(job.title, job.steps, self.step) as update_progress,
            closing(self._prefetch_batches()) as batches,
            closing(Profiler(self.log_directory, first_step, self.runtime.profile)) as profiler,
        ):
            while not (self.is_stopping or self.is_finished):
                profiler.begin_step(self.step)
                arrays, row_count, token_count = next(batches)
                self._poll_storage()
                inputs = StepInputs.create(
                    job.get_hyperparameters(self.step),
                    job.sharding.count_microbatches(row_count),
                    stop=bool(signals or self.storage_error),
                )
                self.state, metrics = self.train_step(
                    self.state, arrays, parallel.replicate(inputs)
                )
                self.step += 1
                self.pending_metrics.append((self.step, token_count, metrics))
                # Metrics are read one step late, so that the devices never wait for the host.
                self._read_metrics(max_pending=1)
                self._evaluate_and_save()
                update_progress(self.step, self.meter.format_status(self.history.curve))

    def _prefetch_batches(self) -> Generator[HostBatch]:
        def load_batch(step: int) -> HostBatch:
            batch = self.job.get_batch(step, self.job.sharding.local_row_indices)
            return batch._replace(arrays=self.job.sharding.shard(batch.arrays))

        return prefetch_map(load_batch, range(self.step, self.job.steps))

    def _read_metrics(self, max_pending: int = 0) -> None:
        window_steps = min(MAX_WINDOW_STEPS, max(1, self.job.steps // CURVE_POINT_COUNT))
        while len(self.pending_metrics) > max_pending:
            step, token_count, arrays = self.pending_metrics.popleft()
            metrics = {name: float(value) for name, value in parallel.copy_to_host(arrays).items()}
            if metrics.pop("stop"):
                # One step later, every host has read these metrics, whenever it last flushed them.
                self.stop_step = min(self.stop_step, step + 1)
            self.history.tokens += token_count
            self.history.seconds += self.meter.record_step(token_count)
            self.history.record_step(step, {**metrics, **self.job.get_hyperparameters(step - 1)})
            if step % window_steps == 0 or step == self.job.steps:
                self.history.close_window(step)

    def _evaluate_and_save(self) -> None:
        job, runtime = self.job, self.runtime
        should_evaluate = self.step % job.evaluate_every == 0 or self.step == job.steps
        if should_evaluate and job.evaluate:
            self._read_metrics()
            self._record_evaluation(job.evaluate(self.variables))
        # A timed save does not stall the devices behind a save that is being retried.
        elapsed = -1 if self.checkpoints.is_saving else time.monotonic() - self.last_save_time
        should_save = (
            self.is_stopping
            or (runtime.checkpoint_every and self.step % runtime.checkpoint_every == 0)
            or elapsed > 60 * runtime.checkpoint_minutes
            or (job.checkpoint_at_end and self.is_finished)
            or (should_evaluate and elapsed > MIN_SAVE_INTERVAL_SECONDS and not self.is_finished)
        )
        if (should_save or should_evaluate) and hosts.is_primary_host():
            self._read_metrics()
            if not self.storage_error:
                with self._defer_storage_error():
                    self._write_events()
                    if should_save:
                        self._save_checkpoint()
        if should_save or should_evaluate:
            self.meter.restart_timer()

    def _write_events(self) -> None:
        try:
            self.history.write_events(self.log_directory, self.step, self.meter.compute_rates())
        except Exception as error:
            if not is_transient(error):
                raise
            reason = summarize_error(error)
            log_info(f"Writing {self.log_directory} failed ({reason}); the next write retries.")

    def _poll_storage(self) -> None:
        """Detect a failed background save or a lost lease, without blocking."""
        with self._defer_storage_error():
            if has_lost_lease():
                verify_leases(str(self.log_directory))
            if not self.checkpoints.is_saving:
                self.checkpoints.wait_for_save()

    @contextmanager
    def _defer_storage_error(self) -> Iterator[None]:
        """Raising at once would leave the other hosts in a collective, so all stop first."""
        try:
            yield
        except Exception as error:
            self.storage_error = self.storage_error or error

    def _raise_storage_error(self) -> None:
        if self.storage_error:
            raise self.storage_error

    def _record_evaluation(self, metrics: dict[str, float]) -> None:
        self.history.evaluations.append({"step": self.step, **metrics})
        if name := self.job.select_by:
            best = self.history.find_best(name)
            if best["step"] == self.step or best[name] - metrics[name] < self.job.select_margin:
                self.best_params = parallel.copy_to_host(self.variables)
                self.history.best_step = self.step

    def _save_checkpoint(self) -> None:
        state, history = parallel.copy_to_host(self.state), asdict(self.history)
        self.checkpoints.save(Checkpoint.create(self.step, state, self.best_params, history))
        self.last_save_time = time.monotonic()
