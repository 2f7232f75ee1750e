"""The declarations of C and C++ headers, without comments, bodies or private sections.

A comment that starts with "// Internal" hides the rest of its class's section or of its namespace
block, or outside any, the namespace block that follows. Fields and enumerators are numbered, since
initializers depend on their order. Of a conditional, the first branch counts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_INTERNAL = "@"  # stands for such a comment
_LITERAL = r""""(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])'"""
_SECTION = re.compile(r"(public|protected|private) ?:(?!:) ?")
_NAMESPACE = re.compile(r'(?:inline )?namespace ([\w:]+)|extern "C"')
_TYPE = re.compile(
    r"(?:template <.*?> )?(?:typedef )?(struct|class|union|enum)\b(?: class)? ?(\w*)"
)
_NO_FIELD = re.compile(r"(class|enum|friend|static|struct|template|typedef|using)\b")


@dataclass(frozen=True)
class _Statement:
    """`head {body} tail`. With no body it is a declaration, a section's label or the marker."""

    head: str
    body: str | None = None
    tail: str = ""


def _without_comments(text: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[0].startswith("// Internal"):
            return _INTERNAL
        return " " if found[0].startswith("/") else found[0]

    return re.sub(rf"{_LITERAL}|//[^\n]*|/\*.*?\*/", replacement, text, flags=re.DOTALL)


def _closing(text: str, start: int) -> int:
    """The place after the bracket that closes the one at `start`."""
    depth = 0
    for found in re.compile(rf"{_LITERAL}|[(){{}}]").finditer(text, start):
        depth += (found[0] in "({") - (found[0] in ")}")
        if depth == 0:
            return found.end()
    raise ValueError(f"a bracket is never closed: {text[start : start + 80]}")


def _is_function(head: str) -> bool:
    outline = re.sub(r"\boperator\b[^(]*", "operator", head)
    while (shorter := re.sub(r"<[^<>]*>", "", outline)) != outline:
        outline = shorter
    return re.match(r"[^=({]*\((?!\*)", outline) is not None


def _first_statement(text: str) -> tuple[_Statement, str]:
    """With the text after it."""
    if label := _SECTION.match(text) or re.match(f"({_INTERNAL})", text):
        return _Statement(label[1]), text[label.end() :]
    end = 0
    while found := re.compile(rf"{_LITERAL}|[({{;]").search(text, end):
        start = found.start()
        head = text[:start].strip()
        if found[0] == ";":
            return _Statement(head), text[found.end() :]
        end = _closing(text, start) if found[0] in "({" else found.end()
        if found[0] != "{":
            continue
        body, rest = text[start + 1 : end - 1], text[end:]
        if _NAMESPACE.fullmatch(head):
            return _Statement(head, body), rest
        if _TYPE.match(head) and not _is_function(head):
            tail, _, rest = rest.partition(";")
            return _Statement(head, body, tail.strip()), rest
        # With no space before it, the brace is that of a member's initializer.
        if _is_function(head) and text[start - 1] == " ":
            return _Statement(re.sub(r"(\)|noexcept) : .*", r"\1", head)), rest
    raise ValueError(f"a declaration never ends: {text[:80]}")


def _statements(text: str) -> Iterator[_Statement]:
    while text := text.lstrip("; "):
        statement, text = _first_statement(text)
        yield statement


def _enumerators(body: str) -> list[str]:
    return [each.strip() for each in body.partition(_INTERNAL)[0].split(",") if each.strip()]


def _declared(scope: str, statement: _Statement) -> Iterator[str]:
    head, body, tail = statement.head, statement.body, statement.tail
    if body is not None and (namespace := _NAMESPACE.fullmatch(head)):
        yield from _namespace_facts("::".join(filter(None, [scope, namespace[1]])), body)
        return
    yield f"{scope}: {head} {tail}".removeprefix(": ").strip()
    if body is None or not (found := _TYPE.match(head)):
        return
    inner = "::".join(filter(None, [scope, found[2] or tail]))
    if found[1] == "enum":
        yield from (f"{inner} value {at}: {each}" for at, each in enumerate(_enumerators(body)))
    else:
        yield from _class_facts(inner, body, "private" if found[1] == "class" else "public")


def _class_facts(scope: str, body: str, section: str) -> Iterator[str]:
    fields = 0
    for statement in _statements(body):
        head = statement.head
        if head in ("public", "protected", "private", _INTERNAL):
            section = head
        elif section in ("public", "protected"):
            place = scope if section == "public" else f"{scope} protected"
            if _is_function(head) or _NO_FIELD.match(head):
                yield from _declared(place, statement)
            else:
                yield f"{place} field {fields}: {head}"
                fields += 1


def _namespace_facts(scope: str, body: str) -> Iterator[str]:
    statements = _statements(body)
    for statement in statements:
        if statement.head != _INTERNAL:
            yield from _declared(scope, statement)
        elif scope:
            return
        else:
            next(statements, None)


def header_facts(path: Path) -> Iterator[str]:
    text = _without_comments(path.read_text("utf-8")).replace("\\\n", " ")
    text = re.sub(r"^#else\b.*?^#endif", "", text, flags=re.DOTALL | re.MULTILINE)
    # An include guard has no value.
    macros = re.findall(r"^#define \S+ +\S.*", text, re.MULTILINE)
    code = " ".join(re.sub(r"^#.*", "", text, flags=re.MULTILINE).split()).replace("( ", "(")
    yield f"{path.name} is a header"
    for fact in [*macros, *_namespace_facts("", code)]:
        yield f"{path.name} {' '.join(fact.split())}"
