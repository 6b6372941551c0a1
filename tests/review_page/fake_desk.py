"""A desk in memory, and the page's application on it."""

from demur._core.errors import InputError
from demur._core.interval import Interval
from demur.review_page.desk import RowCard, Tally
from demur.review_page.routes import application
from demur.review_page.server import Guard
from demur.review_page.tabs import OpenTabs, Refitter

TOKEN = "0123456789abcdef"


class FakeDesk:
    """Every third row measures, and its card carelessly holds the labels. Each member in `broken` raises its error."""

    title = "tickets.csv"

    def __init__(self, classes=("billing", "delivery", "returns"), *, rows=100, asked=20, budget=50, cells=None):
        self.classes = list(classes)
        self.rows = rows
        self.asked = asked
        self.budget = budget
        self.cells = cells or (lambda position: [("text", f"Ticket {position}")])
        self.answers = {}
        self.log = []
        self.refits = []
        self.corrected = 0
        self.broken = {}
        self.worth_continuing = True

    def waiting(self):
        return [position for position in range(self.asked) if position not in self.answers]

    def card(self, position):
        if not 0 <= position < self.asked:
            raise InputError(f"Position {position} was not asked about.")
        return RowCard(
            position=position,
            name=f"Row {position + 1}",
            cells=self.cells(position),
            measures=position % 3 == 2,
            given_label=self.classes[0],
            guess=self.classes[1],
            answer=self.answers.get(position),
            note="",
        )

    def record(self, position, answer, *, who, note):
        self._fail("record")
        self.log.append((position, answer, who, note))
        if answer is None:
            del self.answers[position]
        else:
            self.answers[position] = answer

    def progress(self):
        return Tally(
            answered=len(self.answers),
            budget=self.budget,
            corrected=self.corrected,
            relabelled=212 if self.refits else 0,
            given_wrong=Interval(value=0.183, low=0.121, high=0.259) if self.refits else None,
            still_wrong=Interval(value=0.064, low=0.028, high=0.117) if self.refits else None,
            worth_continuing=self.worth_continuing,
            advice="Ten more looks should put about four labels right.",
        )

    def refit(self):
        self._fail("refit")
        self.refits.append(len(self.answers))
        self.corrected = sum(answer != self.classes[0] for answer in self.answers.values())

    def ask(self, count):
        self._fail("ask")
        added = min(count, self.rows - self.asked)
        self.asked += added
        return added

    def _fail(self, member):
        if member in self.broken:
            raise self.broken[member]


def guarded_application(desk, port):
    """With its refitter, which has not been started."""
    tabs = OpenTabs(desk)
    refitter = Refitter(desk, tabs)
    app = application(desk, tabs, refitter, who="ada", next_command="demur apply tickets-audit --out FILE")
    return Guard(app, token=TOKEN, port=port), refitter
