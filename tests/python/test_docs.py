"""The code in the docs runs, and their links and their plot are current.

js/test has their JavaScript, and tests/packaging what install.md shows.
"""

import re
import runpy
import shlex
import subprocess

import foveal
import numpy as np
import pytest
from support import ROOT

from bench import plot

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", *MANUAL]


def name_of(page):
    return str(page.relative_to(ROOT))


def prose_in(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def code_in(page, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(languages):
    marks = dict.fromkeys(["transformers.md", "onnxruntime.md", "pytorch.md"], pytest.mark.wide)
    return [
        pytest.param(page, id=name_of(page), marks=marks.get(page.name, ()))
        for page in PAGES
        if code_in(page, languages)
    ]


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        exec("\n".join(code_in(page, "python")), {})
    except OSError as error:
        if page.name != "transformers.md":
            raise
        pytest.skip(f"cannot download its model: {error}")


@pytest.mark.parametrize("page", pages_with("c|cpp"))
def test_the_c_and_cpp_come_from_examples_that_run(page):
    examples = [" ".join(path.read_text().split()) for path in (ROOT / "examples").glob("*.c*")]
    for code in code_in(page, "c|cpp"):
        assert any(" ".join(code.split()) in example for example in examples), code


COMMANDS = [
    shlex.split(line, comments=True)[2:]
    for page in PAGES
    for code in code_in(page, "sh")
    for line in code.splitlines()
    if line.startswith("./dev foveal ")
]


@pytest.mark.wide
@pytest.mark.parametrize("arguments", COMMANDS, ids=" ".join)
def test_the_command_lines_run(arguments, tmp_path):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    for name in "qkv":
        np.save(tmp_path / name, np.ones((1, 5, 2, 8), np.float16))
    shortened = {"check": ["--share", "1/1000"], "bench": ["--small"]}.get(arguments[0], [])
    needs_gpu = {"--kernel", "--tunables"} & set(arguments)
    device = ["--device", "vulkan"] if needs_gpu else []
    command = [ROOT / "build" / "foveal", *arguments, *shortened, *device]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stderr


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_in(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=name_of
)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose_in(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_contents_list_every_page():
    contents = ROOT / "docs" / "index.md"
    listed = {contents.parent / path for path in re.findall(r"\]\((\S+)\)", contents.read_text())}
    assert set(MANUAL) - listed == {contents}


def test_the_python_reference_has_every_name():
    page = (ROOT / "docs" / "reference" / "api" / "python.md").read_text()
    listed = " ".join(re.findall(r"<!-- (?:python: |module: foveal\.)(.*) -->", page)).split()
    assert set(foveal.__all__) <= set(listed)


@pytest.mark.parametrize("header", sorted((ROOT / "include" / "foveal").iterdir()), ids=name_of)
def test_the_c_reference_has_every_function(header):
    assert any(f"<!-- header: {name_of(header)} -->" in page.read_text() for page in MANUAL)
    rendered = runpy.run_path(ROOT / "docs" / "site" / "headers.py")["render"](header)
    declared = re.findall(r"^FOVEAL_API [^(]*?(\w+)\(", header.read_text(), re.MULTILINE)
    assert re.findall(r"{c:function} [^(]*?(\w+)\(", rendered) == declared


def test_the_plot_has_the_tables_figures():
    drawn = re.findall(r">([\d.]+x)<", (ROOT / "docs" / "images" / "speed.svg").read_text())
    figures = plot.read_speedups().values()
    assert sorted(drawn) == sorted(map(plot.label, figures))
