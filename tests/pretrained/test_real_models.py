"""The default pretrained models themselves, which are downloaded once."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from stand_ins import labels, pictures

import demur
from demur.pretrained.column_vectors import embed_column
from demur.pretrained.identity import DEFAULT_MODELS, Pretrained

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(find_spec("sentence_transformers") is None, reason="needs the extra: run `make embed`"),
    pytest.mark.filterwarnings("ignore::demur.DemurWarning"),
]
HALF_PRECISION = 1e-3  # the cache's


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEMUR_CACHE", str(tmp_path / "cache"))


def vectors_of(cells, medium):
    column, faults = embed_column(pd.Series(cells), Pretrained.named(DEFAULT_MODELS[medium]), n_jobs=1)
    assert not faults
    return column.vectors


def test_a_texts_vector_is_the_mean_over_its_tokens_and_the_upper_layers():
    import transformers

    texts = ["Short.", "A much longer text. " * 200, "Grüße aus Köln", "Short."]
    tokeniser = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODELS["text"])
    model = transformers.AutoModel.from_pretrained(DEFAULT_MODELS["text"]).requires_grad_(False)
    for text, found in zip(texts, vectors_of(texts, "text"), strict=True):
        tokens = tokeniser(f"query: {text.strip()}", truncation=True, max_length=512, return_tensors="pt")
        mean = np.concatenate(model(**tokens, output_hidden_states=True).hidden_states[7:]).mean(axis=(0, 1))
        assert_allclose(found, mean / np.linalg.norm(mean), atol=HALF_PRECISION)


def test_a_pictures_vector_is_that_of_transformers():
    import transformers

    paths = pictures(labels(3)[0], "all")
    processor = transformers.AutoImageProcessor.from_pretrained(DEFAULT_MODELS["picture"])
    pixels = processor(images=[Image.open(path) for path in paths], return_tensors="pt")
    pooled = transformers.AutoModel.from_pretrained(DEFAULT_MODELS["picture"])(**pixels).pooler_output.detach().numpy()
    expected = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
    assert_allclose(vectors_of(paths, "picture"), expected, atol=HALF_PRECISION)


def test_a_saved_classifier_knows_words_that_it_never_saw():
    animals = ["dog", "cat", "horse", "cow", "sheep", "goat", "wolf", "fox", "bear", "deer", "mouse", "pig"]
    vehicles = ["car", "bus", "train", "truck", "tram", "van", "bicycle", "taxi"]
    frames = ["I saw a {} near the road today", "There was a {} behind our house", "Look at that {} over there"]
    texts = [frame.format(word) for word in [*animals, *vehicles] for frame in frames]
    y = np.repeat(["animal", "vehicle"], [len(animals) * len(frames), len(vehicles) * len(frames)])
    model = demur.NoiseAwareClassifier(noise=None, embed=True, random_state=0, n_jobs=1)
    demur.save(model.fit(pd.DataFrame({"text": texts}), y), "model.demur")
    new = pd.DataFrame({"text": [frames[0].format(word) for word in ("rabbit", "limousine")]})
    assert demur.load("model.demur").predict(new).tolist() == ["animal", "vehicle"]


def test_code_in_a_models_folder_is_not_run():
    Path("model").mkdir()
    Path("model/own.py").write_text("open('ran', 'w').close()")
    config = (
        '{"model_type": "own", "vocab_size": 9, "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}'
    )
    Path("model/config.json").write_text(config)
    with pytest.raises(demur.InputError, match="runs no code"):
        embed_column(pd.Series(["some words"]), Pretrained.named("model"), n_jobs=1)
    assert not Path("ran").exists()
