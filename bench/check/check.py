"""Checks warmstart on this machine's GPU, and writes a log for each step and summary.txt to DIR.

The exit status is 0 if every step ran on a GPU and passed, 3 if none failed but some were skipped,
and 1 otherwise. Without an NVIDIA driver the steps are rehearsed on the CPU, and count as skipped.
"""

from __future__ import annotations

import argparse
import math
import platform
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple, NoReturn

from machine import Bundle
from runner import Failed, Runner, Skipped
from steps import STEPS, Step

MINUTES = 9
PASSED, SKIPPED, FAILED, NOT_RUN = "passed", "SKIPPED", "FAILED", "NOT RUN"


class Outcome(NamedTuple):
    name: str
    result: str = NOT_RUN
    seconds: float = 0
    detail: str = ""
    table: tuple[str, ...] = ()

    def line(self) -> str:
        return f"{self.name:14} {self.result:8} {self.seconds:4.0f} s  {self.detail}".rstrip()


def attempt(step: Step, bundle: Bundle, folder: Path, seconds: float) -> Outcome:
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="warmstart-check-") as scratch:
        run = Runner(folder / f"{step.name}.log", Path(scratch), seconds)
        try:
            result, detail = PASSED, step.work(bundle, run)
            if bundle.rehearsal:
                result, detail = SKIPPED, f"no GPU; rehearsed on the CPU: {detail}"
        except Skipped as reason:
            result, detail = SKIPPED, str(reason)
        except Failed as reason:
            result, detail = FAILED, str(reason)
        except Exception as error:  # such as output that cannot be read; the other steps still run
            run.note(traceback.format_exc())
            result, detail = FAILED, f"{type(error).__name__}: {error}"
        run.note(f"{result}: {detail}")
    return Outcome(step.name, result, time.monotonic() - start, detail, tuple(run.table))


def verdict(outcomes: list[Outcome]) -> tuple[int, str]:
    """The exit status, and the same in words."""
    for result, status, words in [
        (FAILED, 1, "FAILED: {}. Each step has a log beside this summary."),
        (NOT_RUN, 1, "UNFINISHED: the check did not get through {}."),
        (SKIPPED, 3, "INCOMPLETE: no step failed, but these were skipped: {}."),
    ]:
        if names := [outcome.name for outcome in outcomes if outcome.result == result]:
            return status, words.format(", ".join(names))
    return 0, "PASSED: every step ran on a GPU and passed."


def heading(bundle: Bundle) -> str:
    about = bundle.about
    lines = [
        f"warmstart at {about['commit']}, built for GPU architectures {about['architectures']}"
    ]
    lines += [f"On {platform.node()}, {time.strftime('%Y-%m-%d %H:%M %Z')}"]
    if bundle.rehearsal:
        lines += ["This machine has no NVIDIA driver, so this is a rehearsal on the CPU."]
    else:
        lines += [f"cuBLAS: {bundle.cublas or about['cublas'] + ', if the system has it'}"]
    return "\n".join(lines) + "\n"


def ending(outcomes: list[Outcome]) -> str:
    tables = ["\n".join(outcome.table) for outcome in outcomes if outcome.table]
    return "\n" + "\n\n".join([*tables, verdict(outcomes)[1]])


def check(bundle: Bundle, folder: Path, minutes: float) -> int:
    """The summary is written again after each step, so a check that is killed leaves a true one."""
    outcomes = [Outcome(step.name) for step in STEPS]
    head = heading(bundle)

    def save() -> None:
        parts = [head, *map(Outcome.line, outcomes), ending(outcomes), ""]
        (folder / "summary.txt").write_text("\n".join(parts), encoding="utf-8", errors="replace")

    folder.mkdir(parents=True, exist_ok=True)
    for step in STEPS:
        (folder / f"{step.name}.log").unlink(missing_ok=True)
    save()
    print(head, flush=True)
    deadline = time.monotonic()
    for i, step in enumerate(STEPS):
        deadline += step.seconds * minutes / MINUTES
        outcomes[i] = attempt(step, bundle, folder, deadline - time.monotonic())
        save()
        print(outcomes[i].line(), flush=True)
    print(ending(outcomes))
    return verdict(outcomes)[0]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(1, f"{self.format_usage()}error: {message}\n")


def main() -> int:
    parser = Parser(prog="check", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="made if it does not exist")
    parser.add_argument(
        "--minutes", type=float, default=MINUTES, help=f"for all steps together (default {MINUTES})"
    )
    options = parser.parse_args()
    if not 0 < options.minutes < math.inf:
        parser.error("--minutes must be a number above 0")
    if options.folder.exists() and not options.folder.is_dir():
        parser.error(f"{options.folder} is a file; DIR must be a folder")
    for name in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(name) != signal.SIG_IGN:  # as under nohup
            signal.signal(name, signal.default_int_handler)
    try:
        return check(Bundle(Path(__file__).resolve().parents[1]), options.folder, options.minutes)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print(f"\nInterrupted; {options.folder / 'summary.txt'} has what ran.", file=sys.stderr)
    return 1
