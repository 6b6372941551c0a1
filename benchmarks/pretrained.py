"""What pretrained models add to an audit and a review, and the time to embed beside the models' own libraries."""

import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from real_reviews import reviewed
from sentence_transformers import SentenceTransformer
from sklearn.metrics import average_precision_score
from tables import Table, load

import demur
from demur.pretrained.column_vectors import embed_column
from demur.pretrained.identity import DEFAULT_MODELS, Pretrained

TEXT_TABLES = ("agnews_rules", "sentiment_mturk", "trec_rules")
TIMED_TEXTS = 2_000
TIMED_PICTURES = 128
BATCH = 32  # sentence-transformers' default
REPEATS = 3


@contextmanager
def pictures(folder: Path) -> Iterator[Table]:
    table = load(folder, "cifar10n")
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(folder / "cifar10n.images.zip") as archive:
        archive.extractall(scratch)
        yield table._replace(X=table.X.map(lambda name: str(Path(scratch, name))))


def gains(folder: Path, seed: int) -> pd.DataFrame:
    lines = [judged(load(folder, name), seed, embed) for name in TEXT_TABLES for embed in (False, True)]
    with pictures(folder) as table:
        return pd.DataFrame([*lines, judged(table, seed, embed=True)])


def judged(table: Table, seed: int, embed: bool) -> dict:
    found = demur.estimate_noise(table.X, table.given, embed=embed, random_state=seed)
    return {
        "table": table.name,
        "embed": embed,
        "wrong": table.wrong.mean(),
        "average precision": average_precision_score(table.wrong, found.suspicion),
        "left": np.mean(reviewed(table, seed, embed=embed).labels != table.true),
    }


def speed(folder: Path, seed: int) -> pd.DataFrame:
    texts = load(folder, "agnews_rules").X["text"].sample(TIMED_TEXTS, random_state=seed)
    lines = [timed("text", texts, SentenceTransformer(DEFAULT_MODELS["text"]).encode)]
    processor = transformers.AutoImageProcessor.from_pretrained(DEFAULT_MODELS["picture"])
    network = transformers.AutoModel.from_pretrained(DEFAULT_MODELS["picture"])

    @torch.inference_mode()
    def by_transformers(paths: list[str]) -> None:
        for start in range(0, len(paths), BATCH):
            opened = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
            network(**processor(images=opened, return_tensors="pt"))

    with pictures(folder) as table:
        return pd.DataFrame([*lines, timed("picture", table.X["image"][:TIMED_PICTURES], by_transformers)])


def timed(medium: str, cells: pd.Series, by_library: Callable[[list[str]], object]) -> dict:
    """The least of a few runs, so that loading the model does not count. demur starts each with an empty cache."""
    by_demur = partial(embed_column, cells, Pretrained.named(DEFAULT_MODELS[medium]), None)
    runs = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, DEMUR_CACHE=cache):
            works = {"library": partial(by_library, cells.tolist()), "demur": by_demur, "demur again": by_demur}
            runs.append({name: seconds_of(work) for name, work in works.items()})
    return {"medium": medium, "items": len(cells), **pd.DataFrame(runs).min()}


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
