"""How many rows a merged call takes when clients send again as soon as they are answered. It has no clock of its own.

Shared among the threads, their requests keep the model at work while some clients get their answers. Gathered into one
call, they pay a call's fixed cost once. Which is faster depends on the model and the machine, so both are timed.
"""

import collections
import math

_FEWEST_ROWS = 8
"""A smaller load is neither shared nor waited for."""
_REMEMBERED_LOADS = 16
_STEADY_LOADS = 4
"""The same peak so many times among those shows a fixed number of clients. Random arrivals seldom repeat theirs."""
_LONGEST_WAIT_SECONDS = 0.005
_CALLS_IN_A_WINDOW = 24
_MOST_UNFILLED = 3
"""Of a window's calls. More show clients that do not wait for their answers, to whom gathering only adds a delay."""
_FIRST_TRIAL, _RAREST_TRIAL = 2, 64
"""In windows."""
_LONGEST_REST_SECONDS = 0.1


class Pacing:
    """Times the calls in windows, and now and then spends a window on the way that it has found slower.

    Attributes:
        rows: The most that a call may take.
        wait: How long a free model waits for that many.
    """

    def __init__(self, threads: int, most_rows: int) -> None:
        self.rows, self.wait = most_rows, 0.0
        self._threads, self._most_rows = threads, most_rows
        self._loads: collections.deque[int] = collections.deque(maxlen=_REMEMBERED_LOADS)
        self._gathers = False
        self._gain = 0.0
        """The logarithm of how much faster gathering has been, with more weight on recent trials."""
        self._usual_rate = 0.0
        """During a trial, the rows a second of the window before it."""
        self._between_trials = self._until_trial = _FIRST_TRIAL
        self._last_call = -math.inf
        self._open_window(-math.inf)

    def finish(self, rows: int, load: int, usual_seconds: float, now: float) -> None:
        """Notes the end of a call. `load` is the rows that run or wait, its own too."""
        if self.wait and load < self.rows:
            self._unfilled += 1
            self._loads.clear()
        self._loads.append(load)
        load = max(self._loads)
        has_choice = _FEWEST_ROWS < load <= self._most_rows
        if has_choice and now - self._last_call < _LONGEST_REST_SECONDS:
            self._count(rows, now)
        else:
            self._open_window(now)
        self._last_call = now
        gathers = self._gathers and has_choice
        self.rows = load if gathers else min(max(math.ceil(load / self._threads), _FEWEST_ROWS), self._most_rows)
        self.wait = min(usual_seconds, _LONGEST_WAIT_SECONDS) if gathers else 0

    def _open_window(self, now: float) -> None:
        self._opened = now
        self._calls = self._answered = self._unfilled = 0

    def _count(self, rows: int, now: float) -> None:
        self._calls += 1
        self._answered += rows
        is_in_vain = self._unfilled > _MOST_UNFILLED
        if self._calls < _CALLS_IN_A_WINDOW and not is_in_vain:
            return
        rate = self._answered / (now - self._opened)
        self._open_window(now)
        if is_in_vain or self._usual_rate:
            had_gained = self._gain > 0
            change = 0 if is_in_vain else math.log(rate / self._usual_rate)
            self._gain = 0 if is_in_vain else self._gain / 2 + (change if self._gathers else -change)
            self._gathers, self._usual_rate = self._gain > 0, 0
            is_confirmed = self._gathers == had_gained
            self._between_trials = min(2 * self._between_trials, _RAREST_TRIAL) if is_confirmed else _FIRST_TRIAL
            self._until_trial = self._between_trials
        elif (left := self._until_trial - 1) > 0:
            self._until_trial = left
        elif self._gathers or self._loads.count(max(self._loads)) >= _STEADY_LOADS:
            self._gathers, self._usual_rate = not self._gathers, rate
