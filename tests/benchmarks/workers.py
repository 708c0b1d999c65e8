"""Compares processes with and without the preload, which take turns on one core."""

import os
import statistics
import subprocess
from collections import defaultdict
from contextlib import ExitStack

from support.processes import environment


class Workers(ExitStack):
    """Several for each mode, since its memory layout alone makes a process a little faster or slower."""

    def __init__(self, command, modes, copies):
        super().__init__()
        self._workers = [
            (mode, self.enter_context(self._start(command, options)))
            for _ in range(copies)
            for mode, options in modes.items()
        ]
        self._pinned = False

    @staticmethod
    def _start(command, options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=environment("real", INLANE_LOG="off", **options), **pipes)

    def _round(self, name):
        for mode, worker in self._workers:
            print(name, file=worker.stdin, flush=True)
            yield mode, float(worker.stdout.readline())

    def measure(self, name, rounds):
        """The median for each mode, in microseconds."""
        if not self._pinned:
            list(self._round(name))  # They start side by side.
            for _, worker in self._workers:
                os.sched_setaffinity(worker.pid, {max(os.sched_getaffinity(0))})
            self._pinned = True
        times = defaultdict(list)
        for _ in range(rounds):
            for mode, time in self._round(name):
                times[mode].append(time)
        return {mode: statistics.median(samples) for mode, samples in times.items()}
