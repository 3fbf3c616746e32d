"""Sphinx's settings. `make docs` builds the manual into build/docs."""

import fastbias

project, release = "fastbias", fastbias.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme, html_title = "furo", f"fastbias {release}"
html_show_copyright = False

myst_heading_anchors = 3
default_role = "code"
templates_path = ["templates"]
exclude_patterns = ["templates"]
autodoc_typehints = "none"
autodoc_mock_imports = ["cupy"]
numpydoc_show_class_members = False
