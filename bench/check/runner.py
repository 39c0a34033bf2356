"""Runs the commands of one step, within its time and into its log."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO


class Failed(Exception):
    """The step found a fault, or could not finish."""


class Skipped(Exception):
    """The machine lacks something that the step needs."""


class Runner:
    def __init__(self, log: Path, scratch: Path, seconds: float) -> None:
        self.scratch = scratch
        self.table: list[str] = []  # for the summary, even if the step fails later
        self._log = log
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        log.write_text("")

    def note(self, text: str) -> None:
        with self._log.open("a", encoding="utf-8", errors="replace") as log:
            print(text, file=log)

    def logged(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")

    def last_error(self) -> str:
        """The last line of the log that speaks of one, as NVIDIA's tools do."""
        lines = [line for line in self.logged().splitlines() if not line.startswith("$ ")]
        errors = [line for line in lines if "error" in line.lower()]
        return errors[-1].strip("= ") if errors else "the log has no error message"

    def status(self, command: list[str], environment: Mapping[str, str]) -> int:
        """The exit status of a command, all of whose output goes to the log as it comes."""
        return self._run(command, environment, None)

    def output(self, command: list[str], environment: Mapping[str, str]) -> str:
        """What a command prints. It must succeed."""
        printed = self.scratch / "stdout"
        try:
            with printed.open("wb") as file:
                status = self._run(command, environment, file)
            complaint = self.logged().splitlines()[-1]
        finally:
            text = printed.read_text(encoding="utf-8", errors="replace")
            self.note(text)
        if status != 0:
            raise Failed(f"exit status {status}" if complaint.startswith("$ ") else complaint)
        return text

    def _run(self, command: list[str], environment: Mapping[str, str], out: BinaryIO | None) -> int:
        self.note(f"$ {shlex.join(command)}")
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out or log,
                stderr=log,
                cwd=self.scratch,
                env=environment,
                start_new_session=True,
            )
        try:
            return process.wait(self._deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise Failed(
                f"stopped at its time limit of {self._seconds:.3g} s; raise --minutes"
            ) from None
        finally:
            # Its children go too. A process that hangs in the driver may never die.
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(1)
