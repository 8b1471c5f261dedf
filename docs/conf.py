"""Sphinx's settings for `./dev docs`.

The source folder is the root of the repository, so a link means the same here as on GitHub.
"""

import sys
from pathlib import Path

import foveal

sys.path.insert(0, str(Path(__file__).parent / "site"))

project = "Foveal"
release = foveal.__version__
language = "en_GB"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "pages"]

root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "samples/README.md", "docs/**"]
exclude_patterns = [".*", "build*", "js"]  # These only shorten the search.
myst_heading_anchors = 6
smartquotes_action = "D"  # Only dashes, as quotation marks often stand for code.

default_role = "py:obj"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_mock_imports = ["torch", "transformers"]
napoleon_use_ivar = True
python_use_unqualified_type_names = True
maximum_signature_line_length = 76
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Foveal {release}"
html_static_path = ["site/static"]
html_css_files = ["foveal.css"]
html_copy_source = False
html_show_copyright = False
