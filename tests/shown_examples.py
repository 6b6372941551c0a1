"""Runs the examples on a page of the manual, as a reader would, and compares the output that the page shows."""

import io
import re
import shlex
import subprocess
from contextlib import redirect_stdout
from typing import NamedTuple

from cli.commands import run
from manual import run_examples

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NUMBER = r"(\d[\d,]*\.?\d*)(%?)"
ANYTHING = "..."
# Another processor's rounding can move a tree's split, and so the last digits of a figure.
RELATIVE_TOLERANCE = 0.1
ABSOLUTE_TOLERANCE = 0.0101
# These install, run the tests or wait for a person. Other tests cover the last two.
NOT_RUN = ("pip ", "make ", "demur demo", "demur review")


class Example(NamedTuple):
    language: str  # "python" or "sh"
    source: str
    shown: str | None  # its output


def examples(text):
    """A `text` block shows the output of the Python before it. In a `console` block, each command shows its own."""
    found = []
    for block in FENCE.finditer(text):
        language, content = block.groups()
        if language == "python":  # padded, so that a traceback gives the page's own line numbers
            found.append(Example("python", "\n" * text.count("\n", 0, block.start(2)) + content, None))
        elif language == "text":
            found[-1] = found[-1]._replace(shown=content)
        elif language == "sh":
            found += [Example("sh", line, None) for line in content.splitlines() if not line.startswith(NOT_RUN)]
        elif language == "console":
            for part in re.split(r"^\$ ", content, flags=re.MULTILINE)[1:]:
                command, _, shown = part.partition("\n")
                found.append(Example("sh", command, shown or None))
    return found


def outputs(page):
    """Each example with what it prints. They run in order, in the working folder."""
    names = {}
    for example in examples(page.read_text(encoding="utf-8")):
        if example.language == "python":
            with redirect_stdout(io.StringIO()) as printed:
                run_examples([example.source], page, names)
            yield example, printed.getvalue()
        elif example.source.startswith("demur "):
            yield example, run(*shlex.split(example.source, comments=True)[1:]).stdout
        else:
            done = subprocess.run(example.source, shell=True, check=True, capture_output=True, encoding="utf-8-sig")
            yield example, done.stdout


def matches(shown, printed):
    """Whether it has the same words and nearly the same numbers. Line breaks and spacing do not count."""
    words = [".*?" if word == ANYTHING else _pattern(word) for word in shown.split()]
    found = re.fullmatch(r"\s*" + r"\s*".join(words) + r"\s*", printed, re.DOTALL)
    if found is None:
        return False
    printed_numbers = zip(found.groups()[::2], found.groups()[1::2], strict=True)
    return all(map(_is_near, re.findall(NUMBER, shown), printed_numbers))


def _pattern(word):
    between_numbers = re.split(NUMBER, word)[::3]
    return NUMBER.join(map(re.escape, between_numbers))


def _is_near(shown, printed):
    wanted, got = (float(digits.replace(",", "")) / (100 if percent else 1) for digits, percent in (shown, printed))
    return abs(got - wanted) <= max(RELATIVE_TOLERANCE * wanted, ABSOLUTE_TOLERANCE)
