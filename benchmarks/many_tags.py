"""The time to audit a hundred tags on 20,000 texts, and then to learn from a round of a review."""

import numpy as np
import pandas as pd
from timing import peak_mebibytes, timed

import demur

ROWS = 20_000
TAGS = 100
TAGS_PER_ROW = 2.0
WORDS = 20_000
WORDS_PER_TEXT = 30
WORDS_OF_TAG = 12  # of which a text has four for each of its tags
MISSED = 0.2
EXTRA_TAGS_PER_ROW = 0.1
LOOKS = 200


def simulated(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Texts, true tags and given tags. Both the words and the tags follow Zipf's law."""
    vocabulary = np.array(["".join(word) for word in rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (WORDS, 6))])
    of_words, of_tags = (1 / np.arange(3, count + 3) for count in (WORDS, TAGS))
    true = rng.random((ROWS, TAGS)) < TAGS_PER_ROW * of_tags / of_tags.sum()
    telling = rng.integers(WORDS, size=(TAGS, WORDS_OF_TAG))
    filler = rng.choice(WORDS, (ROWS, WORDS_PER_TEXT), p=of_words / of_words.sum())
    texts = [
        " ".join(vocabulary[np.append(words, rng.permuted(telling[tags], axis=1)[:, :4])])
        for words, tags in zip(filler, true, strict=True)
    ]
    chance = rng.random(true.shape)
    return pd.DataFrame({"text": texts}), true, np.where(true, chance > MISSED, chance < EXTRA_TAGS_PER_ROW / TAGS)


def measure(seed: int) -> pd.DataFrame:
    X, true, given = simulated(np.random.default_rng(seed))
    tags = demur.Tags(given)
    auditing, found = timed(lambda: demur.estimate_noise(X, tags, random_state=seed))
    review = demur.Review(X, tags, start=found, checkers_right=True, random_state=seed)
    rows = review.ask(LOOKS)
    review.answer(rows, true[rows])
    learning, labels = timed(lambda: review.labels)
    is_wrong = (given != true).any(axis=1)
    figures = {
        "processor seconds to audit": auditing,
        "to learn from a round": learning,
        "peak GB": peak_mebibytes() / 1024,
        "rows with a wrong tag": is_wrong.mean(),
        "flagged": found.flagged.mean(),
        "flags that are right": is_wrong[found.flagged].mean(),
        "left after the round": (labels != true).any(axis=1).mean(),
    }
    return pd.DataFrame([figures])
