"""Real charge integrals from a helium-4 scintillator: how mixed are two runs, and how many neutrons are in a third?

The tables are training_dataset.txt and unknown_dataset.txt of github.com/radiating/psd_neutron_gamma, by the GitHub
user radiating, as CSV with the headers fast,slow,label and fast,slow. According to that source, label 1 comes from a
lead-shielded Cf-252 run and label 0 from a Co-60 run. No event's particle is known, so nothing here can be checked
against the truth. Run: python examples/helium4.py LABELLED UNLABELLED [--picture FILE]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import demur

CHARGES = ["fast", "slow"]
NAMES = {0: "gamma", 1: "neutron"}
REJECT_COST = 0.1


def draw(X, run, mixture, calls) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panels = {"The two runs, as labelled": (X, run), "The mixture, as classified": (mixture, calls)}
    axes = figure.subplots(1, 2, sharex=True, sharey=True)
    for ax, (title, (table, names)) in zip(axes, panels.items(), strict=True):
        for name, colour in {"gamma": "#0072b2", "neutron": "#d55e00", "abstains": "black"}.items():
            part = table[names == name]
            if len(part):
                ax.plot(part["fast"], part["slow"] / part["fast"], ".", color=colour, markersize=1, label=name)
        ax.set(title=title, xlabel="fast charge", ylabel="slow / fast", xlim=(0, 4_000), ylim=(0, 9))
        ax.legend(markerscale=10, loc="lower right")
    return figure


def main(labelled: str, unlabelled: str, picture: str) -> demur.ClassShares:
    table = pd.read_csv(labelled)
    mixture = pd.read_csv(unlabelled, usecols=CHARGES)[CHARGES]
    X = table[CHARGES]
    run = table["label"].map(NAMES).to_numpy()
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):  # the estimate prints them
        model = demur.NoiseAwareClassifier(reject_cost=REJECT_COST, random_state=0).fit(X, run)
    print(f"The labelled runs\n\n{model.noise_}\n")

    labels, abstained = model.predict(mixture, return_abstained=True)
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):  # the shares print them
        shares = model.estimate_shares(mixture)
    print(f"The {len(mixture):,} unlabelled events\n\n{shares}")
    draw(X, run, mixture, np.where(abstained, "abstains", labels)).savefig(picture, dpi=120)
    return shares


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", help="a table of fast, slow and label")
    parser.add_argument("unlabelled", help="a table of fast and slow")
    parser.add_argument("--picture", default="helium4.png")
    main(**vars(parser.parse_args()))
