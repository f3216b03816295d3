"""The grammar of numbers in text, as regular expressions that both `re` and polars accept.

A number is a numeral, with optional affixes for its sign, currency or percent sign. The patterns
apply to trimmed, lowercase text in Unicode form NFKC.
"""

# For each decimal mark, the mark that then separates thousands.
THOUSANDS_MARKS = {".": ",", ",": "."}
CURRENCY_SYMBOL = "[$\u00a2-\u00a5\u058f\u09f3\u0e3f\u20a0-\u20c0]"
# A currency in letters needs a space, since "KR12" is a code.
CURRENCY_WORD = (
    r"usd|eur|gbp|chf|jpy|cny|inr|rub|cad|aud|brl|mxn|pln|sek|nok|dkk|czk|krw|kr\.?|zł|kč|руб\.?"  # noqa: RUF001
)
CURRENCY_PREFIX = f"(?:(?:us|[acr])?{CURRENCY_SYMBOL} *|(?:{CURRENCY_WORD}) +)"
CURRENCY_SUFFIX = f"(?: *(?:{CURRENCY_SYMBOL}|[원円元])| +(?:{CURRENCY_WORD}))"
CURRENCY = f"{CURRENCY_SYMBOL}|[원円元]|{CURRENCY_WORD}"
PERCENTAGE = r"%\)?$"
# Only a text that matches this can have an affix.
AFFIX_CHARACTER = "[^-+0-9.,e ]|-$"
# The substitutions that reduce a number to a signed numeral, in order. $1 is the first group.
AFFIX_SUBSTITUTIONS = (
    ("[\N{MINUS SIGN}\N{EN DASH}]", "-"),
    ("\u2019", "'"),
    # In accounting notation, "$ -" is 0, and (12) and 12- are −12.
    (f"^(?:{CURRENCY_PREFIX}-|-{CURRENCY_SUFFIX})$", "0"),
    (f"^([-+(]?){CURRENCY_PREFIX}", "$1"),
    (f"(?:{CURRENCY_SUFFIX}| ?%)(\\)?)$", "$1"),
    (r"^\((.*)\)$", "-$1"),
    (r"^([0-9., ']*[0-9])-$", "-$1"),
)


def build_numeral_pattern(decimal_mark: str, *, allows_digit_groups: bool = True) -> str:
    """Return the regular expression for a signed numeral with `decimal_mark`."""
    integer, mark = "[0-9]+", f"[{decimal_mark}]"
    if allows_digit_groups:
        integer += f"|[1-9][0-9]{{0,2}}(?:[{THOUSANDS_MARKS[decimal_mark]} '][0-9]{{3}})+"
    if allows_digit_groups and decimal_mark == ".":
        # Indian digit groups, as in 12,34,567.
        integer += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    return f"^[-+]?(?:(?:{integer})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[-+]?[0-9]+)?$"
