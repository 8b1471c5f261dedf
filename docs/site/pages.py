"""A Sphinx extension that makes a site of pages that are written for GitHub."""

import dataclasses
import inspect
import re
import shutil
from pathlib import Path
from typing import Union

import foveal
import headers
from sphinx.application import Sphinx
from sphinx.ext.autodoc.mock import _MockObject

ROOT = Path(__file__).resolve().parents[2]
CONTENTS = ROOT / "docs" / "index.md"


def navigation() -> str:
    """A group for each heading of the contents page, with the first link of each of its rows."""
    trees = ["```{toctree}\n:hidden:\n\ndocs/index.md\n```"]
    for group in CONTENTS.read_text().split("\n## ")[1:]:
        caption = group.partition("\n")[0]
        pages = [
            f"{title} <{(CONTENTS.parent / path).resolve().relative_to(ROOT)}>"
            for title, path in re.findall(r"^\| \[(.*?)\]\((.*?)\)", group, re.MULTILINE)
        ]
        trees.append("\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]))
    return "\n\n".join(trees)


def python_objects(names: str) -> str:
    lines = ["```{eval-rst}"]
    for name in names.split():
        described = getattr(foveal, name)
        is_class = inspect.isclass(described)
        lines.append(f".. auto{'class' if is_class else 'function'}:: foveal.{name}")
        if is_class and not dataclasses.is_dataclass(described):  # Its signature has the fields.
            lines.append("   :undoc-members:")
    return "\n".join([*lines, "```"])


def expand(app: Sphinx, name: str, source: list[str]) -> None:
    """Fills in the comments `<!-- header: PATH -->`, `module: NAME` and `python: NAMES`."""
    folder = (ROOT / name).parent

    def unlink_folder(link: re.Match[str]) -> str:
        return link[1] if (folder / link[2]).is_dir() else link[0]

    text = re.sub(r"\[([^][]*)\]\(([^)\s]+)\)", unlink_folder, source[0])
    text = re.sub(r"<!-- header: (\S+) -->", lambda found: headers.render(ROOT / found[1]), text)
    text = re.sub(r"<!-- module: (\S+) -->", r"```{eval-rst}\n.. automodule:: \1\n```", text)
    text = re.sub(r"<!-- python: (.*) -->", lambda found: python_objects(found[1]), text)
    if name == app.config.root_doc:
        text += f"\n{navigation()}\n"
    elif name == "samples/README":
        text = f"---\norphan: true\n---\n{text}"
    source[0] = text


def adapt_docstring(
    _app: Sphinx, what: str, _name: str, _object: object, _options: object, lines: list[str]
) -> None:
    """Links the pages that a docstring names, and allows a plural such as `Tensor`s."""
    for index, line in enumerate(lines):
        line = re.sub(r"(`[\w.]+`)(?=\w)", r"\1\\ ", line)
        lines[index] = re.sub(r"\b(docs/[\w/-]+)\.md", r":doc:`/\1`", line)
    if lines and what in ("attribute", "property"):
        lines[0] = f": {lines[0]}"  # Napoleon takes what precedes the first colon for a type.


def add_index(app: Sphinx, failure: Exception | None) -> None:
    if failure is None:
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> dict[str, bool]:
    # PyTorch is mocked, and Sphinx's mocks cannot stand in `torch.Tensor | None`.
    _MockObject.__or__ = lambda mock, other: Union[mock, other]  # noqa: UP007
    app.connect("source-read", expand)
    app.connect("autodoc-process-docstring", adapt_docstring, priority=400)
    app.connect("build-finished", add_index)
    return {"parallel_read_safe": True}
