import json
import re
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from store.archives import again, rewrite
from store.kept_things import figures, sample
from store.make_kept import KEPT, figures_path

import demur
from demur import InputError
from demur._core.threads import in_turn
from demur.scoring import columns, smooth
from demur.scoring.blend import fit_blend

TABLE, _, LABELS = sample(400)
FRESH = TABLE.assign(size=TABLE["size"] * 3, note=TABLE["note"] + " and late")


def fitted():
    codes = (LABELS == "poor").astype(int)
    splits = list(KFold(2).split(TABLE))
    allowed = np.ones((2, 2), bool)
    return fit_blend(TABLE, codes, np.ones(400), splits=splits, allowed=allowed, table_rows=400, seed=0, run=in_turn)[0]


@pytest.fixture(scope="module")
def blend():
    return fitted()


def test_the_default_learners_score_alike_and_saving_is_repeatable(blend, path):
    demur.save(blend, path)
    before = path.read_bytes()
    scores = blend.scores(TABLE)  # this fills the cached properties
    assert_array_equal(again(blend, path).scores(TABLE), scores)
    assert path.read_bytes() == before
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(path).namelist()} == {"json", "npy", "txt"}


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # a kept rule may be one that cannot be met
@pytest.mark.parametrize(
    ("module", "constant", "value"),
    [
        (smooth, "_SQUARED_WIDTH", 1.0),
        (columns, "_CLIP", 0.5),
        (columns, "_TERMS_FOR_TREES", 3),
        (columns, "LONGEST_TEXT", 5),
        (columns, "_LEAST_TEXT_WEIGHT", 50),
    ],
)
def test_retuning_a_constant_changes_new_fits_and_no_saved_one(blend, path, monkeypatch, module, constant, value):
    demur.save(blend, path)
    scores = blend.scores(FRESH)
    monkeypatch.setattr(module, constant, value)
    assert np.abs(fitted().scores(FRESH) - scores).max() > 1e-4
    assert_array_equal(demur.load(path).scores(FRESH), scores)
    assert_kept_model_is_unmoved()


def assert_kept_model_is_unmoved():
    kept = KEPT / "v1" / "trained.demur"
    then = json.loads(figures_path(kept).read_text())
    now = figures(demur.load(kept))
    numeric = [name for name, values in then.items() if all(isinstance(value, float) for value in values)]
    assert numeric
    for name in numeric:
        assert_allclose(now[name], then[name], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("module", "recipes", "default", "recipe"),
    [
        (columns, "TOKENISERS", "_TOKENISER_OF_NEW_FITS", list),
        (columns, "DATE_FEATURES", "_DATE_FEATURES_OF_NEW_FITS", lambda days: [days]),
        (columns, "SPELLINGS", "_SPELLING_OF_NEW_FITS", lambda cells: cells.str[-1]),
    ],
)
def test_a_new_recipe_moves_no_saved_model_and_asks_an_older_demur_to_upgrade(
    blend, path, module, recipes, default, recipe
):
    scores = blend.scores(FRESH)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(getattr(module, recipes), "newer", recipe)
        patch.setattr(module, default, "newer")
        assert_array_equal(again(blend, path).scores(FRESH), scores)
        newer = fitted()
        assert np.abs(newer.scores(FRESH) - scores).max() > 1e-4
        assert_array_equal(again(newer, path).scores(FRESH), newer.scores(FRESH))
    with pytest.raises(InputError, match=r"'newer'.*Upgrade demur"):
        demur.load(path)


