"""What pretrained models add to an audit and a review, and the time to embed beside the models' own libraries."""

import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from real_reviews import MOST_SHARE, reviewed
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import ShuffleSplit
from tables import Table, load

import demur
from demur.pretrained.column_vectors import EmbeddedTable, embed_column
from demur.pretrained.identity import DEFAULT_MODELS, FIRST_RECIPE, MODEL_FOR_OTHER_LANGUAGES, Pretrained
from demur.scoring.encoder import Encoder

SCREENED_TABLES = ("sentiment_mturk", "trec_rules", "banking77_gpt")
TEXT_TABLES = (*SCREENED_TABLES, "agnews_rules", "semeval_mixtral", "politeness_gpt4o", "cebab_stars", "hausa_news")
EARLIER_DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
CANDIDATES = (
    EARLIER_DEFAULT,
    MODEL_FOR_OTHER_LANGUAGES,
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-small-v2",
    "intfloat/e5-base-v2",
)
REVIEWED_TEXTS = 1_000
SCREENED_TEXTS = 500
SPLITS = 10
TIMED_TEXTS = 500
TIMED_PICTURES = 128
BATCH = 32  # sentence-transformers' default
REPEATS = 3


@contextmanager
def pictures(folder: Path) -> Iterator[Table]:
    table = load(folder, "cifar10n")
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(folder / "cifar10n.images.zip") as archive:
        archive.extractall(scratch)
        yield table._replace(X=table.X.map(lambda name: str(Path(scratch, name))))


def sampled(folder: Path, name: str, rows: int, seed: int) -> Table:
    table = load(folder, name)
    table = table.rows(np.random.default_rng(seed).permutation(len(table.true))[:rows])
    return table._replace(X=table.X[["text"]].reset_index(drop=True))


def read_by(table: Table, model: Pretrained | None) -> Table:
    if model is None:
        return table
    return table._replace(X=EmbeddedTable.of(table.X, {"text": embed_column(table.X["text"], model, None)[0]}))


def words_and_models(names: tuple[str, ...]) -> dict[str, Pretrained | None]:
    earlier = replace(Pretrained.named(EARLIER_DEFAULT), recipe=FIRST_RECIPE)
    return {"words alone": None, "as in 0.2.0": earlier, **{name: Pretrained.named(name) for name in names}}


def gains(folder: Path, seed: int) -> pd.DataFrame:
    return pd.concat([text_gains(folder, seed), picture_gains(folder, seed)], ignore_index=True)


def text_gains(folder: Path, seed: int) -> pd.DataFrame:
    lines = [
        {"model": label, **judged(read_by(sampled(folder, name, REVIEWED_TEXTS, seed), model), seed, embed=False)}
        for name in TEXT_TABLES
        for label, model in words_and_models((DEFAULT_MODELS["text"],)).items()
    ]
    return pd.DataFrame(lines)


def picture_gains(folder: Path, seed: int) -> pd.DataFrame:
    with pictures(folder) as table:
        return pd.DataFrame([{"model": DEFAULT_MODELS["picture"], **judged(table, seed, embed=True)}])


def judged(table: Table, seed: int, embed: bool) -> dict:
    found = demur.estimate_noise(table.X, table.given, embed=embed, random_state=seed)
    return {
        "table": table.name,
        "wrong": table.wrong.mean(),
        "average precision": average_precision_score(table.wrong, found.suspicion),
        "left": np.mean(reviewed(table, seed, start=found, embed=embed).labels != table.true),
    }


def text_models(folder: Path, seed: int) -> pd.DataFrame:
    """The error of a ridge classifier on words and each model's vectors, trained on a fifth of the true labels."""
    tables = [sampled(folder, name, SCREENED_TEXTS, seed) for name in SCREENED_TABLES]
    lines = [
        {"model": label, **{table.name: error_from_few(read_by(table, model), seed) for table in tables}}
        for label, model in words_and_models(CANDIDATES).items()
    ]
    return pd.DataFrame(lines)


def error_from_few(table: Table, seed: int) -> float:
    design = Encoder.fit(table.X).transform(table.X).design
    errors = [
        np.mean(RidgeClassifier().fit(design[few], table.true[few]).predict(design[rest]) != table.true[rest])
        for few, rest in ShuffleSplit(SPLITS, train_size=MOST_SHARE, random_state=seed).split(design)
    ]
    return float(np.mean(errors))


def speed(folder: Path, seed: int) -> pd.DataFrame:
    texts = load(folder, "agnews_rules").X["text"].sample(TIMED_TEXTS, random_state=seed)
    lines = [timed("text", texts, partial(SentenceTransformer(DEFAULT_MODELS["text"]).encode, prompt="query: "))]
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
