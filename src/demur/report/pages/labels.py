"""What a page says about the labels: the rates, the flip matrix, the evidence and the most suspect rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.frames import in_pandas
from demur._core.interval import Interval
from demur._core.pictures import UnusablePictureError, holds_pictures, thumbnail
from demur._core.rows import Block
from demur._core.text import percent, short_names
from demur.noise.annotators import VOTES_ASSUMPTION
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.noise.rates.evidence import RateEvidence
from demur.noise.tags import TagEstimate
from demur.noise.wording import BOTH_ASSUMPTIONS, flags_note, review_advice, says_little
from demur.report.pages.page import MOST_CLASSES_UNFOLDED, Line, Table, ends_text, value_text
from demur.report.pages.tags import doubted_rows
from demur.report.plots.display import Plot, plot_of
from demur.report.plots.evidence import EvidenceDisplay
from demur.report.plots.rates import FlipMatrixDisplay, highest_first, known_flips, rates_of, shown_order

# Flagged rows come first, but need not have the highest suspicion. They are sought among this many of the most
# suspect, which bounds what is gathered from a cluster.
_CANDIDATES = 2000

_PANELS_OF_MANY = 6  # evidence plots, where there are too many classes to show each
_MOST_CELLS_LISTED = 8  # a list about as tall as the matrix beside it
_MOST_CELLS_DESCRIBED = 3  # in the plot's text alternative
_LEAST_CELL_LISTED = 0.0005  # what rounds to 0.1%
_COLUMNS = {
    "flip_rates": ("Flip rate", "Of the rows truly in this class, the share with a wrong label"),
    "contamination": ("Contamination", "Of the rows with this label, the share that are wrong"),
    "true_prior": ("True share", "Of all rows, the share truly in this class"),
}
_QUALITY_COLUMNS = {  # 1 less each of these rates
    "contamination": ("Precision", "Of the rows with this label, the share that are right"),
    "flip_rates": ("Recall", "Of the rows truly in this class, the share that have its label"),
}
_RANDOM_PART_COLUMNS = {
    "flip_rates": ("Flip rate, random part", "Of the rows truly in this class, the share mislabelled at random"),
    "contamination": ("Contamination, random part", "Of the rows with this label, the share that got it at random"),
    "true_prior": ("True share, if all random", "Of all rows, the share in this class if there are no other mistakes"),
}

# These bound a page's size, and how much of the user's table it gives away.
_MOST_ROWS = 30
_MOST_NUMBERS_LOOKED_AT = 1_000
_MOST_COLUMNS = 8
_MOST_CHARACTERS = 500  # in a cell
_PICTURE_SIDE = 256  # pixels
_PROSE_CHARACTERS = 40  # a column with a longer cell gets a line of its own

Cells: TypeAlias = pd.DataFrame | Callable[[np.ndarray], pd.DataFrame] | None
RowNames: TypeAlias = Callable[[np.ndarray], Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class SuspectRow:
    """`instead` is the suggested label of a flagged row, and otherwise the model's first choice; None if that is the
    given label, or none of the classes. `chance` is P(the label is wrong), and None where it cannot be told.
    """

    position: int
    given: Any
    instead: Any
    flagged: bool
    chance: float | None


@dataclass(frozen=True, kw_only=True)
class SuspectRows:
    """`flagged` and `audited` count all of the estimate's rows, and not only `rows`."""

    rows: list[SuspectRow]
    flagged: int
    audited: int


def most_suspect_rows(found: NoiseEstimate | TagEstimate, most: int) -> SuspectRows:
    """Up to `most` rows: the flagged ones first, and then by falling suspicion.

    Rows with no label, with a trusted one, or that a person has checked are left out. Scores that are no better than
    chance single out no row.
    """
    if not found._has_figures:
        rows = []
    elif isinstance(found, TagEstimate):
        rows = [
            SuspectRow(
                position=row,
                given=given,
                instead=instead,
                flagged=bool(found.flagged[row]),
                chance=found.wrong_probability[row] if found.flagged[row] or found.check is not None else None,
            )
            for row, given, instead in doubted_rows(found, most)
        ]
    else:
        rows = _worst(found, most)
    return SuspectRows(rows=rows, flagged=int(found.flagged.sum()), audited=len(found._rows))


