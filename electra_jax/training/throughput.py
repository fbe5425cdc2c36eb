"""Throughput measurement and profiler traces."""

import tempfile
import time
from pathlib import Path

import jax

from electra_jax.common.storage import StoragePath, write_file_atomically
from electra_jax.settings.accelerators import get_peak_flops
from electra_jax.training import hosts

PROFILED_STEPS = range(3, 8)


class ThroughputMeter:
    """Times only the steps, without compilation, evaluation or saving."""

    def __init__(self, flops_per_token: float) -> None:
        peak = get_peak_flops(jax.devices()[0].device_kind)
        self._ideal_token_seconds = flops_per_token / (peak * jax.device_count()) if peak else 0
        self._token_count, self._seconds = 0, 0.0
        self._start_time: float | None = None

    def record_step(self, token_count: int) -> float:
        """Count a finished step, and return its duration in seconds."""
        start_time, self._start_time = self._start_time, time.monotonic()
        if start_time is None:
            return 0.0
        self._token_count += token_count
        self._seconds += self._start_time - start_time
        return self._start_time - start_time

    def restart_timer(self) -> None:
        self._start_time = time.monotonic()

    def compute_rates(self) -> dict[str, float]:
        speed = self._token_count / max(self._seconds, 1e-9)
        mfu = {"mfu": speed * self._ideal_token_seconds} if self._ideal_token_seconds else {}
        return {"tokens_per_second": speed, **mfu}

    def format_status(self, curve: list[dict[str, float]]) -> str:
        rates = self.compute_rates()
        parts = [f"loss {point['loss']:.3f}" for point in curve[-1:]]
        parts += [f"{rates['tokens_per_second']:,.0f} tokens/s"] if self._token_count else []
        parts += [f"MFU {rates['mfu']:.0%}"] if "mfu" in rates else []
        return "  ".join(parts)


class Profiler:
    """Traces a few steps after compilation into `log_directory`, for TensorBoard."""

    def __init__(self, log_directory: StoragePath, first_step: int, enabled: bool) -> None:
        self._log_directory, self._first_step = log_directory, first_step
        self._enabled = enabled and hosts.is_primary_host()
        self._trace_directory: tempfile.TemporaryDirectory | None = None

    def begin_step(self, step: int) -> None:
        if self._enabled and step - self._first_step == PROFILED_STEPS.start:
            self._trace_directory = tempfile.TemporaryDirectory()
            jax.profiler.start_trace(self._trace_directory.name)
        elif step - self._first_step == PROFILED_STEPS.stop:
            self.close()

    def close(self) -> None:
        if self._trace_directory is None:
            return
        jax.profiler.stop_trace()
        with self._trace_directory as directory:
            for file in filter(Path.is_file, Path(directory).rglob("*")):
                destination = self._log_directory / file.relative_to(directory).as_posix()
                with write_file_atomically(destination) as temporary_path:
                    temporary_path.write_bytes(file.read_bytes())
        self._trace_directory = None
