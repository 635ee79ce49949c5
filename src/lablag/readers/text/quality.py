"""Read the names and codes of quality columns. Each historian has its own, and 0 is good in some and bad in others."""

import re
from collections.abc import Collection

import numpy as np

from lablag._utils.arrays import Flags, Floats
from lablag._utils.errors import MOST_ANSWERS, Answer, InputError, choices, listed
from lablag.readers.text import vocabulary as vocab
from lablag.readers.text.cells import ColumnCells
from lablag.readers.text.vocabulary import name_key
from lablag.timeline.readings import grade_key

_OPC_GOOD = 0xC0
_OPC_CODES = (*range(0, 33, 4), *range(64, 92), *range(192, 220))
_OPC_UA_UNCERTAIN = 1 << 30
_WONDERWARE_GOOD, _WONDERWARE_BAD = (0, 133), (1, 16)
_PERCENTAGES = ("confidence", "conf", "percentgood")
_ONE_IS_GOOD = ("validity", "valid", "isgood", "good")
_FLAGS = {"true": "1", "false": "0"}
_SUFFIX = re.compile("|".join(sorted(vocab.QUALITY, key=len, reverse=True)) + "|qc")


def quality_word(name: str, tag: str = "") -> str | None:
    """Find the word for quality in a column's name, if that is all of it or all that it adds to the name of a tag."""
    name, tag = name_key(name), re.sub("(value|pv|val)$", "", name_key(tag))
    rests = (name, name.removeprefix(tag), name.removesuffix(tag), re.sub(r"\d+$", "", name))
    return next((rest for rest in rests if _SUFFIX.fullmatch(rest)), None)


def quality_ending(name: str) -> tuple[str, str]:
    """Split a name's key into its stem and the word for quality that ends it, which is empty if there is none."""
    ending = next((one for one in vocab.QUALITY if name_key(name).endswith(one)), "")
    return name_key(name).removesuffix(ending), ending


def holds_quality(cells: ColumnCells, word: str) -> bool:
    """Tell whether a column's cells are quality codes, since "status" may be a pump's and "quality" the product's."""
    numbers = np.unique(cells.numbers[~np.isnan(cells.numbers)])
    texts = [name_key(text) for text in cells.words.texts]
    if len(numbers):
        if word in _PERCENTAGES:
            return bool(numbers.max() == 100)
        all_bad = "qual" in word and not (numbers % 4).any()  # unlike a product's score of 80 to 90
        opc = np.isin(numbers, _OPC_CODES).all() and (_OPC_GOOD in numbers or all_bad)
        return bool(opc or (numbers.max() >= _OPC_UA_UNCERTAIN and not (numbers % 1024).any()))
    known = [text for text in texts if vocab.GOOD_QUALITY.fullmatch(text) or vocab.BAD_QUALITY.fullmatch(text)]
    return len(known) == len(texts) and any(text.startswith(("good", "gut", "bad")) or "qual" in word for text in known)


def bad_rows(
    cells: ColumnCells, valued: Flags, name: str, good: Collection[str], seen: Collection[float], source: str
) -> Flags:
    """Flag the rows whose quality is bad, and refuse codes that could go either way in the rows that are `valued`.

    `good` are the codes that the user calls so, and `seen` the numbers in such columns of all the files.
    """
    if keys := set(map(grade_key, good)):
        return cells.where(lambda text: text and grade_key(text) not in keys)
    codes, texts = cells.labels()
    used = np.bincount(codes[valued], minlength=len(texts)) > 0
    word = quality_word(name) or quality_ending(name)[1]
    numbers = np.array([_number(text) for text in texts])
    every_code = np.array([*seen, *numbers[~np.isnan(numbers)]])
    verdicts = _judge_numbers(numbers, every_code, word, "true" in map(name_key, texts))
    for place, text in enumerate(texts):
        if np.isnan(numbers[place]):
            is_bad = vocab.BAD_QUALITY.fullmatch(name_key(text)) or vocab.REJECTED.fullmatch(name_key(text))
            is_good = not name_key(text) or vocab.GOOD_QUALITY.fullmatch(name_key(text))
            verdicts[place] = 1 if is_good else 0 if is_bad or vocab.means_no_value(text) else np.nan
    if (unknown := used & np.isnan(verdicts)).any() and used.sum() > 1:
        every = np.array(texts)
        held = f"the quality column {name!r} holds {listed(every[used].tolist(), 8)}"
        raise InputError(
            f"{source}: {held}, and it is not clear whether {texts[int(unknown.argmax())]!r} is good. Name each good "
            "one with --good-quality.",
            question=f"In {source}, {held}. Which of these mark a good reading?",
            answers=_good_codes(every[(verdicts == 1) & (every != "")].tolist(), every[unknown].tolist()),
            option="good_quality",
        )
    return (verdicts == 0)[codes]


def _good_codes(known: list[str], unknown: list[str]) -> list[Answer]:
    """Offer the codes that are `known` to be good: alone, with all of the `unknown` ones, and with each of those."""
    offered = [known, *([*known, one] for one in unknown[: MOST_ANSWERS - 2]), known + unknown]
    return choices("good_quality", {listed(codes, 8): codes for codes in offered if codes})


def _number(text: str) -> float:
    """Read a quality code as a number, whether it is decimal, hexadecimal, or true or false. A word gives NaN."""
    text = _FLAGS.get(text.lower(), text)
    if re.fullmatch(r"0x[0-9a-fA-F]{1,8}", text):
        return float.fromhex(text)
    return float(text) if re.fullmatch(r"-?[0-9]{1,18}|[0-9]+\.[0-9]+", text) else np.nan


def _judge_numbers(codes: Floats, seen: Floats, word: str, flags: bool) -> Floats:
    """Give 1 for each good numeric code, 0 for each bad one, and NaN if the historian's scheme cannot be told."""
    whole = np.nan_to_num(codes).astype(np.int64)
    if word in ("opcquality", "qualitydetail", "dataintegrity") or ((seen >= _OPC_GOOD) & (seen < 220)).any():
        good = (whole & _OPC_GOOD == _OPC_GOOD) & (whole >= 0) & (whole < 1 << 16)
        # A maker may add a high byte to a good code, but Ignition's 500 is no such thing: it means stale.
        good &= (whole < 256) | np.isin(whole & 0xFF, _OPC_CODES)
    elif (np.abs(seen) >= _OPC_UA_UNCERTAIN).any():
        good = (codes >= 0) & (codes < _OPC_UA_UNCERTAIN)
    elif word in _PERCENTAGES or (100 in seen and seen.max() == 100):
        good = codes >= 50
    elif word in _ONE_IS_GOOD or (flags and word != "questionable"):
        good = codes == 1
    elif word == "questionable" or word.startswith("iptrend") or (0 in seen and seen.max() == 0 and seen.min() < 0):
        good = codes == 0  # as Aspen and PI have it
    elif np.isin(seen, _WONDERWARE_GOOD + _WONDERWARE_BAD).all() and (seen > 1).any():
        good = np.isin(codes, _WONDERWARE_GOOD)
    else:
        return np.full(len(codes), np.nan)
    return good.astype(float)
