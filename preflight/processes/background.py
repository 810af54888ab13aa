import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Start work, and return a function that waits for its result.

    A daemon thread, unlike an executor's, cannot hold up the exit after Ctrl-C.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()

    def wait() -> T:
        while thread.is_alive():
            thread.join(0.2)  # on Windows a join without a timeout ignores Ctrl-C
        return future.result(0)

    return wait
