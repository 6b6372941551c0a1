"""Stand-ins for pretrained models, so that all but the networks themselves can be tested without PyTorch."""

import json
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from demur.pretrained import identity

CLASSES = np.array(["blue", "green", "red"])
FLIP_RATES = np.array([0.05, 0.1, 0.25])


class StandIn:
    """Its vector of a text counts the first letters of its words, and that of a picture is a few of its pixels."""

    def __init__(self, folder):
        self.text = _model_folder(folder / "text-model", {"vocab_size": 26})
        self.picture = _model_folder(folder / "picture-model", {"image_size": 2})
        self.batches = []

    @property
    def computed(self):
        return sum(map(len, self.batches))

    def vectors(self, items):
        self.batches.append(items)
        return np.array([_of_text(item) if isinstance(item, str) else _of_picture(item) for item in items], float)


@contextmanager
def standing_in(folder):
    """With a cache of its own in the folder. The two models there are also the defaults."""
    stand_in = StandIn(Path(folder))
    networks = SimpleNamespace(network_of=lambda _: stand_in, on_threads=lambda _: nullcontext())
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "demur.pretrained.networks", networks)
        patch.setattr(identity, "_LIBRARIES", ())
        patch.setattr("demur.pretrained.identity.DEFAULT_MODELS", {"text": stand_in.text, "picture": stand_in.picture})
        patch.setenv("DEMUR_CACHE", str(Path(folder, "cache")))
        yield stand_in


def _model_folder(folder, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _of_text(text):
    return np.bincount([ord(word[0]) % 26 for word in text.split()], minlength=26)


def _of_picture(picture):
    return np.asarray(picture.resize((2, 2))).ravel() - 100.0


def labels(rows, seed=0):
    """True and given codes of three unbalanced classes."""
    rng = np.random.RandomState(seed)
    true = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    return true, (true + (rng.rand(rows) < FLIP_RATES[true])) % 3


def sentences(true, seed=0):
    """No word comes twice, so only its first letter tells the class."""
    rng = np.random.RandomState(seed)
    letters = list("abcdefghijklmnopqrstuvwxyz")

    def word(first):
        return first + "".join(rng.choice(letters, 7))

    return pd.Series([" ".join(map(word, [*"xyz"[code] * 3, *rng.choice(letters[:20], 3)])) for code in true])


def pictures(true, folders, seed=0):
    """The paths of small pictures in the colour of each true class, written in these folders."""
    rng = np.random.RandomState(seed)
    paths = []
    for row, (code, folder) in enumerate(zip(true, np.broadcast_to(np.array(folders), len(true)), strict=True)):
        pixels = rng.randint(0, 140, (2, 2, 3))
        pixels[..., 2 - code] += 110
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths.append(Path(folder, f"{seed}-{row:03}.png").as_posix())
        Image.fromarray(pixels.astype(np.uint8)).resize((32, 32)).save(paths[-1])
    return pd.Series(paths)
