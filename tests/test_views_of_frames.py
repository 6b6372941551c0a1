"""Lazy frames and datasets that compute their rows anew each time."""

import datasets
import polars as pl
import pytest

import demur
from demur._core.frames import in_pandas
from demur._core.labels import per_row

FRAME = pl.DataFrame({"id": [3, 1, 2], "JOIN": ["a", "b", "a"]}).lazy()


@pytest.mark.parametrize(
    "query",
    [
        FRAME.unique(),
        FRAME.unique().filter(pl.col("id") > 0).select("JOIN"),
        FRAME.group_by("id").agg(pl.col("JOIN").first()),
        FRAME.join(FRAME, on="id"),
        FRAME.select(pl.all().shuffle()),
        FRAME.select(pl.col("id").unique()),
    ],
)
def test_a_lazy_frame_that_promises_no_order_is_refused(query):
    with pytest.raises(demur.InputError, match=r"another order.*collect"):
        in_pandas(query)


@pytest.mark.parametrize(
    "query",
    [
        FRAME.filter(pl.col("id") > 1).with_columns(twice=2 * pl.col("id")),
        FRAME.unique(maintain_order=True),
        FRAME.sort("id"),
        pl.concat([FRAME, FRAME]).head(4),
    ],
)
def test_a_lazy_frame_that_keeps_its_order_is_read(query):
    assert in_pandas(query).to_dict("list") == query.collect().to_dict(as_series=False)


def test_a_column_is_what_its_datasets_transform_gives():
    stored = datasets.Dataset.from_dict({"y": ["a", "b"], "x": [1, 2]})
    shown = stored.with_transform(lambda rows: {"y": [label.upper() for label in rows["y"]]})
    assert per_row("y", shown["y"]).tolist() == ["A", "B"]
    with pytest.raises(demur.InputError, match="has a transform"):
        in_pandas(shown)
    assert in_pandas(shown.with_format(None)).to_dict("list") == stored.to_dict()
