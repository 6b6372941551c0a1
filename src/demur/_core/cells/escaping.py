"""The apostrophes that keep a spreadsheet from running a cell as a formula."""

import re

SIGNS = "-+=@\uff0d\uff0b\uff1d\uff20"  # what a formula can start with, also in the wide forms of East Asian keyboards
NEGATIVE_NUMBER = r"-[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?%? *"  # starts with a sign, and is harmless

_FORMULA_START = rf"[\t\r]|\s*[{SIGNS}]"
_FORMULA = re.compile(rf"(?!{NEGATIVE_NUMBER}\Z)(?:{_FORMULA_START})")
# Where Excel splits at semicolons, it takes no notice of the quotes of a comma-separated file, so a cell can also
# start in the middle of a text. Lists written with dashes are left alone unless they could call something.
_INNER_START = r'[ "]*(?:=|[-+@][^;\t\r\n]*[(|!])'
_INNER_FORMULA = re.compile(rf"[;\t\r\n](?={_INNER_START})")
_ESCAPE = re.compile(rf"^'(?={_FORMULA_START})|(?<=[;\t\r\n])'(?={_INNER_START})")


def escape(text: str) -> str:
    """A cell with an apostrophe wherever a formula could start.

    >>> escape("=1+1"), escape("-1.5"), escape("a;=b")
    ("'=1+1", '-1.5', "a;'=b")
    """
    if _FORMULA.match(text):
        text = "'" + text
    return _INNER_FORMULA.sub(lambda split: split[0] + "'", text)


def unescape(text: str) -> str:
    """A cell without the apostrophes that `escape` put in.

    >>> unescape("'+1"), unescape("'tis")
    ('+1', "'tis")
    """
    return _ESCAPE.sub("", text) if "'" in text else text
