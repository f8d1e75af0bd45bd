"""XML as a tree that knows where each element stands. Entities are refused, never expanded."""

import re
from array import array
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from bn_cli.errors import InputError
from bn_cli.formats.source import Source

_OFFSET = "@"  # an attribute that no file can have
_BLOCK = 2**16  # characters that are parsed between two looks at the budget
_BYTES_PER_CHARACTER = 128  # at worst, of elements that are all markup
# The text is decoded already, and JavaBayes spells the declaration <?XML. pyAgrum 2.1 writes comments as <!- ->.
_DECLARATION = r"\A\s*<\?(?i:xml)\s[^>]*>"
_BAD_COMMENT = r"<!-(?!-)[^<]*?->"


def offset_of(element: Element) -> int:
    return int(element.attrib[_OFFSET])


def one(element: Element, tag: str) -> Element:
    if len(found := element.findall(tag)) != 1:
        raise InputError(f"<{element.tag}> needs one <{tag}>, and has {len(found)}")
    return found[0]


def text_of(element: Element, tag: str) -> str:
    return (one(element, tag).text or "").strip()


def texts_of(element: Element, tag: str) -> list[str]:
    return [(child.text or "").strip() for child in element.findall(tag)]


def parse_xml(source: Source) -> Element:
    """Tags and the names of attributes come in lower case."""
    source.spend(3 * len(source.text))
    text = re.sub(_BAD_COMMENT, _blanked, re.sub(_DECLARATION, _blanked, source.text, count=1))
    line_starts = array("q", [0, 0])  # by line, counted from 1
    line_starts.extend(match.end() for match in re.finditer("\n", text))
    parser, tree = expat.ParserCreate(), TreeBuilder()

    def start(tag: str, attributes: dict[str, Any]) -> None:
        attributes = {name.lower(): value for name, value in attributes.items()} if attributes else attributes
        attributes[_OFFSET] = line_starts[parser.CurrentLineNumber] + parser.CurrentColumnNumber
        tree.start(tag.lower(), attributes)

    def refuse_entity(name: str, *_: object) -> None:
        cause = f"the XML entity {name} is not expanded; write its text out"
        raise source.error(line_starts[parser.CurrentLineNumber], cause)

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, tree.end, tree.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        for at in range(0, len(text) + 1, _BLOCK):
            source.spend(_BYTES_PER_CHARACTER * len(block := text[at : at + _BLOCK]))
            parser.Parse(block, len(block) < _BLOCK)
    except expat.ExpatError as error:
        offset = min(line_starts[min(error.lineno, len(line_starts) - 1)] + error.offset, len(text))
        raise source.error(offset, f"not valid XML: {expat.ErrorString(error.code)}") from None
    return tree.close()


def _blanked(match: re.Match[str]) -> str:
    return re.sub(".", " ", match[0])
