"""Try again, less and less often, while a source is unavailable."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from lablag.historians.source import SourceUnavailableError

PAUSES = (0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0)  # seconds
_TRIES_TO_REACH = 5  # a server that never answered more likely has another address


@dataclass
class Retrier:
    """Repeats a step until it succeeds, or has failed too often with nothing gained in between."""

    say: Callable[[str], None]
    failures: int = 0
    _in_a_row: int = 0
    _reached: bool = False

    def __call__[T](self, step: Callable[[], T]) -> T:
        while True:
            try:
                outcome = step()
            except SourceUnavailableError as error:
                if self._in_a_row >= (len(PAUSES) if self._reached else _TRIES_TO_REACH):
                    raise
                self.say(f"{error} Trying again.")
                time.sleep(PAUSES[self._in_a_row])
                self.failures += 1
                self._in_a_row += 1
            else:
                self.note_gain()
                return outcome

    def note_gain(self) -> None:
        """Take note that something was achieved, which renews its patience."""
        self._in_a_row, self._reached = 0, True
