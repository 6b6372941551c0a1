"""The saved forms of estimates."""

from typing import Any

from demur._core.errors import Notice
from demur._core.rows import AbsentRows, Block
from demur.noise.calibration import Calibration
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.figures import Rates
from demur.noise.findings import Findings
from demur.noise.link import StackedEnsemble
from demur.noise.noise_model import NoiseModel
from demur.noise.rates.counts import ScoreBins
from demur.noise.rates.evidence import RateEvidence
from demur.noise.rates.plateau import Plateau
from demur.store.record import Form
from demur.store.records.reflected import reflected

FORMS: list[Form[Any]] = [
    Form(
        "noise-estimate",
        NoiseEstimate,
        lambda found: {"findings": findings_of(found)},
        lambda record: NoiseEstimate(record["findings"]),
    ),
    reflected("notice", Notice),
    reflected("noise-model", NoiseModel),
    reflected("block", Block),
    reflected("absent-rows", AbsentRows),
    reflected("findings", Findings),
    reflected("score-bins", ScoreBins),
    reflected("flips", RateEvidence),
    reflected("plateau", Plateau),
    reflected("rates", Rates),
    reflected("calibration", Calibration),
    reflected("stack", StackedEnsemble),
]
