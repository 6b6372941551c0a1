"""The names of classes and columns, however they were typed, and cells that no spreadsheet runs."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from demur._core import limits
from demur._core.cells.kinds import as_text
from demur._core.cells.label_text import markers_among, markers_beside_classes, undressed
from demur._core.errors import InputError, Notice, briefly, listed

SIGNS = "-+=@\uff0d\uff0b\uff1d\uff20"  # what a formula can start with, also in the wide forms of East Asian keyboards
NEGATIVE_NUMBER = r"-[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?%? *"  # starts with a sign, and is harmless

_FORMULA_START = rf"[\t\r]|\s*[{SIGNS}]"
_FORMULA = re.compile(rf"(?!{NEGATIVE_NUMBER}\Z)(?:{_FORMULA_START})")
# Where Excel splits at semicolons, it takes no notice of the quotes of a comma-separated file, so a cell can also
# start in the middle of a text. Lists written with dashes are left alone unless they could call something.
_INNER_START = r'[ "]*(?:=|[-+@][^;\t\r\n]*[(|!])'
_INNER_FORMULA = re.compile(rf"[;\t\r\n](?={_INNER_START})")
_ESCAPE = re.compile(rf"^'(?={_FORMULA_START})|(?<=[;\t\r\n])'(?={_INNER_START})")

_JOINER = re.compile(r"(?<=[^\W\d_]{2})[_-](?=[^\W\d_]{2})")  # between words
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # ASCII, from the wide forms of East Asian keyboards
_WHOLE = re.compile(r"([+-]?\d+)[.,](?:0|00|0{4,})")  # 1,000 may be a thousand
NAME_THE_CLASSES = "name the classes (--classes A,B,C, or classes= in Python)"
_MOST_LETTERS_AS_CHOICES = 10  # more than so many in both cases are an alphabet, in which a is not A
_LEAST_LIKENESS = 0.65  # of a name to its misspelling, as difflib measures it
_SHOWN_MERGES = 6  # in one notice
_SHOWN_LENGTH = 60  # of a cell in a message
_COMPARED_LENGTH = 200  # bounds the cost of finding the nearest name, which is quadratic
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?")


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


def read_classes(
    counts: Mapping[Any, float], classes: Sequence[Any] | None = None, *, predicted: Collection[Any] = ()
) -> tuple[dict[Any, Any], list[Notice]]:
    """The class of each distinct label, or None where it is no label, and notices. `counts` has the rows of each.

    Unless the `classes` are named, each is called by the commonest of its plainest spellings, and markers such as NA
    are no labels. Labels that were `predicted` for the same rows are read too, and settle whether a marker is a class.

    >>> read_classes({"dog": 2, "**Dog**": 5, "cat": 4, "N/A": 1})[0]
    {'dog': 'dog', '**Dog**': 'dog', 'cat': 'cat', 'N/A': None}
    """
    rows = dict.fromkeys(predicted, 0.0) | dict(counts)
    if classes is None:
        names = _own_classes(rows, labels=counts, predicted=predicted)
    else:
        names = named_among(rows, classes)
        _check_named(names, classes)
    return names, _label_notices({label: names[label] for label in counts}, counts, are_named=classes is not None)


def named_among(labels: Collection[Any], classes: Sequence[Any]) -> dict[Any, Any]:
    """The class of each distinct label, or None. A class that is equal to it goes first, as 1 is to True."""
    equal = {name: name for name in classes}
    return {label: equal.get(label, name) for label, name in zip(labels, match_labels(labels, classes)[0], strict=True)}


def _own_classes(rows: Mapping[Any, float], *, labels: Collection[Any], predicted: Collection[Any]) -> dict[Any, Any]:
    keys = {label: label_key(label) for label in rows}
    letters = [label for label in rows if isinstance(label, str) and len(label) == 1 and label.isupper()]
    if sum(letter.lower() in rows for letter in letters) > _MOST_LETTERS_AS_CHOICES:
        keys |= {letter: letter for letter in letters}
    spellings: dict[str, dict[Any, float]] = defaultdict(dict)
    for label, key in keys.items():
        spellings[key][label] = rows[label]
    spellings.pop("", None)
    names = {key: _commonest(found) for key, found in spellings.items()}
    markers, doubtful = markers_among({key: undressed(tidy(as_text(name))) for key, name in names.items()})
    for key in sorted(doubtful):
        if spellings[key].keys().isdisjoint(labels):
            markers.add(key)
        elif spellings[key].keys().isdisjoint(predicted):
            others = sorted((name for other, name in names.items() if other not in {key, *markers}), key=as_text)
            beside = f" beside {listed(others)}" if others else ""
            raise InputError(
                f'The label {listed([names[key]])} may be a class{beside}, or may mean "no label". To say which, '
                f"{NAME_THE_CLASSES}. Any other value is then no label."
            )
    return {label: None if key in markers else names.get(key) for label, key in keys.items()}


def _commonest(spellings: Mapping[Any, float]) -> Any:
    """Spellings that differ only in white space, or as 1 and 1.0 do, count together."""
    if len(spellings) == 1:
        return next(iter(spellings))
    texts = {label: tidy(as_text(label)) for label in spellings}
    counts: dict[str, float] = defaultdict(float)
    for label, text in texts.items():
        counts[text] += spellings[label]

    def rank(label: Any) -> tuple[Any, ...]:
        text = texts[label]
        is_dressed = undressed(text.translate(_NARROW)) != text
        return not counts[text], is_dressed, -counts[text], len(text), text, len(str(label)), repr(label)

    return min(spellings, key=rank)


def _check_named(names: Mapping[Any, Any], classes: Sequence[Any]) -> None:
    """A slip in a class's name would take the label from all of its rows."""
    if len(set(classes)) < max(len(classes), 2) or not all(map(label_key, classes)):
        raise InputError(f"Name two or more classes, each once, not {listed(classes) or 'none'}.")
    found = set(names.values())
    outside = {label_key(label): label for label, name in names.items() if name is None}
    for name in classes:
        if name not in found and (near := difflib.get_close_matches(label_key(name), outside, 1, _LEAST_LIKENESS)):
            raise InputError(
                f"No row has the class {listed([name])}, but some have {listed([outside[near[0]]])}, which is not "
                "among the classes. Spell the class as the labels do, or name both."
            )


