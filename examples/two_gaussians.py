"""Wegkamp and Yuan's simulation: the reject-option SVM beside the plain L1 SVM, on two Gaussians.

Each draw has 50 rows of each class and 200 features, of which two carry signal. The rates are exact, since a
linear score of a Gaussian is Gaussian. Run: python examples/two_gaussians.py [picture.png]
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import norm

from demur.svm import DoubleHinge, SolutionPath, solve_path

REJECT_COST = 0.25
DRAWS = 20
MEAN = np.append([1, 1], np.zeros(198)) / np.sqrt(2)
ALPHAS = np.geomspace(1, 0.02, 25)
MODELS = {"reject-option SVM": (REJECT_COST, 0.5), "plain L1 SVM": (0.5, None)}  # reject cost and threshold


def rates(centre, spread, threshold):
    """Error, abstention and cost of a normally distributed margin. A threshold of None never abstains."""
    error = norm.cdf(-(threshold or 0), centre, spread)
    abstention = norm.cdf(threshold or 0, centre, spread) - error
    return {"error": error, "abstention": abstention, "cost": error + REJECT_COST * abstention}


def along(path: SolutionPath, threshold) -> pd.DataFrame:
    spreads = np.maximum(np.linalg.norm(path.coefs, axis=1), 1e-12)
    return pd.DataFrame({"alpha": path.alphas, **rates(path.coefs @ MEAN[path.features], spreads, threshold)})


def simulate(seed: int = 0) -> pd.DataFrame:
    """The mean rates over the draws, by model and alpha."""
    rng = np.random.default_rng(seed)
    y = np.repeat([-1, 1], 50)
    tables = []
    for _ in range(DRAWS):
        X = np.outer(y, MEAN) + rng.standard_normal((len(y), len(MEAN)))
        for name, (reject_cost, threshold) in MODELS.items():
            loss = DoubleHinge.from_costs(reject_cost=reject_cost)
            path = solve_path(X, y, loss=loss, alphas=ALPHAS, fit_intercept=False)
            tables.append(along(path, threshold).assign(model=name))
    return pd.concat(tables).groupby(["model", "alpha"]).mean()


def draw(table: pd.DataFrame, bayes: dict) -> Figure:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    titles = {"error": "Error rate", "abstention": "Abstention rate", "cost": f"Cost (abstaining costs {REJECT_COST})"}
    for ax, (measure, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for name in MODELS:
            ax.plot(table.loc[name, measure], label=name)
        ax.axhline(bayes[measure], color="black", linestyle=":", label="Bayes rule")
        ax.set(xscale="log", xlabel="alpha", title=title, ylim=(-0.01, None))
        ax.set_xticks([0.02, 0.05, 0.1, 0.2, 0.5, 1], ["0.02", "0.05", "0.1", "0.2", "0.5", "1"])
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    return figure


if __name__ == "__main__":
    picture = sys.argv[1] if len(sys.argv) > 1 else "two_gaussians.png"
    table = simulate()
    # The log odds are twice the projection on MEAN, which is a unit vector.
    bayes = rates(1, 1, np.log((1 - REJECT_COST) / REJECT_COST) / 2)
    print(table.unstack("model").iloc[::3].round(3).rename(index="{:.3f}".format).to_string())
    print(f"Bayes cost: {bayes['cost']:.3f}. Picture: {picture}")
    draw(table, bayes).savefig(picture, dpi=130)