def misshapen(blend):
    linear, kernel, trees, sharp_trees = blend.members
    one_fold = replace(trees, models=trees.models[:1])
    numbers, categories, text = blend.encoder.parts
    return {
        "intercept of its linear-model": replace(linear, intercept=linear.intercept[:1]),
        "landmarks of its kernel-model": replace(kernel, linear=replace(kernel.linear, coef=linear.coef[:, :, :3])),
        "squared_width of its kernel-model": replace(kernel, landmarks=replace(kernel.landmarks, squared_width=0.0)),
        "start of its boosted-trees": replace(trees, start=np.zeros(3)),
        "members of its blend": replace(blend, members=(linear, kernel, one_fold, sharp_trees)),
        "stack of its blend": replace(blend, members=(linear, kernel)),
        "encoder of its blend": replace(blend, encoder=replace(blend.encoder, parts=(numbers, categories, text, text))),
        "parts of its encoder": replace(blend.encoder, parts=(numbers, text)),
        "scaler of its number-encoder": replace(numbers, dates=()),
        "gappy of its scaler": replace(numbers.scaler, gappy=np.array([99])),
        "levels of its category-encoder": replace(categories, levels={"shop": np.array(["a", "a"], object)}),
        "bag of its text-encoder": replace(text, terms=text.terms[:5]),
        "idf of its bag": replace(text.bag, idf=text.bag.idf[1:]),
    }


def test_parts_that_do_not_fit_together_are_refused(blend, path):
    for field, thing in misshapen(blend).items():
        demur.save(thing, path)
        with pytest.raises(InputError, match=f"damaged.*the {field} does not fit"):
            demur.load(path)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # the table is small
def test_a_users_estimator_cannot_be_saved(path):
    model = demur.NoiseAwareClassifier(LogisticRegression(), cv=2, random_state=0).fit(TABLE[["size"]], LABELS)
    with pytest.raises(InputError, match="estimator: a LogisticRegression is not built into demur"):
        demur.save(model, path)


def test_auditing_from_scores_and_loading_an_estimate_do_not_import_lightgbm(path):
    code = (
        "import sys, numpy, demur; scores = numpy.arange(200.0);"
        "demur.save(demur.estimate_noise_from_scores(scores, scores > 60), sys.argv[1]); demur.load(sys.argv[1]);"
        "print('lightgbm' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stdout == "False\n"


def with_key_in_each_tree(text):
    added = "novelty=some words\n"
    sizes = re.search(r"tree_sizes=(.*)", text)[1]
    longer = " ".join(str(int(size) + len(added)) for size in sizes.split())
    return text.replace(f"tree_sizes={sizes}", f"tree_sizes={longer}").replace("shrinkage=", added + "shrinkage=")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text + "\ntrained_on: a café's laptop\n",
        lambda text: text.replace("\nparameters:", "\nnew section:\nsome line\nend of new section\n\nparameters:"),
        lambda text: text.replace("\nfeature_names=", "\nnew_key=1 2\nnew_flag\nfeature_names="),
        lambda text: text.replace("\nTree=0\n", "\nnew section:\nsome line\n\nTree=0\n"),
        lambda text: re.sub(r"tree_sizes=.*\n", "", text),
        lambda text: text.replace("[boosting: ", "[boosting"),
        with_key_in_each_tree,
    ],
)
def test_text_of_another_shape_is_saved_and_predicts_the_same(blend, path, change):
    trees = blend.members[-1]
    changed = replace(trees, models=tuple(map(change, trees.models)))
    assert changed.models != trees.models
    features = blend.encoder.transform(TABLE)
    assert_array_equal(again(changed, path).logits(features, None), trees.logits(features, None))


@pytest.mark.parametrize(
    ("pattern", "new"),
    [
        (rb"(?s)leaf_value.*", b""),
        (rb"(?<=threshold=)", b"0.5 "),
        (rb"(?<=left_child=)[1-9]", b"0"),
        (rb"(?<=split_feature=)\d \d|(?<=split_feature=)\d\d", lambda found: b"-1".ljust(len(found[0]))),
        (rb"(?<=num_leaves=)\d", b"9"),
        (rb"(?<=num_cat=)0", b"5"),
        (rb"(?<=num_tree_per_iteration=)1", b"0"),
        (rb"(?<=is_linear=)0", b"1"),
        (rb"(?<=decision_type)=", b" "),
        (rb"right_child", b"wrong_child"),
    ],
)
def test_damaged_trees_are_refused(pattern, new, blend, path):
    demur.save(blend.members[-1], path)
    name = next(name for name in zipfile.ZipFile(path).namelist() if name.startswith("texts/"))
    rewrite(path, name, lambda old: re.sub(pattern, new, old, count=1))
    with pytest.raises(InputError, match="LightGBM"):
        demur.load(path)
