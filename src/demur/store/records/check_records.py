"""The saved forms of spot checks."""

from typing import Any

from demur.audit.mixture import MixtureProportion
from demur.noise.check.mistakes import Mistakes
from demur.noise.check.plan import SampledRows, Strata
from demur.noise.check.spot_check import SpotCheck
from demur.noise.check.survey import Survey
from demur.noise.estimate import CheckPlan, sample_of
from demur.noise.logit import ConditionalLogit
from demur.store.record import Form
from demur.store.records.reflected import reflected

FORMS: list[Form[Any]] = [
    Form("check-plan", CheckPlan, lambda plan: {"sample": sample_of(plan)}, lambda record: CheckPlan(record["sample"])),
    reflected("sampled-rows", SampledRows),
    reflected("strata", Strata),
    reflected("spot-check", SpotCheck),
    reflected("survey", Survey),
    reflected("mistakes", Mistakes),
    reflected("logit", ConditionalLogit),
    reflected("mixture-proportion", MixtureProportion),
]
