"""Sphinx's settings. Build with `make doc`."""

import re

import sknbandit

project = "sknbandit"
copyright = "The sknbandit developers"
release = sknbandit.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes = False  # docstrings quote the values of parameters

# In docstrings, `name` links to what has that name, and is plain code otherwise.
default_role = "py:obj"
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"demo\.py",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "remove_config_comments": True,
    "reference_url": {"sknbandit": None},
}

html_theme = "pydata_sphinx_theme"
html_title = "sknbandit"
html_show_sourcelink = False
html_theme_options = {
    "navbar_align": "left",
    "show_toc_level": 2,
    "header_links_before_dropdown": 7,
}
html_sidebars = {
    page: []
    for page in ("concepts", "getting_started", "benchmarks", "architecture", "storage")
}


def setup(app):
    """The docstrings that we inherit refer to sections of sklearn's manual."""

    def unlink(app, what, name, member, options, lines):
        if (getattr(member, "__module__", None) or "").startswith("sklearn."):
            lines[:] = [re.sub(r":ref:`([^`<]+?) ?<.*?>`", r"\1", s) for s in lines]

    app.connect("autodoc-process-docstring", unlink)
