"""The things that are kept for each format version, and the figures that each must go on giving.

Only public names are used here, so that the release that owns a format version can run it.
"""

import numpy as np
import pandas as pd
from scipy import sparse

import demur
from demur.rules import AbstainBudget, Decision, ErrorCap, LeastCost, MinMax, NeymanPearson
from demur.svm import DecisionStumps, DoubleHinge, GaussianBumps, SolutionPath, solve_path

NUMBERS = ["size", "age"]
ROWS_SHOWN = 20


def sample(rows=150):
    """A table with every kind of column, and its true and given labels. RandomState's stream never changes."""
    rng = np.random.RandomState(0)
    true = rng.rand(rows) < 0.35
    given = true ^ (rng.rand(rows) < np.where(true, 0.2, 0.1))
    words = np.where(true, "late and broken parcel", "quick and kind reply")
    table = pd.DataFrame(
        {
            "size": rng.randn(rows) + 4 * true,
            "age": rng.randn(rows) - 2 * true,
            "shop": np.where(true, rng.choice(["north", "east"], rows), rng.choice(["east", "south"], rows)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.randint(0, 99, rows), "D"),
            "note": [f"{text} number {rng.randint(99)}" for text in words],
        }
    )
    names = np.array(["fine", "poor"], dtype=object)
    return table, names[true.astype(int)], names[given.astype(int)]


def three_classes(rows=300):
    """Two columns of numbers, and true and given labels from 0 to 2."""
    rng = np.random.RandomState(1)
    true = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    flipped = rng.rand(rows) < np.array([0.05, 0.15, 0.25])[true]
    centres = np.array([[0, 0], [4, -2], [0, -5]])
    return pd.DataFrame(rng.randn(rows, 2) + centres[true], columns=NUMBERS), true, (true + flipped) % 3


