"""Read every recorded value exactly once, from a server that cuts its replies off with no sign.

A server may cut below the count that was asked for, so a short page proves nothing by itself. It is whole only if the
server has been seen to give more: a longer page, in a larger reply. Any other stream is read again from its last stamp,
and the values at that stamp are taken from the later page alone. So equal values at one stamp are all kept.
"""

from collections.abc import Iterable, Iterator

from lablag._utils.errors import InputError
from lablag.historians.pi.client import PiClient, TooManyItemsError
from lablag.historians.pi.settings import MOST_VALUES
from lablag.historians.pi.values import TICK, PiEvent, events_of, time_text

type Pages = dict[str, list[PiEvent]]  # by WebId

_SURE_PAGE = 2  # any server is taken to give this many values of a stream


class RecordedReader:
    """Reads the recorded values of streams, many of them in one call while they are quiet."""

    def __init__(self, client: PiClient) -> None:
        self._client = client
        self._largest_reply = 1
        self._longest_page: dict[int, int] = {}  # by the number of streams, since they may share a limit

    def between(self, streams: Iterable[str], since: int, until: int) -> Iterator[Pages]:
        """Yield the values from `since` to just before `until`, a reply at a time, and each stream's in order."""
        first, last = _tick_from(max(since, 0)), _tick_from(until) - TICK
        if first > last:
            return
        waiting = [dict.fromkeys(batch, first) for batch in self._client.batches("webId", streams)]
        while waiting:
            cursors = waiting.pop()
            count = self._client.most_items // len(cursors)
            if count < _SURE_PAGE:
                waiting += _halves(cursors)
                continue
            try:
                pages = self._fetch(list(cursors), min(cursors.values()), last, count)
            except TooManyItemsError as refusal:
                self._client.ask_for_less(refusal)
                waiting.append(cursors)
                continue
            cut, unsure, taken = self._maybe_cut(pages, count), {}, {}
            for stream, cursor in cursors.items():
                page, end = pages[stream], last + TICK
                if stream in cut and len(cursors) == 1 and page and page[-1].time <= cursor:
                    page, whole = self._past_one_stamp(stream, page, last, count)
                    cut = set() if whole else cut
                if stream in cut:
                    end = max(cursor, page[-1].time) if page else cursor
                    if len(page) >= count:  # a busy stream goes on alone, and nothing of it is fetched twice
                        waiting.append({stream: end})
                    else:
                        unsure[stream] = end
                taken[stream] = [event for event in page if cursor <= event.time < end]
            waiting += _halves(unsure)
            yield taken

    def last_before(self, streams: Iterable[str], time: int) -> dict[str, PiEvent]:
        """Give the last value before a time, of each stream that has one."""
        found: dict[str, PiEvent] = {}
        waiting = list(self._client.batches("webId", streams)) if time > TICK else []
        while waiting:
            batch = waiting.pop()
            try:
                pages = self._fetch(batch, _tick_from(time) - TICK, 0, 1)
            except TooManyItemsError as refusal:
                self._client.ask_for_less(refusal)
                waiting += self._client.batches("webId", batch)
                continue
            found |= {stream: page[0] for stream, page in pages.items() if page}
            if 0 < len(empty := [stream for stream in batch if not pages[stream]]) < len(batch):
                waiting.append(empty)  # the others may have used up the reply
        return found

    def _maybe_cut(self, pages: Pages, count: int) -> set[str]:
        """Name the streams whose pages are not proved to be whole."""
        total = sum(map(len, pages.values()))
        if len(pages) > 1 and (total >= self._largest_reply or total == count):
            return set(pages)
        proved = max(_SURE_PAGE, *(size for streams, size in self._longest_page.items() if streams >= len(pages)))
        return {
            stream
            for stream, page in pages.items()
            if len(page) >= min(count, proved) or (page and page[-1].item.get("Errors"))
        }

    def _past_one_stamp(self, stream: str, page: list[PiEvent], last: int, count: int) -> tuple[list[PiEvent], bool]:
        """Replace a page whose values all share a stamp by one that is whole, or that goes on. Say if it is whole."""
        stamp = page[-1].time
        stuck = InputError(
            f"{self._client.settings.root} cannot give all of a point's values at {time_text(stamp)} in one reply. "
            "Ask its administrator to look at them, or to raise MaxReturnedItemsPerCall."
        )
        while len(page) >= count and page[-1].time == stamp:
            if count >= MOST_VALUES:
                raise stuck
            count = min(2 * count, MOST_VALUES)
            try:
                page = self._fetch([stream], stamp, last, count)[stream]
            except TooManyItemsError:
                raise stuck from None
        if page and page[-1].time > stamp:
            return page, False
        # Read from its other end, a range gives the same values only if neither reply was cut off.
        backwards = self._fetch([stream], last, stamp, count)[stream]
        if sorted(map(repr, backwards)) == sorted(map(repr, page)):
            return page, True
        if self._fetch([stream], stamp, last, count)[stream] == page:
            raise stuck
        return [], False  # values arrived meanwhile

    def _fetch(self, streams: list[str], start: int, end: int, count: int) -> Pages:
        """Get one page of each stream, newest first if `end` is before `start`."""
        pages = self._ask(streams, start, end, count)
        # An error on a value may be one of this transfer. Only one that comes again stands for a bad value.
        if (failed := _failed(pages)) and _failed(pages := self._ask(streams, start, end, count)) - failed:
            raise self._client.unavailable("gives errors in place of values")
        self._largest_reply = max(self._largest_reply, sum(map(len, pages.values())))
        self._longest_page[len(pages)] = max(self._longest_page.get(len(pages), 0), *map(len, pages.values()))
        return pages

    def _ask(self, streams: list[str], start: int, end: int, count: int) -> Pages:
        client, pages = self._client, {}
        options = {"startTime": time_text(start), "endTime": time_text(end), "boundaryType": "Inside"}
        items = client.items("streamsets/recorded", webId=streams, maxCount=count, webIdType="IDOnly", **options)
        with client.understanding():
            for item in items:
                if failure := item.get("Exception") or item.get("WebException") or item.get("Errors"):
                    raise client.unavailable(f"cannot read {item.get('Name')!r}: {client.quoted(failure)}")
                events = events_of(item["Items"])
                inside = [event for event in events if min(start, end) <= event.time <= max(start, end)]
                if len(inside) < len(events) and (failed_values := [one for one in events if one.item.get("Errors")]):
                    words = client.quoted(failed_values[0].item)
                    raise client.unavailable(f"cannot read {item.get('Name')!r}: {words}")
                pages[item["WebId"]] = inside
            return {stream: pages[stream] for stream in streams}


def _tick_from(time: int) -> int:
    """Round a time up to a whole tick."""
    return -(-time // TICK) * TICK


def _failed(pages: Pages) -> set[tuple[str, int]]:
    return {(stream, event.time) for stream, page in pages.items() for event in page if event.item.get("Errors")}


def _halves(cursors: dict[str, int]) -> list[dict[str, int]]:
    """Split streams in two, and keep together those that have been read about as far."""
    ordered = sorted(cursors.items(), key=lambda pair: pair[1])
    return [dict(half) for half in (ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]) if half]