def _label_notices(names: Mapping[Any, Any], counts: Mapping[Any, float], *, are_named: bool) -> list[Notice]:
    spellings = defaultdict(list)
    for label, name in names.items():
        spellings[name].append(label)
    outside = sorted((label for label in spellings.pop(None, []) if as_text(label).strip()), key=lambda x: -counts[x])
    merged = [
        f"{listed(sorted(map(briefly, spellings[name])))} as {briefly(name)!r}"
        for name in sorted(spellings, key=as_text)
        if len(spellings[name]) > 1
    ]
    notices = []
    if merged:
        shown = "; ".join(merged[:_SHOWN_MERGES])
        if len(merged) > _SHOWN_MERGES:
            shown += f"; and {len(merged) - _SHOWN_MERGES:,} more"
        message = f"Spellings were read as one class: {shown}. If any are different classes, {NAME_THE_CLASSES}."
        notices.append(Notice("label_spellings", message))
    if outside:
        way_out = "They are not among the classes named." if are_named else f"If one is a class, {NAME_THE_CLASSES}."
        cells = round(sum(counts[label] for label in outside))
        notices.append(
            Notice("label_spellings", f"{cells:,} cells were read as no label: {listed(outside)}. {way_out}")
        )
    return notices


def read_labels(
    cells: Iterable[Any], counts: np.ndarray | None = None, *, classes: Sequence[str] | None = None
) -> tuple[np.ndarray, list[Notice]]:
    """`read_classes` for a file's cells: class names as tidy strings, None for no label, and notices.

    A cell stands for `counts` rows, or for one.

    >>> read_labels(["Yes", "yes ", "yes", "", 1.0])[0].tolist()
    ['yes', 'yes', 'yes', None, '1']
    """
    codes, written = distinct_texts(cells)
    rows: dict[str, float] = defaultdict(float)
    for cell, count in zip(written, np.bincount(codes, counts).tolist(), strict=True):
        rows[cell] += count
    names, notices = read_classes(rows, classes)
    if classes is None:
        names = {cell: name and tidy(name) for cell, name in names.items()}
    return np.array([names[cell] for cell in written], object)[codes], notices


