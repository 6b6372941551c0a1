"""Reproduce the figures in docs/benchmarks.md: python benchmarks/run.py --data FOLDER [NAME...]"""

import argparse
import warnings
from importlib import import_module
from pathlib import Path

import pandas as pd
from tables import read

import demur


def real_accuracy(folder: Path, seed: int) -> pd.DataFrame:
    tables = {name: read(folder, name) for name in ("sentiment_mturk", "hausa_news")}
    return import_module("real_accuracy").measure(tables, seed)


def by_table(results: pd.DataFrame) -> pd.DataFrame:
    means = results.groupby("table").mean()
    return pd.concat([means, means.mean().to_frame("mean").T]).reset_index(names="table")


ON_TABLES = {
    "flip-rates": lambda *args: by_table(import_module("flip_rates").measure(*args)),
    "real-mistakes": lambda *args: by_table(import_module("real_mistakes").measure(*args)),
    "real-reviews": lambda *args: by_table(import_module("real_reviews").measure(*args)),
    "real-votes": lambda *args: import_module("real_votes").measure(*args),
    "pretrained": lambda *args: import_module("pretrained").gains(*args),
    "text-models": lambda *args: import_module("pretrained").text_models(*args),
    "real-tags": lambda *args: import_module("real_tags").measure(*args),
    "strays": lambda *args: import_module("strays").measure(*args),
    "embedding": lambda *args: import_module("pretrained").speed(*args),
    "measures": lambda *args: by_table(import_module("models").measures(*args)),
    "real-accuracy": real_accuracy,
    "labellers": lambda *args: import_module("labellers").measure(*args),
    "true-shares": lambda *args: import_module("true_shares").measure(*args),
    "many-classes": lambda *args: import_module("many_classes").on_tables(*args),
    "detectors": lambda *args: import_module("detectors").measure(*args),
    "classifiers": lambda *args: by_table(import_module("models").classifiers(*args)),
    "mixtures": lambda *args: by_table(import_module("mixtures").proportions(*args)),
    "shares": lambda *args: by_table(import_module("mixtures").shares(*args)),
}
GENERATED = {
    "lp": lambda _, seed: import_module("lp").measure(seed),
    "many-votes": lambda _, seed: import_module("many_votes").measure(seed),
    "small-classes": lambda _, seed: import_module("many_classes").generated(seed),
    "twin-classes": lambda _, seed: import_module("many_classes").twins(seed),
    "many-tags": lambda _, seed: import_module("many_tags").measure(seed),
    "checkers": lambda _, seed: import_module("checkers").measure(seed),
    "vote-grid": lambda _, seed: import_module("vote_grid").measure(seed),
    "svm-path": lambda _, seed: import_module("svm_path").measure(seed),
    "shapes": lambda _, seed: import_module("shapes").measure(seed),
    "vc-sizes": lambda _, seed: import_module("paper_sizes").measure_vc(seed),
    "margin-sizes": lambda _, seed: import_module("paper_sizes").measure_margins(seed),
    "every-feature": lambda _, seed: import_module("every_feature").measure(seed),
    "growth": lambda _, seed: import_module("growth").measure(seed),
    "pulses": lambda _, seed: import_module("pulses").measure(seed),
    "scale": lambda _, seed: import_module("scale").measure(seed),
    "cluster": lambda _, seed: import_module("cluster").measure(seed=seed),
}


def main() -> None:
    benchmarks = ON_TABLES | GENERATED
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(benchmarks)}; by default all that can run")
    parser.add_argument("--data", type=Path, help="the folder of public tables that README.md describes")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    possible = benchmarks if arguments.data else GENERATED
    if refused := [name for name in arguments.names if name not in possible]:
        parser.error(f"{refused[0]} {'needs --data' if refused[0] in ON_TABLES else 'is not a benchmark'}")
    warnings.simplefilter("ignore", demur.DemurWarning)
    for name in arguments.names or possible:
        results = benchmarks[name](arguments.data, arguments.seed)
        print(f"\n{name}\n{results.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)


if __name__ == "__main__":
    main()