def _worst(findings: NoiseEstimate, most: int) -> list[SuspectRow]:
    def group(block: Block) -> np.ndarray:
        """All candidates are in group 0, and -1 leaves a row out."""
        left_out = (block.given < 0) | findings.trusted[block.given]
        if findings._survey is not None:
            left_out |= findings._survey.lookup(block)[0]
        return np.where(left_out, -1, 0)

    candidates = findings._rows.smallest(lambda block: -findings._suspicion_of(block), group, np.array([_CANDIDATES]))
    if not len(candidates):
        return []
    flagged = findings._frame_of(candidates)["flagged"].to_numpy()
    flagged_first = np.argsort(~flagged, kind="stable")
    return _described(findings, candidates[flagged_first[:most]])


def _described(findings: NoiseEstimate, block: Block) -> list[SuspectRow]:
    results = findings._frame_of(block)
    flagged = results["flagged"].to_numpy()
    chances = results["wrong_probability"].tolist()
    instead = np.where(flagged, results["suggested_label"].cat.codes, block.scores.argmax(axis=1))
    # Overlap passes for noise in a row's chance, so there a high one on a row without a flag means nothing.
    is_clear = (findings._evidence.measured & ~findings._overlapping) | (findings.check is not None)
    has_chance = flagged | (is_clear[block.given] & is_clear[instead])
    return [
        SuspectRow(
            position=int(block.position[at]),
            given=findings.classes[given],
            instead=None if instead[at] in (given, -1) else findings.classes[instead[at]],
            flagged=bool(flagged[at]),
            chance=chances[at] if has_chance[at] else None,
        )
        for at, given in enumerate(block.given)
    ]


class Matrix(NamedTuple):
    """A plot of shares by true class, and its largest cells off the diagonal: true class, column and share."""

    plot: Plot
    largest: list[tuple[Any, Any, float]]


class Estimated(NamedTuple):
    """What only an estimate can tell.

    `may_be_overlap` says that some class overlaps, and no check has settled it. There is no `evidence` from a rate
    estimator that leaves no curve to plot.
    """

    random_part_only: bool
    assumptions: str
    any_measured: bool
    may_be_overlap: bool
    quality: Table | None  # precision and recall, which lead unless each class is a sample of its own
    rates: Table
    evidence: list[Plot]


class Labels(NamedTuple):
    """There is no `matrix` if no class could be measured, and nothing is `estimated` of a `NoiseModel`."""

    noise: NoiseEstimate | NoiseModel
    matrix: Matrix | None
    estimated: Estimated | None


def labels_section(
    noise: NoiseEstimate | NoiseModel, *, samples: bool, grades: np.ndarray | None = None, with_evidence: bool = True
) -> Labels:
    """`grades` are the classes from lowest to highest, if they have an order."""
    order = shown_order(noise.classes, grades)
    flips = known_flips(noise)[np.ix_(order, order)]
    return Labels(
        noise=noise,
        matrix=None if np.isnan(flips).all() else matrix_section(noise.classes[order], flips, "Given label"),
        estimated=None
        if isinstance(noise, NoiseModel)
        else _estimated(noise, order, samples=samples, with_evidence=with_evidence),
    )


def matrix_section(classes: np.ndarray, shares: np.ndarray, column_name: str) -> Matrix:
    wrong = np.nan_to_num(np.where(np.eye(len(classes)), 0, shares))
    largest_first = np.argsort(-wrong, axis=None, kind="stable")
    rows, columns = np.unravel_index(largest_first[:_MOST_CELLS_LISTED], wrong.shape)
    largest = [
        (classes[row], classes[column], wrong[row, column])
        for row, column in zip(rows, columns, strict=True)
        if wrong[row, column] >= _LEAST_CELL_LISTED
    ]
    described = []
    for true, other, share in largest[:_MOST_CELLS_DESCRIBED]:
        true_name, other_name = short_names([true, other], 40)
        described.append(f"{true_name} as {other_name}: {percent(share)}.")
    description = f"A grid of true class against {column_name.lower()}. {' '.join(described)}"
    display = FlipMatrixDisplay(classes=classes, matrix=shares, column_name=column_name)
    return Matrix(plot=plot_of(display, description, height=2.3 if len(classes) <= 3 else 3.5), largest=largest)


def _estimated(found: NoiseEstimate, order: np.ndarray, *, samples: bool, with_evidence: bool) -> Estimated:
    return Estimated(
        quality=None if samples else _quality_table(found, order),
        random_part_only=_is_random_part(found),
        assumptions=VOTES_ASSUMPTION if found._has_votes else BOTH_ASSUMPTIONS,
        any_measured=found._has_figures,
        may_be_overlap=bool(found._overlapping.any()),
        rates=_rates_table(found, order, samples=samples),
        evidence=[_evidence_panel(found, k) for k in _classes_with_panels(found._evidence, order) if with_evidence],
    )


