"""Pins the C ABI to abi.txt. To add to it: ./dev python tests/python/test_abi.py"""

import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from support import ROOT

PINNED = Path(__file__).with_name("abi.txt")
HEADERS = sorted((ROOT / "include" / "foveal").glob("*.h"))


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
def current_abi():
    code = re.sub(r"/\*.*?\*/", "", "".join(map(Path.read_text, HEADERS)), flags=re.DOTALL)
    lines = [f'#include "{header}"' for header in HEADERS]
    lines += ["#include <stdio.h>", "int main(void) {"]
    lines += [f'printf("{fact} %ld\\n", (long){value});' for fact, value in measurements(code)]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "abi"
        includes = [f"-I{ROOT}/include", f"-I{sys.prefix}/include"]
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


def broken_facts(pinned, current):
    """A struct may grow if it carries its own size. Anything may be added."""

    def holds(fact, value):
        kind, name = fact.split()
        is_sized = any(f"offset {name}.{first}" in pinned for first in ("struct_size", "operation"))
        if kind == "size" and is_sized and name != "foveal_operation":
            return int(current.get(fact, 0)) >= int(value)
        return current.get(fact) == value

    return [fact for fact, value in pinned.items() if not holds(fact, value)]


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


if __name__ == "__main__":
    abi = current_abi()
    if broken := broken_facts(pinned_abi(), abi):
        sys.exit(f"These would break released programs: {', '.join(broken)}")
    PINNED.write_text("".join(f"{fact} = {value}\n" for fact, value in abi.items()))
