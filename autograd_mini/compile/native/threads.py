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
IDLE_TURNS = 500  # after some 0.2 ms without work, a helper goes to sleep
YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

# `share` is a kernel that stands before the parts of another. Its words are their number, and the
# words in each. It posts them as a job and starts on it, while helpers look out for jobs in
# `serve`. In `sweep`, each thread claims parts from its own seat on, so that a part tends to stay
# in one core's cache. Nobody waits for a helper that is asleep. Each `ring` wakes one, through a
# lock of Python's C API, which works alike on every system and needs no GIL.
SHARING = f"""
@taken = global i64 0, align 64
@posted = global i64 0
@helping = global i64 0
@dismissed = global i64 0
@rung = global i64 0
@alarm = global ptr null
@bases = global ptr null
@words = global ptr null
@result = global ptr null
@claims = global [{MOST_PARTS} x i8] zeroinitializer, align 64
declare i32 @{YIELD}()

define void @ring() nounwind {{
  %was = atomicrmw xchg ptr @rung, i64 1 seq_cst
  %is_rung = trunc i64 %was to i1
  br i1 %is_rung, label %done, label %release
release:
  %alarm = load ptr, ptr @alarm
  call void {machine.from_python("PyThread_release_lock")}(ptr %alarm)
  br label %done
done:
  ret void
}}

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
  call void @ring()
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
  %idle = phi i64 [0, %entry], [0, %leave], [0, %sleep], [%idle1, %stay]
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
  %is_tired = icmp sge i64 %idle1, {IDLE_TURNS}
  %dismissed = load atomic i64, ptr @dismissed seq_cst, align 8
  %may_stay = icmp eq i64 %dismissed, 0
  br i1 %may_stay, label %stay, label %done
stay:
  br i1 %is_tired, label %sleep, label %look
sleep:
  %alarm = load ptr, ptr @alarm
  call i32 {machine.from_python("PyThread_acquire_lock")}(ptr %alarm, i32 1)
  store atomic i64 0, ptr @rung seq_cst, align 8
  br label %look
done:
  call void @ring()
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
        state = ["taken", "posted", "helping", "rung", "dismissed", "alarm"]
        found = machine.functions_in(SHARING, ["share", "serve", "ring", *state])
        self.share, serve, ring, *variables = found
        self.serve = ctypes.CFUNCTYPE(None, ctypes.c_int64)(serve.address)
        self.ring = ctypes.CFUNCTYPE(None)(ring.address)
        self.variables = [ctypes.c_int64.from_address(variable.address) for variable in variables]
        self._reset()
        atexit.register(self.dismiss)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self.dismiss, after_in_child=self._reset)

    def _reset(self) -> None:
        """A child process has none of the other threads, whatever they were doing."""
        self.helpers: list[threading.Thread] | None = None
        self.lock = threading.Lock()  # held while helpers start or end
        taken, posted, helping, rung, self.dismissed, alarm = self.variables
        taken.value, posted.value, helping.value, rung.value = 0, 0, 0, 1  # a new lock is open
        new_lock = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThread_allocate_lock", ctypes.pythonapi))
        alarm.value = new_lock()

    def start(self) -> None:
        with self.lock, contextlib.suppress(RuntimeError):  # no more threads: do without
            if self.helpers is None:
                self.helpers, self.dismissed.value, count = [], 0, thread_count()
                for seat in (number * MOST_PARTS // count for number in range(1, count)):
                    helper = threading.Thread(target=self.serve, args=[seat], daemon=True)
                    helper.start()
                    self.helpers.append(helper)

    def dismiss(self) -> None:
        with self.lock:
            self.dismissed.value = 1
            self.ring()
            for helper in self.helpers or []:
                helper.join()
            self.helpers = None


team = functools.cache(Team)
