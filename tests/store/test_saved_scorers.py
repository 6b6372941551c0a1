import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from sklearn.model_selection import KFold
from store.archives import again, rewrite
from store.kept_things import sample

import demur
from demur import InputError
from demur._core.threads import thread_map
from demur.scoring.blend import fit_blend

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


@pytest.fixture(scope="module")
def blend():
    table, _, labels = sample(400)
    codes, splits = (labels == "poor").astype(int), list(KFold(2).split(table))
    with thread_map(1) as run:
        return table, fit_blend(table, codes, np.ones(len(codes)), splits, np.ones((2, 2), bool), 400, 0, run)[0]


def test_the_default_learners_score_alike_and_saving_is_repeatable(blend, path):
    table, model = blend
    demur.save(model, path)
    before = path.read_bytes()
    scores = model.scores(table)  # this fills the cached properties
    np.testing.assert_array_equal(again(model, path).scores(table), scores)
    assert path.read_bytes() == before
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(path).namelist()} == {"json", "npy", "txt"}


def test_an_estimate_loads_without_the_learners(path):
    table, _, labels = sample()
    demur.save(demur.estimate_noise_from_scores(table["size"], labels), path)
    code = "import sys, demur; demur.load(sys.argv[1]); print('lightgbm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("pattern", "new"),
    [
        (rb"(?s)leaf_value.*", b""),
        (rb"(?<=tree_sizes=)\d", b"99"),
        (rb"(?<=left_child=)[1-9]", b"0"),
        (rb"(?<=num_leaves=)\d", b"9"),
        (rb"(?<=num_cat=)0", b"5"),
        (rb"(?<=num_tree_per_iteration=)1", b"0"),
        (rb"(?<=\[boosting): ", b""),
    ],
)
def test_damaged_trees_never_reach_lightgbm(pattern, new, blend, path):
    demur.save(blend[1].trees, path)
    name = next(name for name in zipfile.ZipFile(path).namelist() if name.startswith("texts/"))
    rewrite(path, name, lambda old: re.sub(pattern, new, old, count=1))
    with pytest.raises(InputError, match="LightGBM"):
        demur.load(path)
