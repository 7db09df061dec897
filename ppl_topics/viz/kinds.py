"""What a column's cells stand for, as far as its name and values tell: codes, years, amounts, people, an order."""

import re
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd

from ppl_topics.corpus.dates import mostly
from ppl_topics.corpus.files.values import typed
from ppl_topics.corpus.formula.columns import natural
from ppl_topics.errors import InputError

YEARS = 1400, 2200
_NUMBER = r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?"
_AMOUNT = r"[-+(]?[$€£¥₹₩₽]? ?\d[\d.,'’ ]*[$€£¥₹₩₽%]?\)?"
_PADDED = r"0\d+"  # "007" is a code
_PACKED_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
EMAIL = re.compile(r"(?<![\w.+'-])\w[\w.+'-]{0,63}@[\w-]+(?:\.[\w-]+)+")
_CONTACT = re.compile(
    rf"{EMAIL.pattern}|^@\w+$|^(\d{{1,3}}\.){{3}}\d{{1,3}}$"  # a handle, an IP address
    r"|^(?=[+(0]|\d{3}[ .-]\d{3}[ .-]\d{4}$)\+?(?:[ ().-]{0,2}\d){9,15}$"  # a telephone number
)

# The words of a column's name that tell what its numbers are.
_TELLING = {
    "category": "id ids code zip zipcode postcode postal plz cp cep fips sku isbn issn key hotel store shop branch "
    "school ward district region county precinct site product item user customer class category cluster group type",
    "date": "year yr py date decade season vintage jahr année annee año ano anno jaar år rok год",
    "number": "price rent cost fee salary wage income revenue sales amount total count age size length area weight "
    "score population votes likes views words tokens pages timestamp day preis miete prix loyer precio usd eur gbp",
}
_TELLS = {word: kind for kind, words in _TELLING.items() for word in words.split()}
_PERSONAL = re.compile(
    r"(.* )?(e ?mail( address)?|(tele)?phone|mobile|ssn|passport|iban|ip( address)?|(first|last|full|sur|user|screen) "
    r"?name|user|customer|client|patient|respondent|participant|employee|student|reviewer|guest|sender|recipient)"
    r"( ?(id|name|number|no))?"
)

# Values that have an order of their own. Months and days may be cut to their first three letters or more.
_MONTHS = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_SCALES = (
    *_MONTHS,
    "monday tuesday wednesday thursday friday saturday sunday",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "lunes martes miércoles jueves viernes sábado domingo",
    "spring summer autumn fall winter",
    "q1 q2 q3 q4",
    "morning afternoon evening night",
    "very_low low medium moderate high very_high",
    "very_poor poor fair average good very_good excellent",
    "strongly_disagree disagree somewhat_disagree neutral neither_agree_nor_disagree somewhat_agree agree "
    "strongly_agree",
    "very_dissatisfied dissatisfied neutral satisfied very_satisfied",
    "never rarely sometimes often always",
)
_WITH_YEAR = re.compile(r"(\d{4}|)[\s/-]*(.*?)\.?(?:[\s,/'-]+(\d{4}|\d\d))?", re.DOTALL)


