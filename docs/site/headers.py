"""Turns a public header into MyST for Sphinx's C and C++ domains.

It reads the style of include/foveal, not all of C++. A comment describes the declaration below it
or on its own line, and `/* ---- Title ---- */` starts a section.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HIDDEN = re.compile(
    r"/\* NOLINT.*?\*/"
    r"|^#ifndef \w+_H\n#define \w+_H$"
    r"|^(?:/\*[^\n]*\*/\n)?#if.*?^#endif"
    r"|^#(?:endif|include|pragma)[^\n]*"
    r"|^namespace detail \{.*?^\}  // namespace detail"
    r"|^ private:.*?(?=^\};)"
    r"|^ public:"
    r"|^namespace foveal \{|^\}  // namespace foveal"
    r"|\bFOVEAL_API |\binline |\[\[nodiscard\]\] ",
    re.MULTILINE | re.DOTALL,
)
LEADING_COMMENT = re.compile(r"\s*(/\*.*?\*/|//[^\n]*(?:\n *//[^\n]*)*)?(\n\n)?\s*", re.DOTALL)
TRAILING_COMMENT = re.compile(r" *(/\*.*?\*/|//[^\n]*)?", re.DOTALL)
TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|[(){};,]', re.DOTALL)
IDENTIFIER = r"\b(?:foveal|FOVEAL)_\w+(?:\.[a-z_]+)?"


class Declaration(NamedTuple):
    comment: str
    code: str = ""  # Up to its body. It is empty for a comment that stands alone.
    body: str = ""


def words_of(comment: str | None) -> str:
    text = re.sub(r"^/\*|\*/$|^ *(?://|\*(?= |$))", "", comment or "", flags=re.MULTILINE)
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in text.strip().split("\n\n"))


def scan(text: str, start: int, separator: str) -> tuple[str, str, int]:
    """The code and the body of the declaration at `start`, and where it ends."""
    if text.startswith("#define", start):
        end = text.index("\n", start)
        return text[start:end], "", end
    depth, opening, closing = 0, 0, 0
    for token in TOKEN.finditer(text, start):
        if token[0] == "{" and depth == 0:
            opening = token.start()
        depth += (token[0] in "({") - (token[0] in ")}")
        if token[0] == "}" and depth == 0:
            closing = token.start()
        is_last_brace = closing == token.start() and not re.match(r"[ \w]*;", text[token.end() :])
        if depth == 0 and (token[0] == separator or is_last_brace):
            code = text[start : opening or token.start()]
            return code, text[opening + 1 : closing], token.end()
    raise ValueError(f"this declaration does not end: {text[start:]}")


def declarations(text: str, separator: str = ";") -> Iterator[Declaration]:
    position = 0
    while text[position:].strip():
        leading = LEADING_COMMENT.match(text, position)
        assert leading
        position = leading.end()
        if leading[2] or text.startswith(("/*", "//"), position):
            yield Declaration(words_of(leading[1]))
            continue
        code, body, position = scan(text, position, separator)
        trailing = TRAILING_COMMENT.match(text, position)
        assert trailing
        position = trailing.end()
        comment = f"{words_of(leading[1])} {words_of(trailing[1])}".strip()
        yield Declaration(comment, " ".join(code.split()), body)


def prose(comment: str) -> str:
    """Escapes a comment, and links the names and the pages in it."""

    def mark(found: re.Match[str]) -> str:
        if found["name"]:
            return f"{{c:expr}}`{found[0]}`"
        if found["page"]:
            return f"{{doc}}`/{found[0].removesuffix('.md')}`"
        return found[0] if found[0].startswith("`") else f"\\{found[0]}"

    pattern = rf"`.*?`|(?P<name>{IDENTIFIER})|(?P<page>docs/[\w/-]+\.md)|[][*<|_]"
    return re.sub(pattern, mark, comment)


def directive(kind: str, signature: str, *content: str, depth: int = 0) -> str:
    fence = "`" * (4 - depth)
    return "\n\n".join([f"{fence}{{{kind}}} {signature}", *content, fence])


def table(heading: str, rows: list[tuple[str, str]]) -> str:
    lines = [f"| {left} | {right} |" for left, right in rows]
    return "\n".join([f"| {heading} | description |", "|---|---|", *lines])


def member_row(member: Declaration) -> tuple[str, str]:
    if not member.code:
        return f"**{prose(member.comment)}**", ""
    code = f"`{member.code}`"
    if kind := re.match(r"(const )?(foveal_\w+)(\*?) (.*)", member.code):
        code = f"{{c:expr}}`{kind[1] or ''}{kind[2]}{kind[3]}` `{kind[4]}`"
    return code, prose(member.comment)


def members(body: str) -> str:
    body = re.sub(r"/\* The rest is optional. \*/", r"\g<0>\n", body)  # It is a row of its own.
    return table("member", [member_row(member) for member in declarations(body)])


def c_entity(declaration: Declaration) -> str:
    comment, code, body = declaration
    text = prose(comment)
    if found := re.fullmatch(r"typedef FOVEAL_ENUM\((\w+)\)", code):
        values = [(f"`{value.code}`", prose(value.comment)) for value in declarations(body, ",")]
        return directive("c:enum", found[1], text, table("value", values))
    if found := re.fullmatch(r"typedef struct (\w+)( \1)?", code):
        return directive("c:struct", found[1], text, members(body) if body else "")
    if found := re.fullmatch(r"#define (\w+) (.*)", code):
        return directive("c:macro", found[1], f"Expands to `{found[2]}`.", text)
    if code.startswith("typedef "):
        return directive("c:type", code.removeprefix("typedef "), text)
    if code.startswith("struct "):  # Another library's, declared ahead.
        return f"`{code}`. {text}"
    return directive("c:function", code, text)


def cpp_entity(declaration: Declaration, depth: int = 0) -> str:
    comment, code, body = declaration
    text = prose(comment)
    kind, _, name = code.partition(" ")
    if code.endswith(("= delete", "= default")):
        return ""
    if kind == "namespace":
        scoped = body.replace("using ", f"using {name}::")
        return "\n\n".join(map(cpp_entity, declarations(scoped)))
    if kind == "class":
        methods = [cpp_entity(method, depth + 1) for method in declarations(body)]
        return directive("cpp:class", name, text, *methods)
    if kind == "struct":
        return directive("cpp:struct", name, text, members(body))
    if kind == "using":
        if aliased := re.fullmatch(r".* = (foveal_\w+)", name):
            text = f"See {prose(aliased[1])}. {text}"
        return directive("cpp:type", name, text, depth=depth)
    without_initialisers = re.sub(r"\) : .*", ")", code)
    return directive("cpp:function", without_initialisers, text, depth=depth)


def render(header: Path) -> str:
    is_cpp = header.suffix == ".hpp"
    parts = ["```{cpp:namespace} foveal\n```"] if is_cpp else []
    for declaration in declarations(HIDDEN.sub("", header.read_text())):
        if declaration.code:
            parts.append(cpp_entity(declaration) if is_cpp else c_entity(declaration))
        elif title := re.fullmatch(r"---- (.*) ----", declaration.comment):
            parts.append(f"## {title[1]}")
        else:
            parts.append(prose(declaration.comment))
    return "\n\n".join(parts)
