"""The sides of a job take short turns, so that a drift in speed slows them all alike."""

import os
import statistics
import time
from concurrent.futures import wait
from contextlib import suppress
from unittest.mock import patch

import psutil
from contenders import processes

_kept = []


class Worker:
    """A process. In a stock one, idle threads spin for OpenMP's default, which lmduel shortens."""

    def __init__(self, is_stock):
        self.pool = processes(1)
        with patch.dict(os.environ, {"GOMP_SPINCOUNT": "300000"} if is_stock else {}):
            self.process = psutil.Process(self.pool.submit(os.getpid).result())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.signal(psutil.Process.kill)
        self.pool.shutdown()

    def prepare(self, make, *arguments):
        """`make(*arguments)` gives a function there."""
        return Call(self, self.pool.submit(_keep, make, arguments).result())

    def signal(self, action):
        for one in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                action(one)


class Call:
    """Of a function that a worker keeps."""

    def __init__(self, worker, number):
        self.worker, self.number, self.result = worker, number, None

    def start(self):
        return self.worker.pool.submit(_call, self.number)

    def __call__(self):
        return self.start().result()


def in_rounds(sides, rounds):
    """The median seconds of each function, after a round of warm-up."""
    seconds = {who: [] for who in sides}
    for _ in range(rounds + 1):
        for who, work in sides.items():
            began = time.perf_counter()
            work()
            seconds[who].append(time.perf_counter() - began)
    return {who: statistics.median(times[1:]) for who, times in seconds.items()}


def in_slices(sides):
    """The seconds of each long `Call`, given with the length of its turn. The rest wait."""
    seconds, running = dict.fromkeys(sides, 0.0), {}
    for who, (call, _) in sides.items():
        call.worker.signal(psutil.Process.suspend)
        running[who] = call.start()
    while running:
        for who, future in list(running.items()):
            (call, turn), began = sides[who], time.perf_counter()
            call.worker.signal(psutil.Process.resume)
            if wait([future], turn).done:
                call.result = running.pop(who).result()
            else:
                call.worker.signal(psutil.Process.suspend)
            seconds[who] += time.perf_counter() - began
    return seconds


def _keep(make, arguments):
    _kept.append(make(*arguments))
    return len(_kept) - 1


def _call(number):
    return _kept[number]()
