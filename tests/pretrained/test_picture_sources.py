"""Pictures as other tools name and store them."""

import io
import json
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli.commands import read, run, summary
from PIL import Image
from stand_ins import CLASSES, labels, pictures

import demur
from demur._core.frames import in_pandas
from demur._core.pictures import UnusablePictureError, holds_picture_addresses, holds_pictures, picture_bytes
from demur.cli.inputs.pictures import picture_folders, with_located_pictures
from demur.persist.record import Record
from demur.persist.upgrades import upgrade
from demur.pretrained.column_vectors import embed_column
from demur.pretrained.identity import FIRST_RECIPE, Pretrained
from demur.tables.reading import read_table

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")
TRUE, GIVEN = labels(90)


def found_in(file):
    """The bytes of each picture in a table, as a command finds them."""
    table = read_table(file)
    paths = with_located_pictures(table, ["image"], picture_folders(table, [Path(file)]))["image"]
    return [path and picture_bytes(path) for path in paths]


def contents(paths):
    return [Path(path).read_bytes() for path in paths]


@pytest.mark.parametrize(
    ("folder", "start"),
    [
        ("my pets", "/data/local-files/?d=my%20pets/"),
        ("export/pets", "http://localhost:8080/data/local-files/?d=pets%2F"),
        ("elsewhere", "/data/local-files/?d={here}/elsewhere/"),
        ("root/pets", "/data/local-files/?d=pets/"),
        ("upload/3", "/data/upload/3/"),
    ],
)
def test_pictures_are_found_by_the_names_that_label_studio_serves(stand_in, monkeypatch, folder, start):
    paths = [Path(path).rename(f"{folder}/0123abcd-{at}.png") for at, path in enumerate(pictures(TRUE[:3], folder))]
    if folder.startswith("root"):
        monkeypatch.setenv("LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT", "root")
    cells = pd.Series([start.format(here=quote(Path.cwd().as_posix()[1:])) + path.name for path in paths])
    Path("export").mkdir(exist_ok=True)
    Path("export/t.json").write_text(json.dumps([{"image": cell} for cell in cells]))
    assert found_in("export/t.json") == contents(paths)
    assert not holds_picture_addresses(cells)


@pytest.mark.parametrize(
    "stored",
    [
        lambda path: Path(path).read_bytes(),
        lambda path: {"bytes": Path(path).read_bytes(), "path": Path(path).name},
        lambda path: {"path": None, "bytes": Path(path).read_bytes()},
        lambda path: {"bytes": None, "path": path},
    ],
)
def test_pictures_are_found_in_a_parquet_file(stand_in, stored):
    paths = pictures(TRUE[:5], "all")
    cells = pa.array([None, *map(stored, paths)])
    if pa.types.is_struct(cells.type):
        cells = cells.cast(
            pa.struct({field.name: pa.binary() if field.name == "bytes" else pa.string() for field in cells.type})
        )
    pq.write_table(pa.table({"image": cells}), "t.parquet", row_group_size=2)
    assert found_in("t.parquet") == [None, *contents(paths)]
    for table in (
        pd.read_parquet("t.parquet"),
        pd.read_parquet("t.parquet", dtype_backend="pyarrow"),
        pl.read_parquet("t.parquet"),
    ):
        assert list(map(picture_bytes, in_pandas(table)["image"][1:])) == contents(paths)
        assert holds_pictures(in_pandas(table["image"]))


def test_other_bytes_and_records_are_no_pictures(stand_in):
    sounds = [{"bytes": b"RIFF\0\0\0\0WAVE", "path": "a.wav"}] * 2
    pd.DataFrame({"make": [b"BMW", b"BMW 3"], "sound": sounds}).to_parquet("t.parquet")
    assert read_table("t.parquet", ignore=["sound"]).frame["make"].tolist() == ["BMW", "BMW 3"]
    assert in_pandas(pd.Series(sounds)).tolist() == sounds
    with pytest.raises(UnusablePictureError, match="was not found"):
        picture_bytes("t.parquet/a.png")


def test_a_parquet_file_of_pictures_is_audited_and_keeps_them(stand_in):
    cells = [{"bytes": content, "path": None} for content in contents(pictures(TRUE, "all"))]
    pd.DataFrame({"image": cells, "y": CLASSES[GIVEN]}).to_parquet("t.parquet")
    run("audit", "t.parquet", "--label", "y", "--embed", "--out", "out")
    assert list(summary("out")["embedded"]) == ["image"]
    assert (GIVEN != TRUE)[read("out/rows.csv")["row"].astype(int)[:5] - 1].all()
    assert Path("out/report.html").read_text().count("data:image/jpeg") >= 5
    run("apply", "out", "--out", "new.parquet")
    assert pd.read_parquet("new.parquet")["image"].tolist() == cells


def scans(brightness):
    """One pattern of 12 bits, so that only its brightness tells a scan's class."""
    rng = np.random.default_rng(0)
    files = [io.BytesIO() for _ in brightness]
    for file, level in zip(files, brightness, strict=True):
        Image.fromarray(rng.integers(200, size=(8, 8), dtype=np.uint16) + np.uint16(level)).save(file, "PNG")
    return pd.DataFrame({"image": [file.getvalue() for file in files]})


def test_a_saved_classifier_reads_each_scan_on_the_scale_of_its_training(stand_in):
    is_bright = TRUE == 0
    X = scans(np.where(is_bright, 900, 100))
    demur.save(demur.NoiseAwareClassifier(noise=None, embed=True, n_jobs=1).fit(X, is_bright), "model.demur")
    model = demur.load("model.demur")
    assert [model.predict(scans([level]))[0] for level in (110, 890)] == [False, True]


def test_the_cache_tells_scales_and_recipes_apart(stand_in):
    cells = scans([100, 3_000])["image"]
    model = Pretrained.named(stand_in.picture)
    alone, beside = (embed_column(some, model, None)[0].vectors[0] for some in (cells[:1], cells))
    assert not np.allclose(alone, beside, atol=0.01)

    old = upgrade(Record("pretrained-model", {"medium": "picture", "name": model.name, "revision": model.revision}), 3)
    assert old["recipe"] == FIRST_RECIPE
    embed_column(cells, Pretrained(**old.fields | {"scale": tuple(old["scale"])}), None)
    assert [picture.getextrema()[0] for picture in stand_in.batches[-1]] == [(0, 255)] * 2
