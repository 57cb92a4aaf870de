"""The manual as a site: `sphinx-build -c docs . site`, from the top of the repository.

The source folder is the whole repository, so that the pages' relative links to the README, the
changelog and the benchmarks' results work alike in the site and in a clone.
"""

import shutil
from importlib import import_module
from pathlib import Path

import gpuknn

DOCS = Path(__file__).parent

project = "gpuknn"
release = gpuknn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "benchmarks/**", "examples/**"]
exclude_patterns = [".*", "site", "docs/templates"]
templates_path = [str(DOCS / "templates")]
myst_heading_anchors = 3
smartquotes = False  # Quoted values are there to be copied.

default_role = "py:obj"  # A name in backticks links to its page.
autodoc_typehints = "none"  # The docstrings give the types.
autodoc_default_options = {
    "members": True,
    # Show inherited members, except those of these classes.
    "inherited-members": "BaseEstimator, _MetadataRequester, _SetOutputMixin, BaseException, tuple",
}
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"gpuknn {release}"
html_show_copyright = False
toc_object_entries_show_parents = "hide"

#: A public name is listed under the last of these that its module's name starts with.
SECTIONS = {
    "gpuknn.estimators.neighbors": "Searching, and the estimators with scikit-learn's names",
    "gpuknn.estimators.adaptive": "Classifiers that adapt their vote",
    "gpuknn.estimators.learned": "A learned distance",
    "gpuknn.tables": "Tables",
    "gpuknn.estimators.selection": "Shrinking, auditing, and classifiers that keep fewer rows",
    "gpuknn.estimators.selection.reducers": "Reducers",
    "gpuknn.storage": "Saving and loading",
    "gpuknn.plot": "Plots",
    "gpuknn.distributed": "On Dask",
}
OTHER_SECTION = "Settings, results and warnings"


def write_list_of_names() -> None:
    """List what the packages export. autosummary then writes a page for each name."""
    sections = {title: [] for title in [*SECTIONS.values(), OTHER_SECTION]}
    for package in map(import_module, ["gpuknn", "gpuknn.plot", "gpuknn.distributed"]):
        for name in package.__all__:
            home = getattr(package, name).__module__
            titles = [title for start, title in SECTIONS.items() if home.startswith(start)]
            sections[[OTHER_SECTION, *titles][-1]].append(f"~{package.__name__}.{name}")

    lines = ["Classes and functions", "=====================", ""]
    for title, names in sections.items():
        lines += [title, "-" * len(title), "", ".. autosummary::", "   :toctree:"]
        lines += ["   :template: name.rst", "   :nosignatures:", ""]
        lines += [*(f"   {name}" for name in names), ""]
    folder = DOCS / "reference" / "generated"
    shutil.rmtree(folder, ignore_errors=True)  # It may hold pages for names that have gone.
    folder.mkdir()
    (folder / "index.rst").write_text("\n".join(lines), encoding="utf-8")


def is_skipped(_app, _what, name, *_):
    """Leave out fitted attributes, which a class lists itself, and the likes of `set_fit_request`.

    scikit-learn adds the latter, and their docstrings link to labels in its own site.
    """
    return name.endswith(("_", "_request")) or None


def setup(app):
    write_list_of_names()
    app.connect("autodoc-skip-member", is_skipped)
