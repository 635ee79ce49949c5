"""An estimate's status, and the reasons for it: codes inside the engine, and words only at its edge."""

from collections.abc import Sequence
from enum import IntEnum, IntFlag, auto

import numpy as np

from lablag._utils.arrays import Ints
from lablag._utils.errors import some
from lablag.preprocessing.faults import Fault

_MOST_NAMED = 4  # tags, for each kind of fault


class Status(IntEnum):
    """How far an estimate may be trusted, as in OPC UA."""

    GOOD = 0
    UNCERTAIN = 1
    BAD = 2


STATUS_WORDS = tuple(status.name.lower() for status in Status)


class Reason(IntFlag):
    """The reasons why an estimate is not good, and one remark. Several may hold at once."""

    TAG_REMARK = auto()  # a tag is at fault or unfamiliar, whether that matters or not
    TAG_FAULT = auto()
    MOST_TAGS_FAILED = auto()
    CONDITION_NOT_MET = auto()
    WARMING_UP = auto()
    LAB_OVERDUE = auto()
    RESULT_DISTRUSTED = auto()
    UNCONFIRMED_SHIFT = auto()
    IMPLAUSIBLE = auto()
    WIDE_INTERVAL = auto()
    NO_NUMBER = auto()
    TRAINING_PERIOD = auto()
    ALREADY_ESTIMATED = auto()
    EARLIER_FAULT = auto()
    HIGH_T2 = auto()
    HIGH_Q = auto()
    HELD_TOO_LONG = auto()
    NO_BATCH = auto()
    UNTESTED_AGE = auto()
    UNSEEN_START = auto()


_WORDS = {
    Reason.NO_BATCH: "no batch is running",
    Reason.UNSEEN_START: "the start of the batch was not seen",
    Reason.UNTESTED_AGE: "no batch has had a lab result this early",
    Reason.WARMING_UP: "warming up after a gap",
    Reason.EARLIER_FAULT: "an input was in doubt one dead time ago",
    Reason.HELD_TOO_LONG: "a failed input has been held too long",
    Reason.HIGH_T2: "extreme spectrum (high T2)",
    Reason.HIGH_Q: "unfamiliar spectrum (high Q)",
    Reason.LAB_OVERDUE: "lab result overdue",
    Reason.RESULT_DISTRUSTED: "last lab result distrusted",
    Reason.UNCONFIRMED_SHIFT: "unconfirmed shift in the lab results",
    Reason.IMPLAUSIBLE: "estimate far from any lab result",
    Reason.WIDE_INTERVAL: "interval unusually wide",
    Reason.NO_NUMBER: "the model gave no number",
    Reason.TRAINING_PERIOD: "training period",
    Reason.ALREADY_ESTIMATED: "already estimated",
}
MAKE_IT_BAD = (Reason.MOST_TAGS_FAILED | Reason.NO_NUMBER | Reason.HELD_TOO_LONG | Reason.NO_BATCH).value


def reasons_in_words(reasons: Reason, faults: Ints, tags: Sequence[str], failed_condition: str) -> str:
    """Spell out one step's reasons. `faults` has the `Fault` of each of the `tags`."""
    if Reason.CONDITION_NOT_MET in reasons:
        return f"condition not met: {failed_condition}"
    # The fault comes first, so that a tag's name can never start a spreadsheet formula.
    names = np.array(tags, object)
    parts = [
        f"{Fault(fault).words}: {some(list(names[faults == fault]), _MOST_NAMED)}"
        for fault in np.unique(faults[faults > 0])
    ]
    return "; ".join(parts + [words for reason, words in _WORDS.items() if reason in reasons])
