"""What `audit`, `verify` and `demo` print about an audit."""

import shlex
from pathlib import Path

import numpy as np

from demur._core.cells.spellings import match_labels
from demur._core.errors import listed
from demur.cli.console import say, show_command, show_json, show_notices, show_table, tell
from demur.noise.estimate import findings_of
from demur.noise.estimate_wording import class_table, footing
from demur.store.audit_folder import REPORT, ROWS, SUMMARY
from demur.store.audit_state import Audit
from demur.store.audit_summary import audit_headline, summarise
from demur.store.check_sheet import ANSWER, CHECK

_MOST_CLASSES_SHOWN = 20


def show_audit(audit: Audit, folder: Path, *, as_json: bool) -> None:
    """The result, ending with what to do next. The reader's notices are left to whoever reads or opens the table."""
    show_notices(notice for notice in audit.warnings if notice not in audit.source.notices)
    if as_json:
        show_json(summarise(audit))
        tell(f"The report is {folder / REPORT}.")
        show_next_step(audit, folder, stderr=True)
        return
    show_result(audit)
    say()
    say(files_written(audit, folder))
    say()
    show_next_step(audit, folder)


def show_result(audit: Audit) -> None:
    found, table = audit.estimate, class_table(findings_of(audit.estimate))
    meanings = {
        "flip rate": "Flip rate: the share of a true class that carries a wrong label.",
        "contamination": "Contamination: the share of a given label that is wrong.",
    }
    rates = list(meanings)[:: -1 if audit.source.label is None else 1]
    table = table[["rows", *rates, *table.columns.drop(["rows", *rates])]]
    worst = np.sort(np.argsort(-found.contamination, kind="stable")[:_MOST_CLASSES_SHOWN])
    say()
    say(audit_headline(audit), style="bold")
    say()
    show_table(table.iloc[worst])
    if len(worst) < len(table):
        say(f"These are the {len(worst)} most contaminated of {len(table):,} classes; {SUMMARY} has them all.")
    say()
    say(" ".join(meanings[name] for name in rates))
    say()
    say(footing(findings_of(found)))


def files_written(audit: Audit, folder: Path) -> str:
    flagged = f"Rows flagged for review: {int(audit.estimate.flagged.sum()):,}."
    return (
        f"{flagged} Open {folder / REPORT} to see the evidence. {folder / ROWS} lists every row, most suspect first, "
        f"and {folder / SUMMARY} has the figures."
    )


def show_next_step(audit: Audit, folder: Path, *, stderr: bool = False) -> None:
    write, command = tell if stderr else say, f"demur verify {shlex.quote(str(folder))}"
    check, classes = audit.estimate.check, audit.estimate.classes
    if left := len(audit.plan.rows) - len(audit.answers):
        is_class = match_labels(["other"], classes)[0][0] is not None
        words = "or ? if you cannot tell" if is_class else "? if you cannot tell, or other for none of the classes"
        write(
            f"Next, fill in {ANSWER} for the {left:,} {'open ' * bool(audit.answers)}rows in {folder / CHECK}, from "
            f"the top: {listed(classes)}, {words}. Then run:"
        )
        show_command(command, stderr=stderr)
    elif check is not None and check.rows_to_halve:
        write(f"Every row in {folder / CHECK} is answered. To halve the interval, draw more:")
        show_command(f"{command} --more {check.rows_to_halve}", stderr=stderr)
    else:
        write(f"Every row that could be wrong is answered in {folder / CHECK}.")
