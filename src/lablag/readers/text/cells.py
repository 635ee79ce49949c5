"""The cells of one column, held as numbers and the words that stand among them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from lablag._utils.arrays import Flags, Floats, Ints
from lablag.readers.text.vocabulary import normalize_spaces
from lablag.timeline.readings import label

LARGEST = 1e30  # historians write 3.4e38 and the like for a failed reading


@dataclass(frozen=True)
class TextCells:
    """The cells of a column that are neither numbers nor empty: their rows, and each one's text as a code."""

    rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # increasing
    codes: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # places in `texts`
    texts: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, parts: list[tuple[Ints, pa.DictionaryArray]]) -> Self:
        """Combine the rows and the encoded texts that several blocks of a column gave."""
        encoded = pa.chunked_array([words for _, words in parts]).combine_chunks()
        rows = np.concatenate([rows for rows, _ in parts])
        return cls(rows, np.asarray(encoded.indices), encoded.dictionary.to_pylist())

    def __len__(self) -> int:
        return len(self.rows)

    def at(self, rows: Ints | slice) -> Self:
        """Select the text cells in `rows`, which are then counted from 0. A slice starts at the top."""
        if not len(self):
            return self
        if isinstance(rows, slice):
            places = np.flatnonzero(self.rows < rows.stop)
            kept = self.rows[places]
        else:
            places = np.searchsorted(self.rows, rows).clip(max=len(self) - 1)
            kept = np.flatnonzero(self.rows[places] == rows)
            places = places[kept]
        return self._subset(places, kept)

    def without(self, dropped: Flags) -> Self:
        """Leave out the text cells in the rows that `dropped` flags."""
        kept = ~dropped[self.rows]
        return self._subset(kept, self.rows[kept])

    def _subset(self, kept: Ints | Flags, rows: Ints) -> Self:
        """Keep some of the text cells, under new row numbers and without the texts that none of them has."""
        used, codes = np.unique(self.codes[kept], return_inverse=True)
        return type(self)(rows, codes, [self.texts[code] for code in used])

    def first_row(self, code: int) -> int:
        """Find the first row that holds the text with this code."""
        return int(self.rows[(self.codes == code).argmax()])


NO_TEXT = TextCells()


@dataclass(frozen=True)
class ColumnCells:
    """All the cells of one column: an array of its numbers, and the text cells among them."""

    numbers: Floats  # NaN where a cell is empty or a word
    words: TextCells = NO_TEXT

    @property
    def filled(self) -> Flags:
        """Flags of the cells that hold a number or a text."""
        filled = ~np.isnan(self.numbers)
        filled[self.words.rows] = True
        return filled

    def labels(self) -> tuple[Ints, list[str]]:
        """Encode every cell as a position in a list of texts, whose last entry is that of an empty cell."""
        numeric = ~np.isnan(self.numbers)
        seen, places = np.unique(self.numbers[numeric], return_inverse=True)
        # Through its text, so that single precision's 0.1 is not spelled 0.100000001.
        texts = [*self.words.texts, *(label(float(str(number))) for number in seen), ""]
        codes = np.full(len(self.numbers), len(texts) - 1, np.int32)
        codes[numeric], codes[self.words.rows] = len(self.words.texts) + places, self.words.codes
        return codes, texts

    def texts(self) -> list[str]:
        """Give every cell as text, in order."""
        codes, texts = self.labels()
        return [texts[code] for code in codes]

    def where(self, test: Callable[[str], object]) -> Flags:
        """Flag the cells whose text passes a test, which is run once for each distinct text."""
        codes, texts = self.labels()
        return np.array([bool(test(text)) for text in texts])[codes]

    def names(self) -> tuple[Ints, list[str]]:
        """Encode the cells as `labels` does, but merge texts that differ only in spaces or invisible characters."""
        codes, texts = self.labels()
        places: dict[str, int] = {}
        merged = np.array([places.setdefault(normalize_spaces(text), len(places)) for text in texts], np.int32)
        return merged[codes], list(places)
