"""Timing of several implementations, each in its own process.

Their rounds are interleaved, so that background load affects all of them equally.
"""

import importlib
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from itertools import count
from typing import NamedTuple

Workload = Callable[[int], int]
"""Maps a round's index to the number of examples or non-padding tokens that it processed."""

ROUND_COUNT = int(os.environ.get("TURNS", 5))
_workload: Workload


class Comparison(NamedTuple):
    title: str
    unit: str
    factories: dict[str, Callable[[], Workload]]
    """Each implementation's workload factory. The first is electra-jax's."""


def run_comparisons(comparisons: list[Comparison], concurrent_setup: bool = False) -> None:
    """Time each comparison's implementations, and print their throughput.

    With `concurrent_setup`, all implementations compile at once before any is timed.
    """
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    context = multiprocessing.get_context("spawn")
    for group in [comparisons] if concurrent_setup else [[item] for item in comparisons]:
        with ExitStack() as stack:
            pools, warmups = {}, {}
            for title, _, factories in group:
                for name, factory in factories.items():
                    pools[title, name] = stack.enter_context(ProcessPoolExecutor(1, context))
                    warmups[title, name] = pools[title, name].submit(_time_warmup, factory)
                    if not concurrent_setup:
                        wait(warmups.values())
            wait(warmups.values())
            for title, unit, factories in group:
                seconds = {name: warmups[title, name].result() for name in factories}
                _time_rounds(title, unit, {name: pools[title, name] for name in factories}, seconds)


def _time_rounds(
    title: str, unit: str, pools: dict[str, ProcessPoolExecutor], warmup_seconds: dict[str, float]
) -> None:
    rounds = [
        {name: pool.submit(_measure_throughput, index).result() for name, pool in pools.items()}
        for index in range(1, ROUND_COUNT + 1)
    ]
    throughputs = {name: statistics.median(result[name] for result in rounds) for name in pools}
    jax_throughput = next(iter(throughputs.values()))
    print(f"\n{title}")
    for name, throughput in throughputs.items():
        peak_gigabytes = pools[name].submit(_get_peak_gigabytes).result()
        print(
            f"  {name:34} {throughput:12,.1f} {unit}/s   "
            f"speedup {jax_throughput / throughput:5.2f}x   "
            f"warmup {warmup_seconds[name]:6.1f} s   peak {peak_gigabytes:4.1f} GB",
            flush=True,
        )


def build_step_workload(job, first_step: int = 0) -> Workload:
    """Run one of `job`'s steps for each call, with batches prefetched as in the training loop."""
    from electra_jax.common.prefetch import prefetch_map
    from electra_jax.training import parallel
    from electra_jax.training.step import StepInputs, compile_train_step, initialize_train_state

    train_step = compile_train_step(job.objective, job.optimizer)
    optimizer = job.optimizer(job.get_hyperparameters(0))
    state = parallel.replicate(initialize_train_state(job.params, job.model_state, optimizer))

    def prepare_batch(index: int):
        step = first_step + index % (job.steps - first_step)
        batch = job.get_batch(step, job.sharding.local_row_indices)
        microbatch_count = job.sharding.count_microbatches(batch.row_count)
        inputs = StepInputs.create(job.get_hyperparameters(step), microbatch_count)
        return job.sharding.shard(batch.arrays), parallel.replicate(inputs), batch.token_count

    batches = prefetch_map(prepare_batch, count())

    def run_step(_: int) -> int:
        nonlocal state
        arrays, inputs, token_count = next(batches)
        state, _ = train_step(state, arrays, inputs)
        return token_count

    return run_step


def build_peer_workload(module: str, factory_name: str, *arguments: object) -> Workload:
    """Import `module` only when called, so that the electra-jax process never loads PyTorch."""
    return getattr(importlib.import_module(module), factory_name)(*arguments)


def repeat_workload(workload: Workload, repeat_count: int) -> Workload:
    return lambda index: sum(workload(index * repeat_count + i) for i in range(repeat_count))


def _run_round(index: int) -> int:
    """Run round `index`, and wait until the device has finished it."""
    item_count = _workload(index)
    if jax := sys.modules.get("jax"):
        jax.block_until_ready([array for array in jax.live_arrays() if not array.is_deleted()])
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return item_count


def _time_warmup(factory: Callable[[], Workload]) -> float:
    """Build this process's workload, and return the seconds of round 0."""
    global _workload
    _workload = factory()
    start_time = time.perf_counter()
    _run_round(0)
    return time.perf_counter() - start_time


def _measure_throughput(round_index: int) -> float:
    time.sleep(0.2)  # The previous implementation's threads spin-wait before they block.
    start_time = time.perf_counter()
    return _run_round(round_index) / (time.perf_counter() - start_time)


def _get_peak_gigabytes() -> float:
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return max_rss / (1e9 if sys.platform == "darwin" else 1e6)