def _is_random_part(found: NoiseEstimate) -> bool:
    """Votes show more than the random mistakes, though not all."""
    return found._random_part_only and not found._has_votes


def _quality_table(found: NoiseEstimate, order: np.ndarray) -> Table:
    rates = [rates_of(found, kind) for kind in _QUALITY_COLUMNS]
    lines = _class_lines(
        found, [(1 - values, 1 - ends[:, ::-1]) for values, ends in rates], _worst_of_many(order, *rates[0])
    )
    condition = ", if all mistakes are random" if found._random_part_only else ""
    condition = ", by the votes" if found._rests_on_votes else condition
    columns = [(heading + condition, meaning) for heading, meaning in _QUALITY_COLUMNS.values()]
    return Table(heading="Class", columns=columns, lines=lines, shared_scale=2)


def _rates_table(found: NoiseEstimate, order: np.ndarray, *, samples: bool) -> Table:
    kinds = ["contamination", "flip_rates", "true_prior"] if samples else list(_COLUMNS)
    columns = [rates_of(found, kind) for kind in kinds]
    lines = _class_lines(found, columns, _worst_of_many(order, *columns[0]))
    headings = _RANDOM_PART_COLUMNS if _is_random_part(found) else _COLUMNS
    return Table(heading="Class", columns=[headings[kind] for kind in kinds], lines=lines, shared_scale=2)


