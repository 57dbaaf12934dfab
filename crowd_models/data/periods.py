"""When each vote was given: a `Column` of periods, whose names are text in time order."""

import re
import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from crowd_models._util.errors import InputError, listed, option
from crowd_models.data.frames import bare
from crowd_models.data.ids import Column, as_text, factorize

MOST_PERIODS = 10_000
MOST_BATCHES = 12
"""That times are put into, and that the report shows."""
_TOP_UP = "top-up "
_FIRST_BATCH = "batch 1"
_SPANS = {"D": "%Y-%m-%d", "W": "week of %Y-%m-%d", "M": "%Y-%m", "Y": "%Y"}
_SAMPLE = 50_000
_BATCH = re.compile("(batch|round|wave|week)(id|name|no|number)?")
_TIME = re.compile(
    "date|time|datetime|timestamp|ts|(created|submitted|submit|submission|completed|annotated"
    "|labell?ed|answered|rated|voted)(at|on|time|date)"
)
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_LIKE_A_DATE = (
    r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9]{1,2}/[0-9]|[0-9]{1,2}[-.][0-9]{4}$|(.*[ -])?"
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?)\b"
)
_ZONES = {"PST": "-0800", "PDT": "-0700", "UTC": "+0000"}
_UNIX_SECONDS = 1e9, 4e9  # from 2001 to 2096
_ADVICE = f"Write them as in 2026-01-31 or 2026-01-31 14:30, or leave out {option('time')}."


def usual_time_column(columns: Sequence[Hashable]) -> int | None:
    """The position of the only column that is named as times or batches are."""
    names = list(map(bare, columns))
    found = [at for at, name in enumerate(names) if _BATCH.fullmatch(name) or _TIME.fullmatch(name)]
    return found[0] if len(found) == 1 else None


def periods_of(cells: pd.Series, voted: np.ndarray, asked: bool) -> Column | None:
    """The period of each row that ``voted``, from times or from the names of batches.

    A column that nobody ``asked`` for gives None, unless its order is beyond doubt.
    """
    try:
        found = _periods(cells if voted.all() else cells[voted], asked)
    except ValueError as error:  # also pandas's, as for a date that it cannot hold
        if asked:
            raise InputError(f"Column {cells.name!r} cannot order the votes. {error}") from None
        return None
    if found is None or voted.all():
        return found
    codes = np.zeros(len(voted), np.int32)
    codes[voted] = found.codes
    return Column(codes, found.values)


def _periods(cells: pd.Series, asked: bool) -> Column | None:
    if cells.empty:
        return None
    if cells.hasnans:
        raise InputError(f"It is empty for {cells.isna().sum():,} of them.")
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        return Column(cells.cat.codes.to_numpy(np.int32), as_text(cells.cat.categories))
    is_batch = bool(_BATCH.fullmatch(bare(cells.name)))
    if (times := _plain_times(cells, is_batch)) is not None:
        return _binned(times)
    if not asked and len(cells) > _SAMPLE:  # the rest is slow, so a sample must show promise
        some = _some(cells)
        if some.astype("str").nunique() > MOST_PERIODS or _periods(some, asked) is None:
            return None
    column = factorize(cells.astype("str").str.strip() if cells.dtype == object else cells)
    if column.values.dtype.kind == "O":
        texts = as_text(column.values).str.strip()
        column = column.renamed(texts.where(texts != ""))
    if (column.codes < 0).any():
        raise InputError(f"It is empty for {np.sum(column.codes < 0):,} of them.")
    names = as_text(column.values)
    if names.str.match(_LIKE_A_DATE, case=False).any():
        return _binned(_written_times(names)[column.codes])
    numbers = pd.to_numeric(names, errors="coerce")
    if (times := _unix_times(numbers.to_numpy(float))) is not None and not is_batch:
        return _binned(times[column.codes])
    stems = names.str.replace(r"[0-9]+|\b[A-Za-z]$", "", regex=True)
    if not (asked or (is_batch and stems.nunique() == 1)):  # such as seconds spent, or "pilot"
        return None
    if len(names) > MOST_PERIODS:
        raise InputError(
            f"It holds no dates, and {len(names):,} batches are over the limit of {MOST_PERIODS:,}."
        )
    column = (column if numbers.hasnans else column.renamed(numbers)).sorted()
    return Column(column.codes.astype(np.int32), as_text(column.values))


