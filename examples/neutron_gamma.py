"""Neutrons against gamma rays, from two contaminated files of SIMULATED pulses.

demur sees only the files. The simulator's truth is printed beside each result, and sets two of the cuts that demur is
compared with. Run: python examples/neutron_gamma.py [FOLDER] [--pile-up SHARE]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.mixture import GaussianMixture

import demur
from demur.datasets import simulate_pulses
from demur.metrics import roc_auc_score, roc_curve
from demur.report import CorrectedRocDisplay

CLASSES = ("gamma", "neutron")
REJECT_COST = 0.1
RARE_NEUTRONS = 0.02  # their share in a new, unlabelled run
SLICES = 12  # of energy, each with as many pulses and a cut of its own
ENERGY_EDGES = np.geomspace(0.02, 5, 21)
COLOURS = {"gamma": "#0072b2", "neutron": "#d55e00"}


def write_files(folder: Path, pulses) -> np.ndarray:
    """Write a file for each time-of-flight window, and return the true particles in the files' order."""
    folder.mkdir(parents=True, exist_ok=True)
    for window in CLASSES:
        pulses.features[pulses.window == window].to_csv(folder / f"{window}.csv", index=False, float_format="%.5g")
    return pulses.particle[np.argsort(pulses.window, kind="stable")]


