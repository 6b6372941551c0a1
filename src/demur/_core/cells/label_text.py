"""What stands in a label's cell besides a class: a chat model's dressing, and the markers for "no label"."""

import re
from collections.abc import Collection, Mapping

from demur._core.cells.lists import sole_answer
from demur._core.cells.numbers_and_dates import GAPS

_LONGEST_DRESSED = 300  # characters; bounds the cost of the patterns
_HEADING = (
    r"(?:(?:the|my) )?(?:(?:final|correct|predicted) )?(?:label|answer|class|classification|category|sentiment|"
    r"verdict|prediction|output|result|response|rating|score|grade|topic|intent)"
)
_PAIRS = ("**", "__", "``", '""', "''", "\u201c\u201d", "\u2018\u2019", "\u201e\u201c", "\u00ab\u00bb", "\u300c\u300d")
# Each pattern takes off one layer. No sign is taken that may tell classes apart, as in C#, A-, A* or <5.
_LAYERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"```(?:json|text)(?= )(?P<inside>.+)```",
        rf"[*_]*{_HEADING}[*_]*(?: ?:(?:[*_]+ )?| is:? )(?P<inside>.+)",
        rf"""\{{ ?["']{_HEADING}["'] ?:(?P<inside>[^:]+)\}}""",
        *(rf"{re.escape(pair[0])}(?P<inside>.+){re.escape(pair[1])}" for pair in _PAIRS),
        r"\[(?P<inside>[^,]+)\]",  # with a comma, it is a list or a bin
        r"\((?P<inside>[^\d(),]+)\)",  # around a number, brackets may be a minus sign
        r"<(\w+)>(?P<inside>[^<]+)</\1>",
        r"\$?\\boxed\{(?P<inside>.+)\}\$?",
        r"(?:[-*\u2022]|#+) (?P<inside>[^\W\d].*|\*\*.+)",  # a bullet or a heading, but not the sign of "- 1"
        r"(?P<inside>.*[^.])[.,;\u3002]",
        r"(?P<inside>.*[^\W\d]|.+\*\*)!",
    )
]
_PLAIN = re.compile(r"[^\W_](?:[\w-]*[^\W_])?")  # one bare word, as most labels are
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")

_WORDS_FOR_GAPS = GAPS - {"none", "missing", "nat"}  # these three name classes, too
_NOT_DONE = frozenset({"skip", "skipped", "abstain", "unlabelled", "unlabeled"})
_SENTINELS = frozenset({"-1", "-9", "-99", "-100", "-999", "-9999"})
_TRUTH_VALUES = frozenset({"true", "false"})
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?")
_REGIONS = frozenset({"eu", "emea", "apac", "apj", "latam", "anz", "mena", "europe", "asia"})  # beside North America
_CODE = re.compile(r"[A-Z]{2,5}|[a-z]{2}")
_PLAIN_ANSWERS = frozenset({"yes", "no", "true", "false", "pos", "neg", "pass", "fail", "good", "bad", "spam", "ham"})


def undressed(text: str) -> str:
    """A label without the emphasis, quotes, heading and full stop around it. Its white space must be single spaces.

    >>> undressed('**Label:** "Dog".'), undressed("C++"), undressed("***")
    ('Dog', 'C++', '***')
    """
    text = text.rpartition("</think>")[2].strip() or text  # a reasoning model's answer follows its thoughts
    if len(text) > _LONGEST_DRESSED or _PLAIN.fullmatch(text):
        return text
    text = sole_answer(text) or text
    for layer in _LAYERS:
        found = layer.fullmatch(text)
        if found and _LETTER_OR_DIGIT.search(found["inside"]):
            return undressed(found["inside"].strip())
    return text


def markers_among(labels: Mapping[str, str]) -> tuple[set[str], set[str]]:
    """Of a column's labels, those that mean "no label", and those that may as well be classes.

    `labels` has each label's spelling, under its key.

    >>> markers_among({"na": "NA", "0": "0", "1": "1"}), markers_among({"-1": "-1", "0": "0", "1": "1"})
    (({'na'}, set()), (set(), {'-1'}))
    """
    suspects = labels.keys() & (GAPS | _NOT_DONE | _SENTINELS)
    others = {key: spelling for key, spelling in labels.items() if key not in suspects}
    are_values = all(key in _TRUTH_VALUES or _NUMBER.fullmatch(key) for key in others)
    words = {key for key in suspects - _SENTINELS if are_values or _is_word_for_no_label(key, labels[key], others)}
    numbers = [float(key) for key in others if _NUMBER.fullmatch(key)]
    sentinels = suspects & _SENTINELS
    if min(numbers, default=0) < 0:  # a scale that runs below zero
        sentinels = {key for key in sentinels if float(key) < 10 * min(numbers)}
    elif len(others) < 2 or numbers == [1] or any(name.startswith("+") for name in others.values()):  # -1 and +1
        sentinels -= {"-1"}
    if len(labels) - len(words) - len(sentinels) < 2:  # nothing to classify, unless they are classes
        return set(), words & _WORDS_FOR_GAPS if others else set()
    doubtful = {key for key in sentinels if -float(key) == max(numbers, default=0)}
    if "na" in words and _are_codes(others):
        doubtful.add("na")
    return (words | sentinels) - doubtful, doubtful


def _is_word_for_no_label(key: str, spelling: str, others: Mapping[str, str]) -> bool:
    """Among labels that are words."""
    if key == "none":  # as Python prints a gap, unless the classes are capitalised too
        return spelling == "None" and all(other.islower() for other in others.values())
    if key == "na":  # Na is sodium
        return spelling != "Na" and _REGIONS.isdisjoint(others)
    if not _LETTER_OR_DIGIT.search(key):  # a sign, which may be one of several, as in + and -
        return all(map(_LETTER_OR_DIGIT.search, others))
    return key in _WORDS_FOR_GAPS or key in _NOT_DONE


def _are_codes(labels: Mapping[str, str]) -> bool:
    """Whether most are abbreviations, as NA might be."""
    codes = [key for key, spelling in labels.items() if _CODE.fullmatch(spelling) and key not in _PLAIN_ANSWERS]
    return 2 * len(codes) > len(labels)


def markers_beside_classes(keys: Collection[str]) -> set[str]:
    """Those of a column's keys that mean "no label", given that they are none of the known classes.

    Beside only one other value, -1 is that value's opposite.
    """
    words = set(keys) & (_WORDS_FOR_GAPS | _NOT_DONE)
    others = set(keys) - words - _SENTINELS
    return words | (set(keys) & _SENTINELS if len(others) > 1 else set())
