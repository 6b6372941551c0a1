"""Settings for Sphinx, which `make docs` runs."""

import demur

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
