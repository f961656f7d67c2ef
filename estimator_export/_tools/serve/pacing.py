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
    """

    def __init__(self, threads: int, most_rows: int) -> None:
        self.rows, self._wait = most_rows, 0.0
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

    def wait(self, now: float) -> float:
        """How long a free model waits for `rows`."""
        return self._wait if now - self._last_call < _LONGEST_REST_SECONDS else 0

    def finish(self, rows: int, load: int, started: float, now: float) -> None:
        """Notes the end of a call. `load` is the rows that run or wait, its own too."""
        has_rested = started - self._last_call > _LONGEST_REST_SECONDS
        is_unfilled = self._wait > 0 and load < self.rows
        if has_rested or is_unfilled:
            self._loads.clear()
        self._loads.append(load)
        self._unfilled += is_unfilled
        self._last_call, peak = now, max(self._loads)
        has_choice = _FEWEST_ROWS < peak <= self._most_rows and not has_rested
        is_steady = self._wait > 0 or self._loads.count(peak) >= _STEADY_LOADS
        if has_choice:
            self._count(rows, now, is_steady)
        else:  # Rates from before and after cannot be compared.
            self._gathers, self._usual_rate = self._gain > 0, 0
            self._open_window(now)
        if self._gathers and has_choice and is_steady:
            self.rows, self._wait = peak, min(now - started, _LONGEST_WAIT_SECONDS)
        else:
            self.rows, self._wait = min(max(math.ceil(peak / self._threads), _FEWEST_ROWS), self._most_rows), 0

    def _open_window(self, now: float) -> None:
        self._opened = now
        self._calls = self._answered = self._unfilled = 0

    def _count(self, rows: int, now: float, is_steady: bool) -> None:
        self._calls += 1
        self._answered += rows
        if self._unfilled > _MOST_UNFILLED:
            self._choose(0)
        elif self._calls < _CALLS_IN_A_WINDOW or now <= self._opened:
            return
        elif self._usual_rate:
            change = math.log(self._answered / (now - self._opened) / self._usual_rate)
            self._choose(self._gain / 2 + (change if self._gathers else -change))
        elif self._until_trial > 1:
            self._until_trial -= 1
        elif is_steady:
            self._gathers, self._usual_rate = not self._gathers, self._answered / (now - self._opened)
        self._open_window(now)

    def _choose(self, gain: float) -> None:
        """Ends any trial. The next comes later if the choice stands."""
        stands = (gain > 0) == (self._gain > 0)
        self._gain, self._gathers, self._usual_rate = gain, gain > 0, 0
        self._between_trials = min(2 * self._between_trials, _RAREST_TRIAL) if stands else _FIRST_TRIAL
        self._until_trial = self._between_trials