def read_files(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    tables = [pd.read_csv(folder / f"{window}.csv") for window in CLASSES]
    return pd.concat(tables, ignore_index=True), np.repeat(CLASSES, [len(table) for table in tables])


def contamination(found, window, particle) -> pd.DataFrame:
    low, high = found.contamination_interval.T
    true = [np.mean(particle[window == name] != name) for name in CLASSES]
    return pd.DataFrame({"estimate": found.contamination, "low": low, "high": high, "true": true}, CLASSES)


def roc(found, X, window, particle):
    """For the tail share, which charge comparison cuts on: the evaluation, its areas, and the true curve."""
    score = X["tail_share"]
    guess = np.where(score > score.median(), "neutron", "gamma")  # the curve does not depend on it
    result = demur.evaluate(window, guess, scores=score, noise=found, pos_label="neutron")
    area = pd.Series(vars(result.roc_auc) | {"true": roc_auc_score(particle, score)}).rename({"value": "estimate"})
    return result, area, roc_curve(particle, score, pos_label="neutron")[:2]


def spectra(found, X, window, particle) -> dict[str, np.ndarray]:
    """Counts by class and energy."""

    def counts(labels):
        return np.array([np.histogram(X["energy"][labels == name], ENERGY_EDGES)[0] for name in CLASSES])

    return {"unmixed": found.noise_model.unmix(counts(window)), "as filed": counts(window), "true": counts(particle)}


def cuts_from_peaks(tail, _):
    """As in practice, with no labels: fit two Gaussians, and cut between them where the neutron's odds pass a level."""
    fit = GaussianMixture(2, covariance_type="tied", tol=1e-6, max_iter=1_000, random_state=0).fit(tail[:, None])
    grid = np.linspace(tail.min(), tail.max(), 2_000)
    chance = fit.predict_proba(grid[:, None])[:, fit.means_.argmax()]
    return np.interp([REJECT_COST, 0.5, 1 - REJECT_COST], chance, grid)


def cuts_from_truth(tail, neutron):
    """The cuts of least cost on the true labels, which no experiment has."""
    order = np.argsort(tail)
    middles = (tail[order][1:] + tail[order][:-1]) / 2
    return [middles[np.cumsum(neutron[order] - level)[:-1].argmin()] for level in (REJECT_COST, 0.5, 1 - REJECT_COST)]


def charge_comparison(set_cuts, X, particle, new) -> tuple[np.ndarray, np.ndarray]:
    """Labels for new pulses by a cut on the tail share in each slice of energy, and which lie in a band around it."""
    edges = np.quantile(X["energy"], np.linspace(0, 1, SLICES + 1)[1:-1])
    tail = X["tail_share"].to_numpy()
    slices = np.searchsorted(edges, X["energy"])
    cuts = np.array([set_cuts(tail[slices == k], particle[slices == k] == "neutron") for k in range(SLICES)])
    low, cut, high = cuts[np.searchsorted(edges, new["energy"])].T
    return np.where(new["tail_share"] > cut, "neutron", "gamma"), new["tail_share"].between(low, high).to_numpy()


def decisions(model, X, window, particle, new) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each method's labels and abstentions on new pulses. All see the same two features of the same pulses."""
    trusting = clone(model).set_params(noise=None).fit(X, window)
    made = {
        "demur": model.predict(new, return_abstained=True),
        "demur, labels trusted": trusting.predict(new, return_abstained=True),
    }
    faint = (new["energy"] < new["energy"].quantile(made["demur"][1].mean())).to_numpy()
    for name, set_cuts in {"cut from peaks": cuts_from_peaks, "cut from truth": cuts_from_truth}.items():
        labels, in_band = charge_comparison(set_cuts, X, particle, new)
        made[f"{name}, energy threshold"] = (labels, faint)
        made[f"{name}, band"] = (labels, in_band)
    return made


def judged(labels, abstained, particle) -> dict[str, float]:
    wrong = labels != particle
    return {
        "error if forced": wrong.mean(),
        "abstains": abstained.mean(),
        "error if answered": wrong[~abstained].mean() if not abstained.all() else np.nan,
        "cost": np.where(abstained, REJECT_COST, wrong).mean(),
    }


def neutron_share(model, pulses) -> pd.DataFrame:
    """Of a run with few neutrons, made of all the gamma rays among these pulses and the first of the neutrons."""
    is_neutron = pulses.particle == "neutron"
    neutrons = round(np.sum(~is_neutron) * RARE_NEUTRONS / (1 - RARE_NEUTRONS))
    kept = ~is_neutron | (is_neutron.cumsum() <= neutrons)
    run = pulses.features[kept]
    shares = model.estimate_shares(run).to_frame().rename(columns={"value": "estimate"}).loc[["neutron"]]
    return shares.assign(true=is_neutron[kept].mean(), counted=np.mean(model.predict(run) == "neutron"))


def draw(result, true_curve, counts, new, labels, abstained) -> Figure:
    figure = Figure(figsize=(12, 3.9), layout="constrained")
    figure.suptitle("Simulated pulses")
    left, middle, right = figure.subplots(1, 3)
    (corrected,) = CorrectedRocDisplay.from_evaluation(result, ax=left).lines_
    (true,) = left.plot(*true_curve, color="#e69f00", linewidth=4, alpha=0.6, zorder=1)
    uncorrected = next(line for line in left.lines if line.get_linestyle() == "--")
    left.legend([true, corrected, uncorrected], ["true", "corrected", "uncorrected"], frameon=False, loc="lower right")
    left.set_title("", loc="left")
    left.set(title="ROC of the tail share", xlabel="gamma rays accepted", ylabel="neutrons accepted")

    centres = np.sqrt(ENERGY_EDGES[1:] * ENERGY_EDGES[:-1])
    for k, (name, colour) in enumerate(COLOURS.items()):
        middle.stairs(counts["true"][k], ENERGY_EDGES, color=colour, alpha=0.45, linewidth=2, label=f"{name}, true")
        middle.plot(centres, counts["unmixed"][k], "o", color=colour, markersize=4, label=f"{name}, unmixed")
        middle.plot(centres, counts["as filed"][k], ":", color=colour, label=f"{name}.csv")
    middle.set(title="Energy spectra", ylabel="pulses", ylim=(0, 1.45 * counts["as filed"].max()))

    shown = np.where(abstained, "abstains", labels)[:5_000]
    for name, colour in (COLOURS | {"abstains": "0.55"}).items():
        right.plot(*new[:5_000][shown == name].to_numpy().T, ".", color=colour, markersize=2, label=name)
    right.set(title="demur's decisions on new pulses", ylabel="tail share", ylim=(-0.05, 0.5))
    for ax in (middle, right):
        ax.set(xscale="log", xlabel="light (MeVee)", xlim=ENERGY_EDGES[[0, -1]])
    middle.legend(frameon=False, ncols=2, loc="upper center", fontsize="small")
    right.legend(frameon=False, markerscale=5, loc="upper right")
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def main(
    folder: Path, *, count: int = 20_000, new_count: int = 100_000, pile_up: float = 0.0, seed: int = 0
) -> dict[str, pd.DataFrame]:
    particle = write_files(folder, simulate_pulses(count, pile_up_share=pile_up, random_state=2 * seed))
    X, window = read_files(folder)
    model = demur.NoiseAwareClassifier(reject_cost=REJECT_COST, random_mistakes=True, random_state=seed)
    model.fit(X, window)
    found = model.noise_
    result, area, true_curve = roc(found, X, window, particle)
    counts = spectra(found, X, window, particle)

    fresh = simulate_pulses(new_count, pile_up_share=pile_up, random_state=2 * seed + 1)
    new = fresh.features
    made = decisions(model, X, window, particle, new)
    by_energy = pd.Series(made["demur"][1]).groupby(
        pd.cut(new["energy"], [0, 0.05, 0.1, 0.2, 0.5, np.inf]), observed=True
    )
    draw(result, true_curve, counts, new, *made["demur"]).savefig(folder / "neutron_gamma.png", dpi=100)
    return {
        "Contamination of each file": contamination(found, window, particle),
        "Area under the tail share's ROC": area.to_frame("area").T,
        "Pulses in the spectra": pd.DataFrame(
            {name: table.sum(axis=1).round() for name, table in counts.items()}, CLASSES
        ),
        f"On {new_count:,} new pulses, where abstaining costs {REJECT_COST}": pd.DataFrame(
            {name: judged(*one, fresh.particle) for name, one in made.items()}
        ).T,
        "Share that demur abstains on, by light in MeVee": by_energy.mean().to_frame("abstains").T,
        "Share of a new run with few neutrons, beside a count of the predictions": neutron_share(model, fresh),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("neutron-gamma"))
    parser.add_argument("--pile-up", type=float, default=0.0, help="the share of pulses with another on their tail")
    arguments = parser.parse_args()
    print("All pulses are simulated. Intervals are at 95%.")
    for title, table in main(arguments.folder, pile_up=arguments.pile_up).items():
        print(f"\n{title}\n{table.round(4).to_string()}")
    print(f"\nThe two files and the figure are in {arguments.folder}.")
