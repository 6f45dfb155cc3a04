"""Holding a path against other services."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dhpctl.errors import InputError


@contextmanager
def claimed(path: Path, lock: Path) -> Iterator[None]:
    """Hold `path` by way of the file `lock`, which a kill frees too."""
    with ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context(lock.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another service is using {path}. Choose another path.") from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Choose another path.") from None
        try:
            yield
        finally:
            if lock.exists() and not lock.stat().st_size:
                lock.unlink()
