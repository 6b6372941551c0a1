import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_simulated_example_recovers_the_truth(tmp_path):
    tables = runpy.run_path(EXAMPLES / "neutron_gamma.py")["main"](tmp_path, count=6_000, new_count=8_000)
    contamination, area, spectra, methods, abstentions, shares = tables.values()
    assert shares["low"].item() < shares["true"].item() < shares["high"].item() < shares["counted"].item()
    assert np.abs(contamination["estimate"] - contamination["true"]).max() < 0.04
    assert abs(area["estimate"] - area["true"]).item() < 0.04 < (area["true"] - area["uncorrected"]).item() / 4
    assert ((spectra["unmixed"] - spectra["true"]).abs() < (spectra["as filed"] - spectra["true"]).abs() / 3).all()
    cost = methods["cost"]
    assert cost["demur"] < min(cost["cut from truth, energy threshold"], 0.6 * cost["demur, labels trusted"])
    assert abstentions.iloc[0, 0] > 0.5 > 0.1 > abstentions.iloc[0, -1]
    assert {path.name for path in tmp_path.iterdir()} == {"gamma.csv", "neutron.csv", "neutron_gamma.png"}


def test_the_helium_example_finds_a_known_share(tmp_path):
    def events(neutron):
        fast = rng.uniform(400, 3_000, len(neutron))
        return pd.DataFrame({"fast": fast, "slow": fast * rng.normal(1.5 + 3 * neutron, 0.4)})

    rng, label = np.random.default_rng(0), np.repeat([0, 1], [500, 1_000])
    events(label).assign(label=label).to_csv(tmp_path / "runs.csv", index=False)
    events(np.repeat([0, 1], [450, 1_050])).to_csv(tmp_path / "mixture.csv", index=False)
    main = runpy.run_path(EXAMPLES / "helium4.py")["main"]
    shares = main(tmp_path / "runs.csv", tmp_path / "mixture.csv", tmp_path / "picture.png")
    assert shares.value == pytest.approx([0.3, 0.7], abs=0.01)