def numbers_in(name: str, distinct: pd.Series, counts: np.ndarray, sure: bool = False) -> np.ndarray | None:
    """Each text's number or NaN, if they are numbers. Unless one is `sure` of that, 007 and 20210105 are none."""
    if not sure and (distinct.str.fullmatch(_PADDED).any() or mostly(distinct.str.fullmatch(_PACKED_DATE), counts)):
        return None
    numbers = None
    if mostly(distinct.str.fullmatch(f"{_NUMBER}|{_PADDED}"), counts):
        numbers = pd.to_numeric(distinct, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    if (numbers is None or np.isnan(numbers).any()) and mostly(distinct.str.fullmatch(_AMOUNT), counts):
        with suppress(*[InputError] * (not sure or numbers is not None)):  # as in $1,400.50
            values = typed(distinct.tolist(), name, kind="number" if sure else None)
            numbers = numbers if any(isinstance(value, str) for value in values) else np.array(values, float)
    return (
        np.where(np.isfinite(numbers), numbers, np.nan) if numbers is not None and np.isfinite(numbers).any() else None
    )


def told_by(name: str) -> str | None:
    """The kind of numbers that a column's name suggests. Its last telling word decides, as in hotel_price."""
    return next((_TELLS[word] for word in reversed(_words(name)) if word in _TELLS), None)


def kind_of_numbers(name: str, numbers: np.ndarray, counts: np.ndarray) -> str:
    """Codes are of the kind "category", years of "date", and amounts of "number"."""
    known = ~np.isnan(numbers)
    values, counts = numbers[known], counts[known]
    told = told_by(name)
    if (values % 1).any() or told == "number":
        return "number"
    if told == "category":
        return "category"
    rounded = np.mean((values % 5 == 0) | (values % 10 == 9)) > 0.8  # as prices are; three in ten are by chance
    past = (values >= YEARS[0]) & (values <= date.today().year + 1)
    if mostly((values >= YEARS[0]) & (values <= YEARS[1]), counts):
        ahead = counts[~past & (values <= YEARS[1])].sum() > 0.02 * counts.sum()
        return "date" if told == "date" or not (ahead or (rounded and values.min() < 1900)) else "number"
    return "category" if not (rounded or told) and _are_codes(values, counts) else "number"


def _are_codes(values: np.ndarray, counts: np.ndarray) -> bool:
    """Two documents have the same amount about as often as neighbouring ones, and the same code far more often. Codes
    that were given out in a row are few and all common, or else long and alike but for the last digits."""
    if len(values) <= 30 and mostly(counts >= 5, counts):
        return True
    if not mostly(values >= 100, counts) or counts[counts > 1].sum() <= counts.sum() / 5:
        return False
    order = np.argsort(values)
    values, counts = values[order], counts[order].astype(float)
    same, beside = counts @ (counts - 1), (counts[1:] * counts[:-1])[np.diff(values) == 1].sum()
    return bool(same > 3 * beside or (values[0] >= 10_000 and values[-1] < 1.1 * values[0]))


def is_personal(name: str) -> bool:
    """Whether a column of this name says who somebody is."""
    return bool(_PERSONAL.fullmatch(" ".join(_words(name))))


def is_contact(cell: str) -> bool:
    return bool(_CONTACT.search(cell))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def order_of(labels: list[str]) -> list[int]:
    """The labels' places, sorted: months, days and scales as they run, with any year first; others by alphabet."""
    parts = [match for label in labels if (match := _WITH_YEAR.fullmatch(label.casefold()))]
    best: list[tuple[float, float]] = [(np.inf, 0)] * len(labels)
    most = max(len(labels) / 2, 1)  # a few, such as "unknown", may be off the scale
    for scale in _SCALES:
        steps = [step.replace("_", " ") for step in scale.split()]
        places = [_place(part[2], steps) for part in parts]
        if (found := sum(place is not None for place in places)) > most:
            years = [_year(part[1] or part[3] or "0") for part in parts]
            most, best = found, [(np.inf, 0) if p is None else (y, p) for y, p in zip(years, places, strict=True)]
    return sorted(range(len(labels)), key=lambda i: (best[i], natural(labels[i])))


def months_in(distinct: pd.Series, counts: np.ndarray, sure: bool) -> pd.Series | None:
    """Texts such as "Apr 2006" as dates, if they are. "Apr-06" may be a day, unless one is `sure`."""
    if not mostly(distinct.str.fullmatch(rf"\D{{4,12}}(\d\d){{{1 if sure else 2},2}}"), counts):
        return None
    parts = distinct.str.casefold().str.extract(f"^{_WITH_YEAR.pattern}$").fillna("")
    for names in _MONTHS:
        months = parts[1].map({text: _place(text, names.split()) for text in parts[1].unique()}).astype(float) + 1
        years = parts[2].map(lambda digits: _year(digits) if digits else np.nan)
        dates = pd.to_datetime(pd.DataFrame({"year": years, "month": months, "day": 1}), errors="coerce")
        if mostly(dates.notna(), counts):
            return dates
    return None


def _place(text: str, steps: list[str]) -> int | None:
    found = (i for i, step in enumerate(steps) if step == text or (len(text) >= 3 and step.startswith(text)))
    return next(found, None)


def _year(digits: str) -> int:
    return int(digits) + (len(digits) == 2) * (2000 if digits < "69" else 1900)
