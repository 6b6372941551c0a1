"""Whether `outlier_score` tells texts of no class from wrong labels, beside cleanlab's score of outliers."""

from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.outlier import OutOfDistribution
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from tables import read

import demur

CLASSES_HELD_OUT = 4  # of banking77_gpt, whose texts then have no class
WRONG_SHARE = 0.1
PEERS_DIMENSIONS = 256


def measure(folder: Path, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    intents, banking = read(folder, "clinc150_oos"), read(folder, "banking77_gpt")
    held_out = rng.permutation(banking["label"].unique())[:CLASSES_HELD_OUT]
    cases = {"clinc150_oos": (intents, ["oos"]), "banking77_gpt": (banking, held_out)}
    return pd.DataFrame([{"table": name, **compared(*case, rng)} for name, case in cases.items()])


def compared(table: pd.DataFrame, no_class: list, rng: np.random.Generator) -> dict:
    """Each text of no class gets a label at random, as do some of the others."""
    true = table["label"].to_numpy()
    is_stray = np.isin(true, no_class)
    given = np.where(is_stray | (rng.random(len(true)) < WRONG_SHARE), rng.choice(true[~is_stray], len(true)), true)
    rows = demur.estimate_noise(table[["text"]], given, random_state=0).rows_frame()
    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), min_df=2, sublinear_tf=True)
    vectors = make_pipeline(words, TruncatedSVD(PEERS_DIMENSIONS, random_state=0), Normalizer())
    typicality = OutOfDistribution().fit_score(features=vectors.fit_transform(table["text"]), verbose=False)
    is_wrong = given != true
    return {
        "ROC area": roc_auc_score(is_stray[is_wrong], rows["outlier_score"][is_wrong]),
        "cleanlab's": roc_auc_score(is_stray[is_wrong], -typicality[is_wrong]),
    }
