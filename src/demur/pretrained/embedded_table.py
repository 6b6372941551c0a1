"""Its contents are in `vectors`."""

from demur.pretrained.vectors import EmbeddedTable as EmbeddedTable
from demur.pretrained.vectors import comparable as comparable
from demur.pretrained.vectors import plain_table as plain_table
from demur.pretrained.vectors import rows_without_evidence as rows_without_evidence
