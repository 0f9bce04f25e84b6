"""Helper threads, which take parts of a large kernel off the thread that runs the program."""

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import threading

from . import machine
from .launch import MOST_PARTS

MOST_THREADS = 16
IDLE_TURNS = 2000  # after about a millisecond without work, a helper goes to sleep
YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

# `share` is a kernel that stands before the parts of another. Its words are their number, and the
# words in each. It posts them as a job and starts on it, while helpers look out for jobs in
# `serve`. In `sweep`, each thread claims parts from its own seat on, so that a part tends to stay
# in one core's cache. Nobody waits for a helper that is asleep.
SHARING = f"""
@taken = global i64 0, align 64
@posted = global i64 0
@helping = global i64 0
@patience = global i64 0
@bases = global ptr null
@words = global ptr null
@result = global ptr null
@claims = global [{MOST_PARTS} x i8] zeroinitializer, align 64
declare i32 @{YIELD}()

define ptr @share(ptr %bases, ptr %words) nounwind {{
  %parts = getelementptr i64, ptr %words, i64 2
  %was = atomicrmw xchg ptr @taken, i64 1 seq_cst
  %is_taken = trunc i64 %was to i1
  br i1 %is_taken, label %alone, label %post
alone:  ; another program has the helpers, so the driver goes through the parts
  ret ptr %parts
post:
  store ptr %bases, ptr @bases
  store ptr %words, ptr @words
  store ptr %parts, ptr @result
  store [{MOST_PARTS} x i8] zeroinitializer, ptr @claims
  store atomic i64 1, ptr @posted seq_cst, align 8
  %end = call ptr @sweep(i64 0)
  br label %wait
wait:
  %helpers = load atomic i64, ptr @helping seq_cst, align 8
  %is_over = icmp eq i64 %helpers, 0
  br i1 %is_over, label %release, label %pause
pause:
  call i32 @{YIELD}()
  br label %wait
release:
  %result = load ptr, ptr @result
  store atomic i64 0, ptr @taken seq_cst, align 8
  %failed = icmp eq ptr %result, null
  %next = select i1 %failed, ptr null, ptr %end
  ret ptr %next
}}

define internal ptr @sweep(i64 %seat) nounwind {{
entry:
  %bases = load ptr, ptr @bases
  %words = load ptr, ptr @words
  %count = load i64, ptr %words
  %second = getelementptr i64, ptr %words, i64 1
  %length = load i64, ptr %second
  %scaled = mul i64 %count, %seat
  %first = udiv i64 %scaled, {MOST_PARTS}
  %last = add i64 %first, %count
  br label %claim
claim:
  %k = phi i64 [%first, %entry], [%k1, %next]
  %part = urem i64 %k, %count
  %flag = getelementptr i8, ptr @claims, i64 %part
  %was = atomicrmw xchg ptr %flag, i8 1 monotonic
  %is_claimed = trunc i8 %was to i1
  br i1 %is_claimed, label %next, label %work
work:
  %offset = mul i64 %part, %length
  %at = getelementptr [1 x i64], ptr %words, i64 2, i64 %offset
  %kernel = load ptr, ptr %at
  %own = getelementptr i64, ptr %at, i64 1
  %after = call ptr %kernel(ptr %bases, ptr %own)
  %failed = icmp eq ptr %after, null
  br i1 %failed, label %fail, label %next
fail:
  store atomic ptr null, ptr @result monotonic, align 8
  br label %next
next:
  %k1 = add i64 %k, 1
  %more = icmp slt i64 %k1, %last
  br i1 %more, label %claim, label %done
done:
  store atomic i64 0, ptr @posted seq_cst, align 8
  %size = mul i64 %count, %length
  %end = getelementptr [1 x i64], ptr %words, i64 2, i64 %size
  ret ptr %end
}}

define void @serve(i64 %seat) nounwind {{
entry:
  br label %look
look:
  %idle = phi i64 [0, %entry], [0, %leave], [%idle1, %pause]
  %seen = load atomic i64, ptr @posted monotonic, align 8
  %has_job = trunc i64 %seen to i1
  br i1 %has_job, label %enter, label %pause
enter:
  atomicrmw add ptr @helping, i64 1 seq_cst
  %still = load atomic i64, ptr @posted seq_cst, align 8
  %still_has_job = trunc i64 %still to i1
  br i1 %still_has_job, label %work, label %leave
work:
  call ptr @sweep(i64 %seat)
  br label %leave
leave:
  atomicrmw sub ptr @helping, i64 1 seq_cst
  br label %look
pause:
  call i32 @{YIELD}()
  %idle1 = add i64 %idle, 1
  %patience = load atomic i64, ptr @patience monotonic, align 8
  %again = icmp slt i64 %idle1, %patience
  br i1 %again, label %look, label %done
done:
  ret void
}}"""


def thread_count() -> int:
    """OMP_NUM_THREADS, which BLAS obeys too; or else the cores that this process may use."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(wanted.isdecimal() and int(wanted) or cores or 1, MOST_THREADS)


class Team:
    """The helpers start when first needed, and end before a fork and at exit."""

    def __init__(self) -> None:
        names = ["share", "serve", "patience", "taken", "posted", "helping"]
        self.share, serve, *variables = machine.functions_in(SHARING, names)
        self.serve = ctypes.CFUNCTYPE(None, ctypes.c_int64)(serve.address)
        self.patience, *self.flags = (ctypes.c_int64.from_address(v.address) for v in variables)
        self.helpers: list[tuple[threading.Thread, threading.Semaphore]] | None = None
        self.asleep: list[threading.Semaphore] = []
        self.lock = threading.Lock()  # held while helpers start or end
        atexit.register(self.dismiss)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self.dismiss, after_in_child=self._forget)

    def wake(self) -> None:
        if self.helpers is None:
            self._start()
        with contextlib.suppress(IndexError):  # another thread has woken the last one
            while self.asleep:
                self.asleep.pop().release()

    def _start(self) -> None:
        with self.lock, contextlib.suppress(RuntimeError):  # no more threads: do without
            if self.helpers is None:
                self.helpers, self.patience.value, count = [], IDLE_TURNS, thread_count()
                for number in range(1, count):
                    args = number * MOST_PARTS // count, threading.Semaphore(0)
                    helper = threading.Thread(target=self._help, args=args, daemon=True)
                    helper.start()
                    self.helpers.append((helper, args[1]))

    def _help(self, seat: int, alarm: threading.Semaphore) -> None:
        while self.patience.value:
            self.serve(seat)
            self.asleep.append(alarm)
            alarm.acquire()

    def dismiss(self) -> None:
        with self.lock:
            self.patience.value = 0
            for helper, alarm in self.helpers or []:
                alarm.release()
                helper.join()
            self.helpers, self.asleep = None, []

    def _forget(self) -> None:
        """A child process has none of the other threads, whatever they were doing."""
        self.helpers, self.asleep, self.lock = None, [], threading.Lock()
        for flag in self.flags:
            flag.value = 0


team = functools.cache(Team)
