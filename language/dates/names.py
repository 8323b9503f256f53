"""The English names of months and weekdays, in order. Each full name is followed by its abbreviations."""

_MONTH_SPELLINGS = [
    ("january", "jan"),
    ("february", "feb"),
    ("march", "mar"),
    ("april", "apr"),
    ("may",),
    ("june", "jun"),
    ("july", "jul"),
    ("august", "aug"),
    ("september", "sept", "sep"),
    ("october", "oct"),
    ("november", "nov"),
    ("december", "dec"),
]
_WEEKDAY_SPELLINGS = [
    ("monday", "mon"),
    ("tuesday", "tues", "tue"),
    ("wednesday", "wed"),
    ("thursday", "thurs", "thur", "thu"),
    ("friday", "fri"),
    ("saturday", "sat"),
    ("sunday", "sun"),
]

MONTHS = [spellings[0] for spellings in _MONTH_SPELLINGS]
WEEKDAYS = [spellings[0] for spellings in _WEEKDAY_SPELLINGS]

# By every spelling, and numbered as `datetime` does: January is 1, and Monday is 0.
MONTH_NUMBERS = {name: number for number, spellings in enumerate(_MONTH_SPELLINGS, 1) for name in spellings}
WEEKDAY_NUMBERS = {name: number for number, spellings in enumerate(_WEEKDAY_SPELLINGS) for name in spellings}
