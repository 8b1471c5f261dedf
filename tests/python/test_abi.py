"""Pins the C ABI to abi.txt. To add to it: ./dev python tests/python/test_abi.py"""

import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest
from support import ROOT

PINNED = Path(__file__).with_name("abi.txt")
RELEASES = sorted((ROOT / "tests" / "releases").glob("*/include"))


def member_names(body):
    for declaration in body.split(";")[:-1]:
        function = re.search(r"\(\*(\w+)\)", declaration)
        yield function[1] if function else re.findall(r"\w+", declaration.split("[")[0])[-1]


def measurements(code):
    """Each fact's name, and the C expression for its value."""
    for body in re.findall(r"typedef FOVEAL_ENUM\(\w+\) \{(.*?)\}", code, re.DOTALL):
        yield from ((f"value {name}", name) for name in re.findall(r"FOVEAL_\w+", body))
    for name in re.findall(r"^#define (FOVEAL_\w+) \d+$", code, re.MULTILINE):
        yield f"value {name}", name
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", code, re.DOTALL):
        yield f"size {struct}", f"sizeof({struct})"
        for member in member_names(body):
            if member != "reserved":
                yield f"offset {struct}.{member}", f"offsetof({struct}, {member})"
                yield f"bytes {struct}.{member}", f"sizeof((({struct}*)0)->{member})"


@cache
def abi_of(include):
    headers = sorted((include / "foveal").glob("*.h"))
    code = re.sub(r"/\*.*?\*/", "", "".join(map(Path.read_text, headers)), flags=re.DOTALL)
    lines = [f'#include "{header}"' for header in headers]
    lines += ["#include <stdio.h>", "int main(void) {"]
    lines += [f'printf("{fact} %ld\\n", (long){value});' for fact, value in measurements(code)]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "abi"
        includes = [f"-I{include}", f"-I{sys.prefix}/include"]
        command = ["gcc", "-xc", "-", *includes, "-o", program]
        subprocess.run(command, input="\n".join([*lines, "}"]), text=True, check=True)
        printed = subprocess.check_output([program], text=True)
    facts = dict(line.rsplit(" ", 1) for line in printed.splitlines())
    # test_project.py checks that the library exports just these.
    declared = re.findall(r"^FOVEAL_API ([^(]*?)(\w+)\(([^)]*)\)", code, re.MULTILINE)
    for result, name, parameters in declared:
        types = [re.sub(r"\s+\w+$", "", one.strip()) for one in parameters.split(",")]
        facts[f"function {name}"] = f"{result.strip()}({', '.join(types)})"
    return facts


def current_abi():
    return abi_of(ROOT / "include")


def is_sized(struct, facts):
    firsts = (f"offset {struct}.{first}" for first in ("struct_size", "operation"))
    return struct != "foveal_operation" and any(first in facts for first in firsts)


def broken_facts(pinned, current):
    """A struct may grow if it carries its own size. Anything may be added."""

    def holds(fact, value):
        kind, name = fact.split()
        if kind == "size" and is_sized(name, pinned):
            return int(current.get(fact, 0)) >= int(value)
        return current.get(fact) == value

    return [fact for fact, value in pinned.items() if not holds(fact, value)]


def members_in_padding(released, current):
    """Those added inside a released struct, where its programs leave junk."""

    def is_in_padding(fact):
        struct, _, _ = fact.removeprefix("offset ").partition(".")
        return is_sized(struct, released) and int(current[fact]) < int(released[f"size {struct}"])

    added = current.keys() - released.keys()
    return sorted(fact for fact in added if fact.startswith("offset ") and is_in_padding(fact))


def pinned_abi():
    return dict(line.split(" = ") for line in PINNED.read_text().splitlines())


def test_nothing_in_the_c_abi_has_moved_or_gone():
    assert broken_facts(pinned_abi(), current_abi()) == []


def test_what_was_added_is_pinned_too():
    assert current_abi().keys() - pinned_abi().keys() == set()


def test_only_growth_is_allowed():
    pinned = pinned_abi()
    grown = pinned | {"size foveal_attend": "9999", "offset foveal_attend.new": "9990"}
    assert broken_facts(pinned, grown) == []
    for fact in ["size foveal_tensor", "offset foveal_attend.k", "value FOVEAL_DTYPE_F16"]:
        assert broken_facts(pinned, pinned | {fact: "9999"}) == [fact]
    shrunk = {fact: value for fact, value in pinned.items() if fact != "function foveal_run"}
    assert broken_facts(pinned, shrunk) == ["function foveal_run"]


@pytest.mark.parametrize("include", RELEASES, ids=lambda path: path.parent.name)
def test_new_members_lie_past_a_released_struct(include):
    released = abi_of(include)
    assert broken_facts(released, current_abi()) == []
    assert members_in_padding(released, current_abi()) == []
    squeezed = {"offset foveal_device_options.new": "4"}
    assert members_in_padding(released, released | squeezed) == list(squeezed)


def test_every_sized_struct_can_grow(tmp_path):
    """With a member added to each, the library still takes the size of the first release."""
    first = abi_of(RELEASES[0])
    names = [fact.removeprefix("size ") for fact in first if fact.startswith("size ")]
    sizes = {name: first[f"size {name}"] for name in names if is_sized(name, first)}
    assert len(sizes) == 18
    (tmp_path / "foveal").mkdir()
    for header in (ROOT / "include" / "foveal").glob("*.h"):
        grown = re.sub(f"}} ({'|'.join(sizes)});", r"int64_t added; \g<0>", header.read_text())
        (tmp_path / "foveal" / header.name).write_text(grown)
    api = "".join(path.read_text() for path in (ROOT / "src" / "api").glob("*.cpp"))
    lines = [f"#include <{name}>" for name in ("foveal/vulkan.h", "foveal/webgpu.h")]
    lines += ["#include <core/sized_struct.hpp>", *re.findall("FOVEAL_FIRST_RELEASE_.*", api)]
    for name, size in sizes.items():
        lines.append(f"static_assert(sizeof({name}) > {size});")
        lines.append(f"static_assert(foveal::core::FirstRelease<{name}>::bytes == {size});")
    includes = [f"-I{folder}" for folder in (tmp_path, ROOT / "src", f"{sys.prefix}/include")]
    command = ["g++", "-std=c++20", "-fsyntax-only", "-xc++", "-", *includes]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)


if __name__ == "__main__":
    abi = current_abi()
    if broken := broken_facts(pinned_abi(), abi):
        sys.exit(f"These would break released programs: {', '.join(broken)}")
    PINNED.write_text("".join(f"{fact} = {value}\n" for fact, value in abi.items()))