def _worst_of_many(order: np.ndarray, rates: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    return highest_first(rates, intervals) if len(order) > MOST_CLASSES_UNFOLDED else order


def _class_lines(found: NoiseEstimate, columns: list[tuple[np.ndarray, np.ndarray]], order: np.ndarray) -> list[Line]:
    """Each column is values and their intervals."""
    overlapping = found._overlapping
    lines = []
    for k in order.tolist():
        notes = [f"{found.label_counts[k]:,} labelled"]
        if found.trusted[k]:
            notes.append("trusted")
        if overlapping[k]:
            notes.append("no plateau" if found._evidence.has_curves else "overlap")
        figures = [Interval.of(values[k], ends[k]) for values, ends in columns]
        lines.append(Line(found.classes[k], figures, " · ".join(notes)))
    return lines


def _classes_with_panels(evidence: RateEvidence, order: np.ndarray) -> list[int]:
    """All, or of many: those with the highest rates, and an example of each kind of doubt."""
    if not evidence.has_curves:
        return []
    if len(evidence.rates) <= MOST_CLASSES_UNFOLDED:
        return order.tolist()
    ranked = np.argsort(-evidence.rates, kind="stable")
    unknown = ranked[~evidence.measured[ranked]]
    overlapping = ranked[evidence.overlaps[ranked]]
    wanted = list(dict.fromkeys([*unknown[:1], *overlapping[:1], *ranked]))
    return ranked[np.isin(ranked, wanted[:_PANELS_OF_MANY])].tolist()


def _evidence_panel(found: NoiseEstimate, k: int) -> Plot:
    display = EvidenceDisplay.of(found, k)
    name = short_names([display.label], 60)[0]
    description = f"Labels-alone evidence for class {k + 1}, {name}: agreement against score. {display.reading}."
    caption = "This shows only the random part of the flip rate." if found._random_part_only else ""
    if found.check is not None:
        rate = Interval.of(found.flip_rates[k], found.flip_rates_interval[k])
        is_known = found.measured[k] and not says_little(rate.low, rate.high)
        finding = f"puts this flip rate at {value_text(rate)}" if is_known else "leaves this flip rate unknown"
        caption = f"The spot check {finding} ({ends_text(rate)})."
    return plot_of(display, description, caption, height=3.1, top=0.62)


class Cell(NamedTuple):
    column: Hashable
    text: str
    is_prose: bool
    picture: str | None = None  # as a `data:` address


class Suspect(NamedTuple):
    row: SuspectRow
    name: str
    chance: str
    cells: list[Cell]


class Suspects(NamedTuple):
    """`advice` says how many of all rows to review first and how many are flagged, and not only of those shown."""

    rows: list[Suspect]
    advice: str
    columns_left_out: int


def suspects_section(found: NoiseEstimate, cells: Cells, names: RowNames | None = None) -> Suspects:
    """Only the rows that are shown are asked of `cells`. Without `names`, a row goes by its position."""
    cells = in_pandas(cells)
    audited = len(found._rows)
    if isinstance(cells, pd.DataFrame) and len(cells) != audited:
        raise InputError(f"cells has {len(cells):,} rows and the estimate {audited:,}. Pass the audited table.")
    if not (cells is None or callable(cells) or isinstance(cells, pd.DataFrame)):
        raise InputError(
            f"cells must be a data frame, or a function from positions to one, not {type(cells).__name__}."
        )
    chosen = most_suspect_rows(found, _MOST_ROWS)
    advice = flags_note(chosen.flagged)
    if found._beliefs is None:  # otherwise the review's own outlook says whether to go on
        advice = f"{review_advice(found, 'that are most suspect')} {advice}"
    if not chosen.rows:
        return Suspects([], advice, columns_left_out=0)
    positions = np.array([row.position for row in chosen.rows])
    content, columns_left_out = content_of(cells, positions)
    places = names_of(positions, names)
    shown = [
        Suspect(row=row, name=place, chance=_chance_text(row.chance), cells=row_cells)
        for row, place, row_cells in zip(chosen.rows, places, content, strict=True)
    ]
    return Suspects(shown, advice, columns_left_out)


def names_of(positions: np.ndarray, names: RowNames | None) -> Sequence[str]:
    return [f"Position {at}" for at in positions] if names is None else names(positions)


def _chance_text(chance: float | None) -> str:
    """Never 0% or 100%, which would pass for certainty."""
    if chance is None:
        return "unknown"
    if chance > 0.99:
        return "over 99%"
    if chance < 0.01:
        return "under 1%"
    return f"{chance:.0%}"


def content_of(cells: Cells, positions: np.ndarray) -> tuple[list[list[Cell]], int]:
    """Each row's cells, and how many columns are left out."""
    if cells is None:
        return [[] for _ in positions], 0
    table = in_pandas(cells(positions)) if callable(cells) else cells.iloc[positions]
    if not isinstance(table, pd.DataFrame) or len(table) != len(positions):
        raise InputError(f"cells must return a data frame with a row for each of the {len(positions)} positions.")
    width = table.shape[1]
    table = _without_most_numbers(table)
    columns = [[_cell_text(cell) for cell in column] for column in table.to_numpy(object).T]
    is_picture = [holds_pictures(column) for _, column in table.items()]
    is_prose = [max(map(len, column)) > _PROSE_CHARACTERS for column in columns]
    is_constant = [len(set(column)) == 1 for column in columns]
    # Of many columns, pictures and prose are the first to be kept, and one that is the same in every row the last.
    ranked = sorted(range(len(columns)), key=lambda at: (not is_picture[at], not is_prose[at], is_constant[at]))
    kept = sorted(ranked[:_MOST_COLUMNS], key=lambda at: (not is_picture[at], not is_prose[at], at))

    def cell_at(row: int, at: int) -> Cell:
        if is_picture[at] and columns[at][row]:
            return _picture_cell(table.columns[at], table.iat[row, at])
        return Cell(column=table.columns[at], text=columns[at][row], is_prose=is_prose[at])

    return [[cell_at(row, at) for at in kept] for row in range(len(table))], width - len(kept)


def _without_most_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """A wide table's later columns of numbers stand next to no chance of being shown, so they are not looked at."""
    first_row = pd.Series(table.iloc[:1].to_numpy(object)[0]).map(str)
    is_number = pd.to_numeric(first_row, errors="coerce").notna().to_numpy()
    return table.loc[:, ~is_number | (is_number.cumsum() <= _MOST_NUMBERS_LOOKED_AT)]


def _picture_cell(column: Hashable, cell: object) -> Cell:
    """It goes by its file's name, since the rest of its path would tell a reader of this machine's folders."""
    name = "" if isinstance(cell, bytes) else _cell_text(PurePath(str(cell)).name)
    try:
        return Cell(column=column, text=name, is_prose=False, picture=thumbnail(cell, side=_PICTURE_SIDE))
    except UnusablePictureError as fault:
        return Cell(column=column, text=f"{name or 'The picture'} {fault}", is_prose=False)


def _cell_text(cell: object) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    text = f"{cell:.8g}" if isinstance(cell, float) else str(cell)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"
