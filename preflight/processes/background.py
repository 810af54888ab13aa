import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Start work, and return a function that waits for its result.

    A daemon thread, unlike an executor's, cannot hold up the exit after Ctrl-C.
    """
    results: list[T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()

    def wait() -> T:
        while thread.is_alive():
            thread.join(0.2)  # on Windows a join without a timeout is deaf to Ctrl-C
        if errors:
            raise errors[0]
        return results[0]

    return wait
