"""Runs the Python examples of a page of the manual."""

import inspect
import re

import matplotlib.pyplot as plt
import sklearn
from threadpoolctl import threadpool_limits

# A comment on a line that prints states its output if it starts as a value does, and otherwise explains it.
STATED_OUTPUT = re.compile(r"\bprint\(.*\)  # ([\[(\d-].*|True|False)$")


def run_examples(examples, filename, names=None):
    """Run them in order, in one namespace, and fail if a line prints something other than it states."""
    lines = []

    def checked_print(*values, **_):
        line = lines[inspect.currentframe().f_back.f_lineno - 1]
        printed = " ".join(map(str, values))
        print(printed)
        if stated := STATED_OUTPUT.search(line):
            assert printed.split() == stated[1].split(), line

    plt.switch_backend("agg")
    names = {} if names is None else names
    names.update(__name__="__main__", print=checked_print)
    with sklearn.config_context(), threadpool_limits(1):
        for example in examples:
            lines[:] = example.splitlines()
            exec(compile(example, filename, "exec"), names)
    plt.close("all")
