"""Settings for Sphinx, which `make docs` runs."""

from pathlib import Path
from textwrap import indent

from typer.main import get_command
from typer.testing import CliRunner

import demur
from demur.cli import app

project = "demur"
release = demur.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
html_theme = "furo"
default_role = "literal"  # the docstrings mark code as Markdown does
myst_heading_anchors = 3

# numpydoc lists a class's attributes from its docstring, and the template adds its methods.
templates_path = ["templates"]
exclude_patterns = ["templates"]
numpydoc_show_class_members = False
autodoc_typehints = "none"


def help_of(command):
    text = CliRunner().invoke(app, [command, "--help"], prog_name="demur").stdout
    return f"demur {command}\n{'-' * 20}\n\n.. code-block:: text\n\n{indent(text, '   ')}\n"


# The page of options is each command's own help.
options = Path(__file__).parent / "generated" / "options.rst"
options.parent.mkdir(exist_ok=True)
options.write_text("Options\n=======\n\n" + "".join(map(help_of, get_command(app).commands)), encoding="utf-8")