def _some[T: (pd.Series, np.ndarray)](values: T) -> T:
    return values[:: 1 + len(values) // _SAMPLE]


def _plain_times(cells: pd.Series, is_batch: bool) -> np.ndarray | None:
    """Seconds since 1970, if that takes no parsing but Arrow's of ISO 8601."""
    if cells.dtype.kind == "M":
        return pd.DatetimeIndex(cells).as_unit("s").asi8
    if cells.dtype.kind in "iuf":
        return None if is_batch else _unix_times(cells.to_numpy())
    if isinstance(cells.dtype, pd.StringDtype):
        texts = pa.array(cells)
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(kind := pa.timestamp("us", zone))  # fails fast on other text
                return texts.cast(kind).cast(pa.int64()).to_numpy() // 10**6
    return None


def _unix_times(numbers: np.ndarray) -> np.ndarray | None:
    first, last = _UNIX_SECONDS
    for per_second in 1, 1000:
        if first * per_second <= numbers.min() and numbers.max() < last * per_second:
            return numbers.astype(np.int64) // per_second
    return None


def _written_times(texts: pd.Index) -> np.ndarray:
    """Seconds since 1970, by the one format that suits every text."""
    cleaned = texts.str.replace(r" ([A-Z]{3}) ([0-9]{4})$", r" \2 \1", regex=True)  # as MTurk's
    for name, offset in _ZONES.items():
        cleaned = cleaned.str.replace(f" {name}", f" {offset}")
    formats: list[str | None] = ["ISO8601"]
    if not re.match(_ISO, cleaned[0]):
        # "May" is short and long at once, and hides which of the two the other months are.
        example = cleaned[np.argmin(cleaned.str.contains("May"))]
        example = re.sub(r"[0-9]+(:[0-9:]+ )[AP]M", r"11\1AM", example)  # pandas fails on PM
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            formats = [guess_datetime_format(example, dayfirst) for dayfirst in (False, True)]
    readings = [
        pd.to_datetime(cleaned, format=each, errors="coerce", utc=True)
        for each in dict.fromkeys(formats)
        if each and not re.match("%Y.%d", each)
    ]
    whole = [times for times in readings if not times.hasnans]
    if not whole:
        odd = min((texts[times.isna()] for times in readings), key=len, default=texts)
        raise InputError(f"These cannot be read as dates: {listed(odd, 3)}. {_ADVICE}")
    if (differ := whole[0] != whole[-1]).any():
        raise InputError(
            f"In {listed(texts[differ], 3)}, either the day or the month may come first. {_ADVICE}"
        )
    return whole[0].as_unit("s").asi8


def _binned(seconds: np.ndarray) -> Column:
    """Times to the second; or, if they are very many, to the minute, the hour or the day."""
    some = _some(seconds)
    step = next((n for n in (1, 60, 3600) if len(pd.unique(some // n)) <= MOST_PERIODS), 86_400)
    codes, starts = factorize(seconds // step).sorted()
    return Column(codes, pd.to_datetime(starts * step, unit="s").astype("str"))


def one_batch(name: str, n_answers: int) -> Column:
    return Column(np.zeros(n_answers, np.int32), pd.Index([name]))


def followed_by(
    earlier: Column | None, n_earlier: int, later: Column | None, n: int, is_top_up: bool = False
) -> Column:
    """The periods of ``n_earlier`` votes, then of ``n`` new ones. Those with none are the next
    batch; or a top-up, which is for the earlier items."""
    earlier = earlier or one_batch(_FIRST_BATCH, n_earlier)
    if later is None and is_top_up:
        later = one_batch(f"{_TOP_UP}{earlier.values.str.startswith(_TOP_UP).sum() + 1}", n)
    elif later is None:
        numbers = earlier.values.str.extract("^(?:batch )?([0-9]{1,3})$", expand=False).dropna()
        later = one_batch(f"batch {max([1, *map(int, numbers)]) + 1}", n)
    both = Column(
        np.append(earlier.codes, later.codes + len(earlier.values)),
        earlier.values.append(later.values),
    )
    both = both.renamed(both.values.where(both.uses() > 0))
    return both.sorted() if both.values.str.match(_ISO).all() else both


def batches_of(periods: Column | None, item: np.ndarray) -> tuple[Column, np.ndarray]:
    """Each answer's batch, and whether it is a top-up, which goes to its item's first batch."""
    period, names = periods or one_batch(_FIRST_BATCH, len(item))
    is_top_up = np.asarray(names.str.startswith(_TOP_UP))[period]
    first = pd.Series(period).groupby(item).transform("min").to_numpy()
    batch = Column(np.where(is_top_up, first, period), names)
    batch = batch.without(batch.uses() == 0)

    dated = batch.values.where(batch.values.str.match(_ISO))
    times = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True).tz_localize(None)
    for span, form in _SPANS.items():
        names = times.to_period(span).start_time.strftime(form)
        if names.nunique() <= MOST_BATCHES:
            break
    return batch.renamed(batch.values.where(times.isna(), names)), is_top_up
