"""Writing CSV and its relatives. A file is copied as text, so all but the new cells keep their very characters."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.cells.spellings import NEGATIVE_NUMBER, SIGNS
from demur._core.errors import InputError, Notice, listed
from demur.tables.conversion import as_strings
from demur.tables.formats.delimited import Delimited, Dialect, WrittenRow
from demur.tables.formats.protocols import Writer
from demur.tables.formats.text import text_to_write
from demur.tables.table import suffix_of

_MARK = "\ufeff"  # of the byte order
_TABBED = (".tsv", ".tab")
_LINE_END = re.compile(r"\r\n|\r|\n")
_ROWS_AT_ONCE = 10_000  # bounds the Python strings that are held
_OTHER_FORMAT = "End --out in .xlsx or .parquet."


class DelimitedWriter:
    suffixes: tuple[str, ...] = (".csv", ".txt", *_TABBED)
    has_types = False
    can_pack = True

    def __init__(self, reader: Delimited) -> None:
        self.reader = reader

    def can_rewrite_as(self, suffix: str) -> bool:
        separator = self.reader.dialect.separator
        return suffix in self.suffixes and _separator_for(suffix, separator) == separator

    def rewrite(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], target: Path) -> list[Notice]:
        layout = self.reader.layout
        fields_of = _Fields(self.reader.dialect)
        label = layout.places[layout.names.index(relabelling.label_column)]
        end = layout.places[-1] + 1
        texts = (spellings[name].text if name in spellings else name for name in relabelling.labels)
        new_labels = dict(zip(relabelling.changed.tolist(), texts, strict=True))
        sources = relabelling.all_sources()
        position = 0
        with text_to_write(target, self.reader.file.exact_encoding) as file:
            for row in self.reader.written_rows():
                if row.part == "other":
                    file.write(row.text)
                    continue
                mark, fields, line_end = fields_of.split(row)
                fields += [""] * (end - len(fields))
                given = fields[label]
                if row.part == "header":
                    names = (relabelling.given_column, relabelling.source_column)
                    fields[end:end] = [fields_of.like(given, name) for name in names]
                elif position < relabelling.rows:
                    fields[end:end] = [given, fields_of.like(given, sources[position])]
                    if position in new_labels:
                        fields[label] = fields_of.like(given, new_labels[position])
                if row.part == "data":
                    position += 1
                file.write(mark + fields_of.separator.join(fields) + line_end)
        if position != relabelling.rows:
            raise InputError(f"{position:,} rows were found where {relabelling.rows:,} were read. {_OTHER_FORMAT}")
        return []

    def table(self) -> pa.Table:
        (cells,) = self.reader.frames(None)
        return pa.Table.from_pandas(cells, preserve_index=False).replace_schema_metadata()

    @staticmethod
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        """In UTF-8, which holds the cells of any file. A text file lends its separator, line ends and mark."""
        separator = ","
        line_end = "\r\n"
        mark = _MARK  # tells Excel that it is UTF-8
        if isinstance(like, DelimitedWriter):
            separator = like.reader.dialect.separator
            start = next(like.reader.written_rows()).text
            line_end = next(iter(_LINE_END.findall(start)[-1:]), line_end)
            if like.reader.file.exact_encoding == "utf-8" and not start.startswith(_MARK):
                mark = ""
        fields_of = _Fields(Dialect(_separator_for(suffix_of(target), separator)))
        columns = [as_strings(column).fill_null("") for column in table.columns]
        with text_to_write(target, "utf-8") as file:
            file.write(mark + fields_of.joined(table.column_names) + line_end)
            for start_row in range(0, len(table), _ROWS_AT_ONCE):
                cells = [column.slice(start_row, _ROWS_AT_ONCE).to_pylist() for column in columns]
                file.writelines(fields_of.joined(row) + line_end for row in zip(*cells, strict=True))
        return [] if isinstance(like, DelimitedWriter) else _formula_notices(table.column_names, columns)


class _Fields:
    """Cells as a dialect writes them, with their quotes and the spaces before them."""

    def __init__(self, dialect: Dialect) -> None:
        self.separator = dialect.separator
        self._quoted = dialect.quoted
        separator = re.escape(dialect.separator)
        in_quotes = r'"[^"]*+(?:"\0*+"[^"]*+)*+"\0*+|' if dialect.quoted else ""  # the reader passes over NULs
        self._field = re.compile(rf"([ \0]*+(?:{in_quotes}[^{separator}]*+)){separator}")
        self._needs_quotes = re.compile(rf'^ |["\r\n{separator}]')

    def split(self, row: WrittenRow) -> tuple[str, list[str], str]:
        """Any byte-order mark, the fields, and any line end."""
        mark = _MARK if row.text.startswith(_MARK) else ""
        line = row.text[len(mark) :].rstrip("\r\n")
        fields = line.split(self.separator)
        if len(fields) != row.width:
            fields = self._field.findall(line + self.separator)
        if len(fields) != row.width:
            raise InputError(f"The cells of line {row.line:,} cannot be told apart. {_OTHER_FORMAT}")
        return mark, fields, row.text[len(mark) + len(line) :]

    def like(self, field: str, cell: str) -> str:
        """A cell with the same spaces before it as this field, and in quotes if that has them without need."""
        bare = field.lstrip(" ")
        spaces = field[: len(field) - len(bare)]
        always_quotes = bare.startswith('"') and not self._needs_quotes.search(bare[1:-1])
        return spaces + self._field_for(cell, always_quotes=always_quotes)

    def joined(self, cells: Sequence[str]) -> str:
        return self.separator.join(map(self._field_for, cells))

    def _field_for(self, cell: str, *, always_quotes: bool = False) -> str:
        if self._quoted and (always_quotes or self._needs_quotes.search(cell)):
            return '"' + cell.replace('"', '""') + '"'
        return cell


def _separator_for(suffix: str, own: str) -> str:
    if suffix in _TABBED:
        return "\t"
    return "," if suffix == ".csv" and own == "\t" else own


def _formula_notices(names: list[str], columns: list[pa.ChunkedArray]) -> list[Notice]:
    """Text that was safe in a typed file is no longer so in CSV."""
    risky = []
    for name, column in zip(names, columns, strict=True):
        signed = column.filter(pc.match_substring_regex(column, rf"^\s*[{SIGNS}]"))
        if pc.all(pc.match_substring_regex(signed, f"^(?:{NEGATIVE_NUMBER}|-inf)$")).as_py() is False:
            risky.append(name)
    message = (
        f"Some text in {listed(risky)} starts as a formula does, and was written as it is. To open the table in a "
        "spreadsheet, end --out in .xlsx instead."
    )
    return [Notice("formula_text", message)] if risky else []
