import json

import numpy as np
import pandas as pd
from cli.commands import run


def test_train_says_how_stable_the_sparse_svm_s_features_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=["dose", "a", "b", "c"])
    frame.assign(label=np.where(frame["dose"] > 0.3, "ill", "well")).to_csv("t.csv", index=False)
    options = ("--label", "label", "--model", "reject-svm", "--trust-labels", "--out", "m.demur", "--jobs", 1)
    stability = json.loads(run("train", "t.csv", *options, "--json").stdout)["selection_stability"]
    assert stability["features"][0] == {"feature": "dose", "frequency": 1, "sign_agreement": 1}
    assert stability["subsamples"] == 100
    assert abs(stability["mean_selected"] - sum(one["frequency"] for one in stability["features"])) < 1e-9
    shown = " ".join(run("train", "t.csv", *options).stdout.split())
    assert f"The stability index is {stability['index']:.2f}" in shown
