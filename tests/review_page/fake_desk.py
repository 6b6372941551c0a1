"""A desk in memory, and the page's application on it."""

from demur._core.errors import InputError
from demur._core.interval import Interval
from demur.review_page.desk import RowCard, Tally
from demur.review_page.routes import application
from demur.review_page.server import Guard
from demur.review_page.tabs import OpenTabs, Refitter
from demur.workspace.log import Entry

TOKEN = "0123456789abcdef"
LEAD_KEY = "fedcba98"


class FakeDesk:
    """A row has one answer at most. Each member in `broken` raises its error."""

    title = "tickets.csv"
    has_tags = False

    def __init__(self, classes=("billing", "delivery", "returns"), *, rows=100, asked=20, budget=50, cells=None):
        self.classes = list(classes)
        self.rows = rows
        self.asked = asked
        self.budget = budget
        self.cells = cells or (lambda position: [("text", f"Ticket {position}")])
        self.meanings = {}
        self.entries = {}
        self.log = []
        self.refits = []
        self.broken = {}
        self.worth_continuing = True
        self.fitted = self.progress()

    @property
    def saved(self):
        return {position: entry.answer for position, entry in self.entries.items()}

    def known_as(self, name):
        return name

    def waiting(self, checker="ada"):
        return {position: 0 for position in range(self.asked) if position not in self.entries}

    def answers(self):
        return list(self.entries.values())[::-1]

    def cards(self, rows):
        if not all(0 <= row < self.asked for row in rows):
            raise InputError("That position was not asked about.")
        return [RowCard(position=row, name=f"Row {row + 1}", cells=self.cells(row)) for row in rows]

    def record(self, position, answer, *, checker, look=0, note="", final=False):
        self._fail("record")
        self.cards([position])
        self.log.append((position, answer, checker, note))
        self.entries.pop(position, None)
        if answer is not None:
            self.entries[position] = Entry(position=position, answer=answer, origin="page", checker=checker, note=note)

    def progress(self):
        return Tally(
            answered=len(self.entries),
            entries=len(self.log),
            budget=self.budget,
            changes=f"Refits: {len(self.refits)}.",
            given_wrong=Interval(value=0.183, low=0.121, high=0.259) if self.refits else None,
            still_wrong=Interval(value=0.064, low=0.028, high=0.117) if self.refits else None,
            worth_continuing=self.worth_continuing,
            advice="Ten more looks should put about four labels right.",
        )

    def refit(self):
        self._fail("refit")
        self.refits.append(len(self.entries))
        self.fitted = self.progress()

    def ask(self, count, checker):
        self._fail("ask")
        added = min(count, self.rows - self.asked)
        self.asked += added
        return added

    def _fail(self, member):
        if member in self.broken:
            raise self.broken[member]


def guarded_application(desk, port):
    """With its refitter, which has not been started."""
    tabs = OpenTabs()
    refitter = Refitter(desk, tabs)
    app = application(desk, tabs, refitter, who="ada", next_command="demur apply t --out u.csv", lead_key=LEAD_KEY)
    return Guard(app, token=TOKEN, port=port), refitter
