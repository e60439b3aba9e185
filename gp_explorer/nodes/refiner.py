"""Refinement in another process, since threads share the interpreter's lock."""

import contextlib
import multiprocessing
import os
import signal
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gp_explorer.slam.refinement import Correction, Job, refine

_NICENESS = 5  # below the robot's drivers and the filter


class Refiner:
    """Runs one job at a time. A process that dies costs that job alone.

    A plain pipe, unlike a process pool, lets the child see that its parent was killed.
    """

    def __init__(self) -> None:
        self.count = 0
        self.duration = 0.0  # s, of the last job
        self._thread = ThreadPoolExecutor(1)
        self._start()

    def submit(self, job: Job) -> Future[Correction | str]:
        """The correction, or why there is none."""
        return self._thread.submit(self._run, job)

    def close(self) -> None:
        """Abandon any job."""
        self._process.kill()
        self._thread.shutdown()
        self._process.kill()  # the thread may have started another meanwhile
        self._process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # forking would copy DDS's threads' locks
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end,), daemon=True)
        # Ctrl-C reaches the whole process group. The child has this mask from its start.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        self._process.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        far_end.close()

    def _run(self, job: Job) -> Correction | str:
        if not self._process.is_alive():
            self._start()
        started = time.monotonic()
        try:
            self._pipe.send(job)
            result = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            return f"its process ended with status {self._process.exitcode}"
        self.count, self.duration = self.count + 1, time.monotonic() - started
        return result


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    with contextlib.suppress(EOFError, OSError):
        while True:
            job = pipe.recv()
            try:
                result: Correction | str = refine(job)
            except Exception as error:  # the filter can go on without this one correction
                result = repr(error)
            pipe.send(result)