def same_names(cells: Iterable[Any]) -> np.ndarray:
    """Names of people or files, each in the commonest of its spellings, and None for an empty cell.

    >>> same_names(["Ann", "ann ", "Ann", "NA", ""]).tolist()
    ['Ann', 'Ann', 'Ann', 'NA', None]
    """
    codes, distinct = pd.factorize(pd.Series(cells, dtype=object), use_na_sentinel=False)
    keys = [fold(as_text(name)) for name in distinct]
    spellings: dict[str, dict[Any, float]] = defaultdict(dict)
    for key, name, count in zip(keys, distinct, np.bincount(codes), strict=True):
        spellings[key][name] = count
    names = {key: _commonest(found) for key, found in spellings.items() if key}
    return np.array([names.get(key) for key in keys], object)[codes]


def are_markers(values: Iterable[Any]) -> np.ndarray:
    """Which cells of a column, if they are none of the known classes, mean "no label", as NA and -1 do.

    >>> are_markers(["cat", "dog", "NA", "-1", "cow"]).tolist()
    [False, False, True, True, False]
    """
    codes, written = distinct_texts(values)
    keys = list(map(label_key, written))
    markers = markers_beside_classes(keys)
    return np.array([key in markers for key in keys], bool)[codes]


def match_labels(values: Iterable[Any], classes: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The class that each value names (None if it is empty or unknown), and a mask of the unknown values.

    >>> [part.tolist() for part in match_labels(["YES", "", "'+1", "yse"], ["+1", "yes"])]
    [['yes', None, '+1', None], [False, False, False, True]]
    """
    classes = list(classes)
    forms = (
        as_text,
        tidy,
        fold,
        label_key,
        _after_excel,
    )  # from the strictest; the first under which one class fits decides
    known: dict[tuple[Any, Any], list[Any]] = defaultdict(list)
    for name in classes:
        for form in forms:
            known[form, form(as_text(name))].append(name)
    codes, written = distinct_texts(values)
    matched = np.full(len(written), None)
    for at, cell in enumerate(written):
        candidates = (known[form, form(cell)] for form in forms)
        matched[at] = next((fits[0] for fits in candidates if len(fits) == 1), None)
    unknown = pd.isna(matched) & np.array([bool(fold(cell)) for cell in written], bool)
    return matched[codes], unknown[codes]


def match_label(value: Any, classes: Iterable[Any], *, source: str) -> Any:
    """The class that one value names, or an error with the nearest. `source` says where it was typed."""
    classes = list(classes)
    matched = match_labels([value], classes)[0][0]
    if matched is None:
        raise InputError(
            f"{source} is {briefly(as_text(value))!r}, which is not a class. Did you mean "
            f"{briefly(as_text(nearest(value, classes)))!r}? The classes are {_listed_classes(classes)}."
        )
    return matched


def match_answers(values: Iterable[Any], classes: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Like `match_labels`, for a checker, who may also answer `?` or `other`. A class of that name goes first."""
    values = values if isinstance(values, pd.Series) else list(values)
    matched, is_no_class = match_labels(values, classes)
    words, is_no_word = match_labels(values, ["?", "other"])
    return np.where(is_no_class, words, matched), is_no_class & is_no_word


def not_an_answer(source: str, value: Any, classes: list[Any]) -> str:
    """The message for a value that `match_answers` does not know."""
    return (
        f"{source} is {as_text(value)[:_SHOWN_LENGTH]!r}, which is not a class. The nearest is "
        f"{briefly(as_text(nearest(value, classes)))!r}. Answer with one of {_listed_classes(classes)}, with ? if you "
        "cannot tell, or with other for none of the classes."
    )


def _listed_classes(classes: list[Any]) -> str:
    return listed(briefly(name) if isinstance(name, str) else name for name in classes)


def nearest(value: Any, names: Iterable[Any]) -> Any:
    """The name that is spelled most like the value."""
    typed = fold(as_text(value))[:_COMPARED_LENGTH]

    def likeness(name: Any) -> float:
        return difflib.SequenceMatcher(None, fold(as_text(name))[:_COMPARED_LENGTH], typed).ratio()

    return max(names, key=likeness)


def fold(text: str) -> str:
    """What the spellings of one name have in common.

    >>> fold(" Yes"), fold("+1,0")
    ('yes', '1')
    """
    return re.sub(r"^\+(?=\d+$)", "", tidy(text).replace("\u2212", "-")).casefold()


def label_key(label: Any) -> str:
    """What the spellings of one class have in common, also when a chat model has dressed them.

    >>> label_key("Label: **Hot_Dog**."), label_key(1.0)
    ('hot dog', '1')
    """
    return _JOINER.sub(" ", fold(undressed(tidy(as_text(label).translate(_NARROW)))))


def tidy(text: str) -> str:
    """With single spaces, and a whole number without its decimals."""
    text = " ".join(unicodedata.normalize("NFC", unescape(text.strip())).split())
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def _after_excel(text: str) -> str | Decimal:
    """Excel saves 007 as 7, 0.5 as 0,5 in some countries, and true in its own language. Keyboards add wide forms."""
    text = fold(unicodedata.normalize("NFKC", text))
    if _NUMBER.fullmatch(text) and not re.search(r",\d{3}$", text):
        return Decimal(text.replace(",", "."))
    return {"wahr": "true", "falsch": "false", "vrai": "true", "faux": "false"}.get(text, text)


def distinct_texts(cells: Iterable[Any]) -> tuple[np.ndarray, list[str]]:
    """A code for each cell, and for each code the cell as a text file would spell it. Two codes may share a text."""
    if not isinstance(cells, pd.Series) or cells.dtype == object:  # Python takes True and 1 for the same value
        cells = np.array([as_text(cell) for cell in cells], object)
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return codes, [as_text(cell) for cell in distinct.tolist()]


def trimmed_texts(cells: Iterable[Any]) -> np.ndarray:
    """Each cell's text without the spaces around it, or None where it is empty."""
    codes, texts = distinct_texts(cells)
    return np.array([text.strip() or None for text in texts], dtype=object)[codes]


def has_names(row: Sequence[str], names: Collection[str]) -> bool:
    return not names or set(map(_key, names)) <= set(map(_key, row))


def is_among(names: Iterable[str]) -> Callable[[str], bool]:
    """`has_names` for one name at a time, without going through all these names again."""
    keys = set(map(_key, names))
    return lambda name: _key(name) in keys


def check_width(columns: int) -> None:
    if columns > limits.MAX_COLUMNS:
        raise InputError(f"{columns:,} columns are past the limit of {limits.MAX_COLUMNS:,}. Keep fewer columns.")


def check_names(names: list[str]) -> list[str]:
    check_width(len(names))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"More than one column is called {listed(map(briefly, repeated))}. Give each a name of its own."
        )
    return names


def find_columns(wanted: Collection[str], names: Sequence[str]) -> dict[str, str]:
    """Each wanted name's column, forgiving case and outer spaces where that leaves one choice."""
    exact = set(names)
    loose: dict[str, list[str]] = {}
    for name in names:
        loose.setdefault(_key(name), []).append(name)
    fits = {name: [name] if name in exact else loose.get(_key(name), []) for name in wanted}
    missing = [name for name in fits if not fits[name]]
    if missing:
        raise InputError(
            f"There is no column {listed(missing)}. The nearest to {missing[0]!r} is "
            f"{briefly(nearest(missing[0], names))!r}; the header has {listed(map(briefly, names))}."
        )
    for name, columns in fits.items():
        if len(columns) > 1:
            raise InputError(f"{name!r} could be any of the columns {listed(columns)}. Spell it exactly.")
    return {name: columns[0] for name, columns in fits.items()}


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", unescape(name.strip())).casefold()
