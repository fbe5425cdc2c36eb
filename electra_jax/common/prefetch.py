"""A threaded `map` with a bounded buffer, which `Executor.map` lacks before Python 3.14."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch_map[A, T](
    function: Callable[[A], T], items: Iterable[A], threads: int = 1
) -> Generator[T]:
    """Yield `function(item)` in order, computing at most `2 * threads` results in advance."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
