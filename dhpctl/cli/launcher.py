"""Child processes that cannot outlive their launcher."""

import json
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from dhpctl.cli.lifeline import GRACE
from dhpctl.errors import InputError, RunError


class Child(NamedTuple):
    """A `dhpctl` command that answers with one line of JSON, and ends when its input closes."""

    role: str
    process: subprocess.Popen[bytes]

    def answer(self, *others: "Child") -> dict[str, Any]:
        """Wait for this child's line. Raises if it, or any of `others`, ends first."""
        children = {each.process.stdout: each for each in (*others, self) if each.process.stdout}
        stream = select.select(list(children), [], [])[0][0]
        if children[stream] is self and (line := stream.readline()).endswith(b"\n"):
            return dict(json.loads(line))
        raise children[stream].failure()

    def failure(self) -> Exception:
        """Return the error for a child that has ended. It has told the user why, if it could."""
        code = self.process.wait()
        how = f"was killed by signal {-code}" if code < 0 else f"stopped with status {code}"
        return (InputError if code == 2 else RunError)(f"The {self.role} process {how}.")


@contextmanager
def launched(role: str, *arguments: str) -> Iterator[Child]:
    """Run `dhpctl` with `arguments` until the block ends.

    The child has its own session, so Ctrl-C reaches only the launcher. However the launcher
    ends, the child's input closes, and it ends too.
    """
    command = [sys.executable, "-P", "-m", "dhpctl", arguments[0], "--child", *arguments[1:]]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as process:
        try:
            yield Child(role, process)
        finally:
            try:
                process.communicate(timeout=2 * GRACE)
            except subprocess.TimeoutExpired:
                process.kill()