def as_sparse(table, columns):
    """The number columns as counts, spread over a sparse matrix of this width."""
    bins = (table[NUMBERS].to_numpy().round() % 10).astype(int) + np.array([0, 10])
    rows = np.repeat(np.arange(len(table)), 2)
    return sparse.csr_array((np.ones(bins.size), (rows, bins.ravel() * (columns // 20))), (len(table), columns))


def awkward_rows():
    """Rows to predict, with gaps, unseen words and categories, times of day and an outlier."""
    table = sample()[0].head(ROWS_SHOWN).copy()
    table.loc[0, "shop"] = " NORTH"
    table.loc[1, "shop"] = "west"
    table.loc[2, "shop"] = None
    table.loc[3, "note"] = "Brokenness, lateness; 小包 & kindly replies!"
    table.loc[4, "note"] = None
    table.loc[5, "day"] = pd.Timestamp("2021-07-04 15:30")
    table.loc[6, "day"] = pd.NaT
    table.loc[7, "size"] = 1e6
    return table


def things():
    """One of each kind that can be saved, by file name."""
    later = _since_version_2() | _since_version_3() | _since_version_4()
    return _estimates() | _classifiers() | _rules() | _svms() | later


def votes_on(true, given):
    """By three annotators, of whom one has gaps."""
    rng = np.random.RandomState(2)
    careful = np.where(rng.rand(len(true)) < 0.1, "fine", true)
    hasty = np.where(rng.rand(len(true)) < 0.3, rng.choice(["fine", "poor", None], len(true)), true)
    return pd.DataFrame({"first": given, "careful": careful, "hasty": hasty}, dtype=object)


def _since_version_2():
    table, true, given = sample()
    review = demur.Review(table, given, random_state=0)
    for _ in range(2):
        rows = review.ask(20)
        review.answer(rows[:-1], ["?", *true[rows[1:-1]]])
    combined = demur.combine_votes(votes_on(true, given), table[NUMBERS], random_state=0)
    plan = combined.estimate.plan_check(40, random_state=0)
    return {
        "review": review,
        "reviewed-classifier": _blend(noise=review).fit(table, given),
        "combined-votes": combined,
        "checked-votes": plan.resolve(true[plan.rows]),
    }


def _since_version_3():
    table, true, given = sample(600)
    numbers = table[NUMBERS]
    model = _blend(rule=NeymanPearson(0.1, pos_label="poor", confidence=None)).fit(numbers, given)
    runs = {"first": numbers[given == "fine"], "second": numbers[given == "poor"], "third": numbers[:200] + 0.01}
    return {
        "uncertified-classifier": model,
        "shifting-classifier": _blend(class_prior="estimate").fit(numbers, given),
        "class-shares": model.estimate_shares(numbers[true == "fine"]),
        "unmixed-samples": demur.unmix_samples(runs, random_state=0),
    }


def tags_of(table, labels):
    return pd.DataFrame({"poor": labels == "poor", "young": table["age"] < -1})


def _since_version_4():
    table, true, given = sample()
    numbers = table[NUMBERS]
    team = demur.Review(numbers, given, random_state=0)
    for checker in ("first", "second", "first"):
        rows = team.ask(15, checker=checker)
        team.answer(rows, ["other", *true[rows[1:]]], checker=checker)
    team.add_class("odd")
    team.answer([0], ["odd"], checker="second", final=True)

    grades = {"classes": ["poor", "fine"], "ordered": True, "goal": "measure", "by": table["shop"]}
    judged = demur.Review(None, given, **grades, true_labels=[*true[:50], *[None] * 100], random_state=0)

    tags, true_tags = (demur.Tags(tags_of(table, labels)) for labels in (given, true))
    tagged = demur.Review(numbers, tags, random_state=0)
    plan = tagged.estimate.plan_check(20, random_state=0)
    rows = tagged.ask(40)
    tagged.answer(rows, [true_tags.to_lists()[row] for row in rows])

    many = np.arange(len(table)) % 20
    texts = pd.DataFrame(
        {"note": [f"about topic{topic} and {note}" for topic, note in zip(many, table["note"], strict=True)]}
    )
    intents = demur.Review(
        texts, [f"topic{topic}" for topic in np.roll(many, 1)[:10].tolist() + many[10:].tolist()], random_state=0
    )
    rows = intents.ask(20)
    intents.answer(rows, [f"topic{topic}" for topic in many[rows]])

    unlike = numbers * [1, 1000]
    return {
        "team-review": team,
        "judged-review": judged,
        "later-review": demur.Review(None, given[::-1], **grades, earlier=judged, random_state=0),
        "many-class-review": intents,
        "tag-plan": plan,
        "tag-review": tagged,
        "checked-tags": tagged.estimate,
        "classifier-of-strings": _blend().fit(table.assign(day=table["day"].dt.strftime("%d/%m/%Y")), given),
        "tag-classifier": _blend(noise=tagged).fit(numbers, tags),
        "scaled-svc": demur.NoiseAwareSVC(scale=True, cv=2, random_state=0).fit(unlike, given),
        "scaled-reject-svc": demur.RejectSVC(scale=True, cv=2, noise=_noise()).fit(unlike, given),
        "scaled-bumps": demur.RejectSVC(dictionary=GaussianBumps(centers=8), scale=True, cv=2).fit(unlike, given),
    }


def _estimates():
    table, true, given = sample()
    plan = demur.estimate_noise_from_scores(table["size"], given, random_state=0).plan_check(30, random_state=0)
    X3, true3, given3 = three_classes()
    found3 = demur.estimate_noise(X3, given3, cv=2, random_state=0)
    plan3 = found3.plan_check(60, random_state=1)
    big, _, big_given = sample(600)
    unlabelled = np.where(np.arange(600) % 50 == 0, None, big_given)
    arguments = {"groups": np.arange(600) // 2, "sample_weight": 1 + np.arange(600) % 3, "by": big["shop"]}
    return {
        "noise-model": _noise(),
        "check-plan": plan,
        "checked-estimate": plan.resolve(true[plan.rows]),
        "three-class-estimate": found3,
        "three-class-checked-estimate": plan3.resolve(["?", "other", *true3[plan3.rows][2:50].tolist(), *[None] * 10]),
        "roc-estimate": demur.estimate_noise_from_scores(big["size"], big_given, method="roc", random_state=0),
        "trusted-estimate": demur.estimate_noise_from_scores(big["size"], big_given, trusted_labels=["poor"]),
        "weighted-estimate": demur.estimate_noise_from_scores(big["size"], unlabelled, random_state=0, **arguments),
        "overlap-estimate": demur.estimate_noise_from_scores(-big["age"] + np.sin(np.arange(600)) * 2, big_given),
        "dask-estimate": _on_dask(big[NUMBERS].assign(label=big_given)),
        "mixture-proportion": demur.mixture_proportion(table["size"], table["size"][true == "poor"] + 0.01),
    }


def _on_dask(table):
    import dask.dataframe as dd

    return demur.estimate_noise(dd.from_pandas(table, npartitions=2), "label", random_state=0)


def _noise():
    return demur.NoiseModel.from_flip_rates({"fine": 0.1, "poor": 0.2}, true_prior={"fine": 0.65, "poor": 0.35})


def _blend(**parameters):
    return demur.NoiseAwareClassifier(cv=2, random_state=0, **parameters)


def _classifiers():
    table, true, given = sample()
    X3, _, given3 = three_classes()
    checked = [*true[:60], *[None] * 90]
    return {
        "NoiseAwareClassifier": _blend().fit(table, given),
        "checked-classifier": _blend(rule=ErrorCap(0.3)).fit(table[NUMBERS], given, true_labels=checked),
        "three-class-classifier": _blend(reject_cost=0.1).fit(X3, given3),
        "sparse-classifier": _blend().fit(as_sparse(table, 20), given),
        "bag-classifier": _blend(noise=None).fit(as_sparse(table, 1_200), given),
        "unfitted-classifier": _blend(noise=_noise(), rule=MinMax(), class_prior={"fine": 0.9, "poor": 0.1}),
    }


def _rules():
    table, _, given = sample()
    rules = {
        "least-cost": LeastCost(error_costs={"fine": 1, "poor": 5}, reject_cost=0.3),
        "min-max": MinMax(),
        "neyman-pearson": NeymanPearson(0.3, pos_label="poor", confidence=0.8),
        "abstain-budget": AbstainBudget(0.3, confidence=0.9),
        "error-cap": ErrorCap(0.35, confidence=0.8),
    }
    made = {f"rule-{name}": _blend(rule=rule).fit(table[NUMBERS], given) for name, rule in rules.items()}
    shifted = _blend(noise=_noise(), rule=AbstainBudget(0.2), class_prior={"fine": 0.9, "poor": 0.1})
    made["class-prior"] = shifted.fit(table[NUMBERS], given)
    made["rule-changed-after-fit"] = _blend().fit(table[NUMBERS], given).set_params(rule=AbstainBudget(0.4))
    made["rules"] = list(rules.values())
    made["decision"] = made["rule-least-cost"].decision_
    return made


def _svms():
    table, _, given = sample()
    numbers = table[NUMBERS]
    loss = DoubleHinge.from_costs(reject_cost=0.2, flip_rates=(0.1, 0.2))
    made = {
        f"reject-svc-{name}": demur.RejectSVC(dictionary=dictionary, noise=_noise(), cv=2).fit(numbers, given)
        for name, dictionary in {"stumps": DecisionStumps(cuts=4), "bumps": GaussianBumps(centers=8)}.items()
    }
    return made | {
        "NoiseAwareSVC": demur.NoiseAwareSVC(cv=2, random_state=0).fit(numbers, given),
        "sparse-svc": demur.NoiseAwareSVC(noise=_noise(), loss="logistic", cv=2).fit(as_sparse(table, 20), given),
        "sparse-reject-svc": demur.RejectSVC(alpha=0.01, threshold=0.5).fit(as_sparse(table, 20), given),
        "double-hinge": loss,
        "solution-path": solve_path(numbers.to_numpy(), np.where(given == "poor", 1, -1), loss=loss),
    }


def figures(thing):
    """Plain values that depend on all that the thing holds. None of them is estimated afresh."""
    readers = {
        demur.NoiseModel: lambda noise: {"contamination": noise.contamination_matrix, "classes": noise.classes},
        demur.NoiseEstimate: _of_estimate,
        demur.CheckPlan: _of_plan,
        demur.MixtureProportion: _of_mixture,
        demur.Review: _of_review,
        demur.CombinedVotes: _of_votes,
        demur.ClassShares: lambda shares: {"classes": shares.classes, "shares": shares.to_frame().to_numpy()},
        demur.UnmixedSamples: _of_samples,
        Decision: _of_decision,
        DoubleHinge: lambda loss: {"loss": loss([1, -1, 1], [-1, 0.2, 0.5]), "band": loss.band},
        SolutionPath: lambda path: {"alphas": path.alphas, "coefs": path.coefs, "intercepts": path.intercepts},
        list: lambda rules: {"rules": list(map(repr, rules))},
    }
    of_tags = {"TagEstimate": _of_tags, "TagPlan": _of_tag_plan, "TagReview": _of_tag_review}
    read = of_tags.get(type(thing).__name__) or readers.get(type(thing), _of_model)
    return {name: np.ravel(values).tolist() for name, values in read(thing).items()}


def _of_estimate(found):
    held = {
        "classes": found.classes,
        "by class": found.to_frame().to_numpy(),
        "flip matrix": found.flip_matrix,
        "wrong share": [found.wrong_share, *found.wrong_share_interval, found.other_share],
        "measured": found.measured,
        "warnings": [notice.code for notice in found.warnings],
    }
    if found.check is not None:
        held["check"] = [found.check.rows_checked, found.check.rows_to_halve, found.check.agrees]
    try:
        rows = found.rows_frame()
    except demur.InputError:  # it was made on Dask, and was saved without its rows
        return held
    return held | {
        "flagged": np.flatnonzero(rows["flagged"]),
        "suggested": rows["suggested_label"].cat.codes,
        "wrong probability": rows["wrong_probability"].fillna(-1).head(60),
        "suspicion": rows["suspicion"].head(60),
    }


def _of_plan(plan):
    longer = plan.extend(25)
    drawn = {"rows": plan.rows, "chances": plan.probabilities, "more": longer.rows, "then": longer.probabilities}
    return drawn | _of_estimate(plan.estimate)


def _of_review(review):
    rows = {"labels": review.labels, "source": review.source, "waiting": review.waiting}
    if review.grades is not None:
        rows |= {"shares": review.shares(sample()[0]["shop"]).to_numpy(), "mean": review.mean().to_numpy()}
    if review.answers["checker"].notna().any():
        rows |= {"checkers": review.checkers.index, "accuracy": review.checkers["accuracy"]}
    return rows | _of_estimate(review.estimate)


def _of_tags(found):
    return {"tags": found.classes, "by tag": found.to_frame().to_numpy(), "flagged": np.flatnonzero(found.flagged)}


def _of_tag_plan(plan):
    return {"rows": plan.rows, "chances": plan.probabilities} | _of_tags(plan.estimate)


def _of_tag_review(review):
    return {"labels": review.labels.to_numpy(), "source": review.source} | _of_tags(review.estimate)


def _of_votes(combined):
    return {
        "probabilities": combined.probabilities,
        "flip matrices": combined.flip_matrices,
        "annotators": combined.annotators.index,
        "accuracy": combined.annotators["accuracy"],
    } | _of_estimate(combined.estimate)


def _of_mixture(found):
    held = {"figures": [found.value, found.low, found.high, found.upper], "weights": found.weights}
    return held if found.sweights is None else held | {"sweights": found.sweights}


def _of_samples(mixed):
    shares = {"samples": mixed.samples, "shares": mixed.to_frame().to_numpy(), "p": mixed.p_value}
    return shares | _of_model(mixed.model)


def _of_decision(decision):
    rule = [min(decision.abstain_above, 1e9), decision.abstention_rate, decision.met]
    held = {"costs": decision.costs, "rule": rule}
    return held if decision.efficiency is None else held | {"efficiency": decision.efficiency_interval}


def _of_model(model):
    if not hasattr(model, "classes_"):
        return {"rule": repr(model.rule), "noise": model.noise.flip_matrix, "prior": [*model.class_prior.values()]}
    rows = awkward_rows()
    if hasattr(model, "results"):  # from `demur train`
        results = model.results(rows)
        return {"prediction": results["prediction"].to_numpy(object), "results": results.iloc[:, 1:].to_numpy(float)}
    rows = (
        rows[model.feature_names_in_] if hasattr(model, "feature_names_in_") else as_sparse(rows, model.n_features_in_)
    )
    held = {"prediction": model.predict(rows)}
    if np.ndim(held["prediction"]) == 2:  # tags
        return held | {"probabilities": model.predict_proba(rows)}
    if isinstance(model, demur.NoiseAwareClassifier):
        held |= {"probabilities": model.predict_proba(rows), **_of_decision(model.decision_)}
    else:
        held["scores"] = model.decision_function(rows)
    if not isinstance(model, demur.NoiseAwareSVC):
        held["abstained"] = demur.abstained(model, rows)
    if model.noise_ is not None:
        held["flip rates"] = model.noise_.flip_rates
    return held
