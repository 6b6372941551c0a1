"""The apostrophes that keep a spreadsheet from running a cell as a formula."""

import re

_SIGNS = "-+=@\uff0d\uff0b\uff1d\uff20"
_NEGATIVE = r"-[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?%? *\0"
# These two work on a column's cells joined by NUL.
_FORMULA = re.compile(rf"\0(?!{_NEGATIVE})(?=[\t\r]|\s*[{_SIGNS}])")
# Where Excel splits at semicolons, it takes no notice of the quotes of a comma-separated file, so a cell can also
# start in the middle of a text. Lists written with dashes are left alone unless they could call something.
_INNER = r'(?=[ "]*(?:=|[-+@][^;\t\r\n\0]*[(|!]))'
_INNER_FORMULA = re.compile(rf"([;\t\r\n]){_INNER}")
_ESCAPE = re.compile(rf"^'(?=[\t\r]|\s*[{_SIGNS}])|(?<=[;\t\r\n])'{_INNER}")


def unescape(text: str) -> str:
    """A cell without the apostrophes that `write_csv` put in.

    >>> unescape("'+1"), unescape("'tis")
    ('+1', "'tis")
    """
    return _ESCAPE.sub("", text)
