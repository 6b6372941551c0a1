"""The other parts of a workbook that have to follow an edited sheet."""

import posixpath
import re
from zipfile import ZipFile

from demur.tables.sheet_editing import Area, SheetEditor, assembled, attribute, element, with_attribute

_BOOK = "xl/workbook.xml"
_CHAIN = "xl/calcChain.xml"  # lists the formulas. Excel calls a wrong list damage, and rebuilds a missing one.
_CHAIN_MENTIONS = {"[Content_Types].xml": b"Override", "xl/_rels/workbook.xml.rels": b"Relationship"}


def parts_that_follow(archive: ZipFile, sheet: str, editor: SheetEditor) -> dict[str, bytes | None]:
    """The new content of each part that changes, or None for one that goes."""
    parts: dict[str, bytes | None] = {
        name: _wider_table(archive.read(name), editor) for name in _tables(archive, sheet)
    }
    if editor.changes_labels:
        parts[_BOOK] = element(b"calcPr").sub(_recalculating, archive.read(_BOOK))
    if editor.drops_formulas:
        parts[_CHAIN] = None
        for name, tag in _CHAIN_MENTIONS.items():
            parts[name] = element(tag).sub(_unless_of_chain, archive.read(name))
    return parts


def _recalculating(found: re.Match[bytes]) -> bytes:
    """Formulas may count the labels, so their stored results are out of date."""
    return assembled(found[1], b"calcPr", with_attribute(b"fullCalcOnLoad", b"1", found[2]), found[3])


def _unless_of_chain(found: re.Match[bytes]) -> bytes:
    return b"" if b"calcChain" in found[2] else found[0]


def _tables(archive: ZipFile, sheet: str) -> list[str]:
    """The parts that describe the sheet's ranges that are formatted as tables."""
    folder, name = posixpath.split(sheet)
    links = f"{folder}/_rels/{name}.rels"
    if links not in archive.namelist():
        return []
    targets = [
        (attribute(b"Target", attributes) or b"").decode()
        for _, attributes, _ in element(b"Relationship").findall(archive.read(links))
        if (attribute(b"Type", attributes) or b"").endswith(b"/table")
    ]
    names = [posixpath.normpath(posixpath.join(folder, target)).lstrip("/") for target in targets]
    return [name for name in names if name in archive.namelist()]


def _wider_table(xml: bytes, editor: SheetEditor) -> bytes:
    """With the new columns in it, so that they are sorted with the others. One that a query fills stays as it is."""
    table = element(b"table").search(xml)
    area = editor.widened(Area.of(table[2])) if table else None
    if table is None or area is None or attribute(b"tableType", table[2]) not in (None, b"worksheet"):
        return xml

    def longer(found: re.Match[bytes]) -> bytes:
        prefix, _, columns = found.groups(b"")
        numbers = [int(attribute(b"id", column[1]) or 0) for column in element(b"tableColumn").findall(columns)]
        for number, name in enumerate(editor.new_names, max(numbers) + 1):
            columns += assembled(prefix, b"tableColumn", b' id="%d" name="%b"' % (number, name.encode()), None)
        return assembled(prefix, b"tableColumns", b' count="%d"' % (len(numbers) + len(editor.new_names)), columns)

    content = element(b"tableColumns").sub(longer, editor.with_wider_filter(table[3]))
    wider = assembled(table[1], b"table", with_attribute(b"ref", area.reference, table[2]), content)
    return xml[: table.start()] + wider + xml[table.end() :]
