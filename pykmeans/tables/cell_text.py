"""The meaning of column names and of single cells: missing markers, categories and booleans."""

import re
import unicodedata
from collections.abc import Sequence

# All texts here are in the form that `normalize_text` returns, in which "…" is "...".
SPREADSHEET_ERRORS = (
    "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?", "#nv", "#wert!", "#zahl!",
    "#bezug!", "#valeur!", "#nombre!", "#n/d", "#n/b", "#¡div/0!", "#¡valor!", "#valor!",
    "#valore!", "#н/д", "#дел/0!", "#знач!", "#число!", "#ссылка!",
)  # fmt: skip
# Each is a missing number, but a valid category, as in the answers to a survey.
MISSING_NUMBER_WORDS = ("none", "missing", "unknown")
MISSING_MARKERS = (
    "", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n", "?",
    "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", ":", "k.a.", "н/д",
    *SPREADSHEET_ERRORS, *MISSING_NUMBER_WORDS,
)  # fmt: skip
TRUE_TEXTS = (
    "1", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si", "vero",
    "sì", "verdadeiro", "sim", "waar", "prawda", "tak", "истина", "да", "예", "是", "はい",
)  # fmt: skip
FALSE_TEXTS = (
    "0", "false", "f", "no", "n", "falsch", "nein", "faux", "non", "falso", "não", "onwaar", "nee",
    "fałsz", "nie", "ложь", "нет", "아니오", "아니요", "否", "いいえ",
)  # fmt: skip
BOOLEANS_BY_TEXT = dict.fromkeys(TRUE_TEXTS, True) | dict.fromkeys(FALSE_TEXTS, False)
INTEGER_WITH_ZERO_FRACTION = re.compile(r"(-?\d+)\.0+")
# These patterns apply to the result of `split_name`.
# A name in one word needs such a stem, since "paid", "lipid" and "casino" are not identifiers.
ENTITY = (
    "(customer|cust|client|user|member|account|acct|order|invoice|ticket|product|item|employee|emp"
    "|store|shop|patient|person|student|household|respondent|transaction|session|policy|record|geo)"
)
ID_NAME = re.compile(
    rf"\b({ENTITY}?id|uuid|guid|ид)\b(?! (card|count))|\b{ENTITY} ?(no|nr|key|ref|#)$"
    r"|\b(sku|ean|upc|isbn|ssn|fips|zip|(zip|post|postal) ?code|plz|postleitzahl)$"
    r"|(nummer|\w{4}nr|번호|编号|番号)$|^номер\b"
)
MAX_DISTINCT_COUNT = 20


def normalize_text(text: str) -> str:
    """Return `text` in Unicode form NFKC, trimmed and casefolded."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def normalize_name(name: str) -> str:
    """Return `name` without letter case, whitespace, underscores, periods and hyphens."""
    return re.sub(r"[\s_.-]", "", normalize_text(name))


def split_name(name: str) -> str:
    """Return the words of `name` in lowercase with spaces, as "invoice no" for "InvoiceNo."."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+|#", words.lower()))


def match_column_names(present_names: Sequence[str], names: Sequence[str]) -> list[list[int]]:
    """Return for each of `names` its exact match in `present_names`, or its normalized matches."""
    exact_matches = {name: [index] for index, name in enumerate(present_names)}
    normalized_matches: dict[str, list[int]] = {}
    for index, name in enumerate(present_names):
        normalized_matches.setdefault(normalize_name(name), []).append(index)
    return [
        exact_matches.get(name) or normalized_matches.get(normalize_name(name), [])
        for name in names
    ]


def is_identifier_name(name: str) -> bool:
    """Whether a column called `name`, such as "CustomerID", is an identifier with any values."""
    return bool(ID_NAME.search(split_name(name)))


def is_mostly_distinct(distinct_count: int, cell_count: int) -> bool:
    """Whether `distinct_count` texts in `cell_count` filled cells are too many for categories."""
    return distinct_count > max(MAX_DISTINCT_COUNT, cell_count / 2)


def normalize_category(value: object) -> str:
    """Return the text by which categories are compared: 3.0 is "3", True is "true", None is ""."""
    text = "" if value is None else normalize_text(str(value))
    return match[1] if (match := INTEGER_WITH_ZERO_FRACTION.fullmatch(text)) else text


def is_missing_category(text: str) -> bool:
    """Whether `text`, a result of `normalize_category`, marks a missing cell."""
    return text in MISSING_MARKERS and text not in MISSING_NUMBER_WORDS


def parse_boolean(value: object) -> bool | None:
    """Return the boolean that `value` spells, such as "Yes", "FALSCH" or 1, or else None."""
    return BOOLEANS_BY_TEXT.get(normalize_category(value))
