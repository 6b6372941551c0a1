import re
import subprocess
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from report.cases import HOSTILE, SHAPES, Parsed, case, cells_for, page_of, parsed_page_of, simulate

import demur
from demur._core.errors import Notice
from demur._core.text import percent, span
from demur.noise.wording import class_table, footing, headline
from demur.report import audit_page, evaluation_page, training_page
from demur.report.pages.evaluation import evaluation_file_page

EVERY = [*SHAPES, "checked"]


@pytest.mark.parametrize("shape", EVERY)
def test_the_first_screen_and_the_rates_say_what_the_terminal_says(shape):
    found, page = case(shape)[0], parsed_page_of(shape)
    assert headline(found) in page["header"]
    assert footing(found) in page["header"]
    assert "How sure is that?" in page["header"]
    assert "What to do next" in page["header"]
    for cell in class_table(found).drop(columns="rows").to_numpy().ravel():
        assert cell.replace("(", "").replace(")", "") in page["rates"]
    assert not re.search(r"\bnan\b", " ".join(page.raw.values()))


@pytest.mark.parametrize(("shape", "code"), [("no signal", "no_signal"), ("overlap", "overlap")])
def test_every_warning_is_on_the_page(shape, code):
    notices = case(shape)[0].warnings
    assert code in [notice.code for notice in notices]
    assert parsed_page_of(shape)["warnings"] == " ".join(["Warnings", *(notice.message for notice in notices)])


@pytest.mark.parametrize("shape", EVERY)
def test_a_page_has_as_many_warnings_as_its_estimate(shape):
    page = parsed_page_of(shape)
    codes = [notice.code for notice in case(shape)[0].warnings]
    counted = re.search(r"(\d+) warning", page["header"])
    assert (int(counted[1]) if counted else 0) == len(codes)
    assert ("warnings" in page.raw) == bool(codes)
    assert [code for code in codes if "_" in code and code in page["warnings"]] == []


@pytest.mark.parametrize("shape", EVERY)
def test_a_page_runs_nothing_and_fetches_nothing(shape):
    tags = parsed_page_of(shape).tags
    assert not {"script", "img", "i", "iframe", "object", "form"} & {tag for tag, _ in tags}
    links = [value for _, attrs in tags for name, value in attrs.items() if name.endswith(("href", "src"))]
    assert links
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "://" not in page_of(shape)
    assert any(attrs.get("content", "").startswith("default-src 'none'") for _, attrs in tags)
    plots = [attrs for tag, attrs in tags if tag == "svg" and attrs["class"] == "plot"]
    assert len(plots) >= 4
    assert all(len(attrs["aria-label"]) > 30 for attrs in plots)
    ids = [attrs["id"] for _, attrs in tags if "id" in attrs]
    assert len(ids) == len(set(ids))


def test_names_and_cells_stay_text():
    page = parsed_page_of("hostile")
    for name in ("$x^2$ and $\\bad{", "_hidden", "مرحبا بالعالم", "中文类别", "nul\\x00\\u202eturned"):
        assert name in page["rates"]
        assert name in page["evidence"]
    assert HOSTILE[0] in page["rates"]
    assert "<i>tickets</i>.csv" in page["header"]
    assert "<b>note</b>" in page["suspects"]
    assert "<img src=x onerror=alert(1)>" in page["suspects"]


def test_precision_and_recall_lead_and_a_wide_range_is_not_known_yet():
    found, _, true = case("checked")
    rates = parsed_page_of("checked")["rates"]
    assert rates.index("Precision") < rates.index("Recall") < rates.index("Flip rate")
    for share in 1 - found.contamination[0], 1 - found.flip_rates[0]:
        assert rates.index(percent(share)) < rates.index("Flip rate")
    plan = case("two")[0].plan_check(200, random_state=0)
    assert "not known yet" in Parsed(audit_page(plan.resolve({row: true[row] for row in plan.rows[:30]})))["rates"]


def test_what_was_not_measured_is_unknown():
    page = parsed_page_of("no signal")
    assert page["rates"].count("unknown") == 10
    assert page["evidence"].count("flip rate unknown") == 2
    assert "unknown" in page["flips"]
    assert "No row can be singled out" in page["suspects"]
    assert "Corrected" not in page["curves"]


def test_overlap_is_not_shown_as_wrong_labels():
    page = parsed_page_of("overlap")
    assert page["evidence"].count("No plateau") == 2
    assert "may be overlap" in page["flips"]
    assert set(re.findall(r"Chance of a random mistake: (\w+)", page["suspects"])) == {"unknown"}


def test_an_estimator_with_no_curve_gets_no_panels_and_keeps_its_doubt():
    findings = case("overlap")[0]
    by_class = tuple(replace(rate, curve=None) for rate in findings._evidence.by_class)
    found = replace(findings, _evidence=replace(findings._evidence, by_class=by_class))
    page = Parsed(audit_page(found))
    assert "evidence" not in page.raw
    assert page["rates"].count("· overlap") == 4
    assert "In a class that overlaps others, these may be overlap" in page["flips"]


def test_labels_alone_never_pass_for_right():
    page = parsed_page_of("clean")
    assert "does not prove them right" in page["header"]
    assert "Not spot-checked" in page["header"]
    assert "do not show that the labels are right" in page["rates"]
    assert 'class="gauge"' not in page_of("clean")


def test_samples_lead_with_contamination_and_trusted_labels_with_the_hidden_rows():
    declared = replace(case("two")[0], random_mistakes=True)
    page = Parsed(audit_page(declared, samples=True))
    assert f"{percent(case('two')[0].contamination[0])} of 'fraud'" in page["header"]
    assert page["rates"].index("Contamination") < page["rates"].index("Flip rate")
    assert "rows of 'sick' are hidden" in parsed_page_of("positives")["header"]


def test_after_a_check_the_evidence_is_still_that_of_the_labels_alone():
    found, page = case("checked")[0], parsed_page_of("checked")
    assert "take no account of the spot check" in page["evidence"]
    assert f"flip rate {percent(case('two')[0].flip_rates[0])}" in page["evidence"]
    assert f"puts this flip rate at {percent(found.flip_rates[0])}" in page["evidence"]
    shown = set(map(int, re.findall(r"Position (\d+)", page["suspects"])))
    assert len(shown) == 30
    assert not shown & set(found._survey.checked.position.tolist())


def test_a_check_that_finds_only_one_class_leaves_its_curve_undefined():
    plan = simulate(["a", "b"], rows=120)[0].plan_check(120, checkers_right=True)
    page = Parsed(audit_page(plan.resolve(["a"] * 120)))
    assert "has undefined" in page["curves"]
    assert "nan" not in page["curves"]
    assert "beyond those that were checked" in page["suspects"]


def test_the_suspects_are_the_most_suspect_and_only_they_are_fetched():
    found, asked = case("two")[0], []

    def cells(positions):
        asked.append(positions.tolist())
        return pd.DataFrame({"id": [f"<{at}>" for at in positions]})

    text = Parsed(audit_page(found, cells=cells))["suspects"]
    worst = np.lexsort((-found.suspicion, ~found.flagged))[:30].tolist()
    assert asked == [worst]
    assert re.findall(r"Position (\d+).*?<(\d+)>", text) == [(str(at), str(at)) for at in worst]
    assert f"{found.flagged.sum():,} rows are flagged" in text


@pytest.mark.parametrize("shape", ["two", "checked", "many"])
@pytest.mark.filterwarnings("ignore:This figure is on the given labels")
def test_the_curves_are_those_of_evaluate(shape):
    found, given, _ = case(shape)
    text = parsed_page_of(shape)["curves"]
    name, area = re.search(r"'([^']+)' has ([\d.]+%)", text).groups()
    k = found.classes.tolist().index(name)
    fpr, tpr, _ = demur.metrics.roc_curve(given, found.scores[:, k], pos_label=name, noise=found)
    assert float(area[:-1]) / 100 == pytest.approx(np.trapezoid(tpr, fpr), abs=0.02)
    accuracy = demur.metrics.accuracy_score(given, found.classes[found.scores.argmax(axis=1)], noise=found)
    error = re.search(r"comes to ([\d.]+)% with 100% of rows answered", text)[1]
    assert float(error) / 100 == pytest.approx(1 - accuracy, abs=0.006)


def test_a_page_does_not_grow_with_the_rows():
    large = simulate(["fraud", "ok"], rows=200_000, rates=[0.3, 0.1])[0]
    assert len(audit_page(large)) < 1.2 * len(page_of("two"))
    assert len(page_of("many")) < 400_000


def test_rows_are_reached_only_through_the_protocol():
    class Elsewhere:
        def __init__(self, block):
            self.total = block.total
            self.smallest = block.smallest
            self.column = block.column
            self.size = len(block)

        def __len__(self):
            return self.size

    found = replace(case("two")[0], random_mistakes=True)
    page = Parsed(audit_page(replace(found, _rows=Elsewhere(found._rows)), cells=cells_for("two")))
    assert page["suspects"] == Parsed(audit_page(found, cells=cells_for("two")))["suspects"]
    assert "Corrected" in page["curves"]


def test_matplotlib_settings_neither_change_a_page_nor_are_changed():
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "svg.fonttype": "path"}):
        page = audit_page(case("two")[0], cells=cells_for("two"), title="<i>tickets</i>.csv")
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert page == page_of("two")


@pytest.mark.slow
def test_only_what_draws_imports_matplotlib_and_a_page_needs_no_pyplot():
    code = (
        "import sys, demur.report.pages.page, demur.report.pages.annotators; assert 'matplotlib' not in sys.modules;"
        "y = [0, 1] * 20; demur.report.evaluation_page(demur.evaluate(y, y, scores=y));"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def judged_by(shape, noise, **options):
    found, given, _ = case(shape)
    guess = found.classes[found.scores.argmax(axis=1)]
    return demur.evaluate(given, guess, scores=found.scores, noise=noise, average="macro", **options)


@pytest.mark.parametrize("shape", ["two", "checked", "hostile"])
def test_an_evaluation_shows_every_measure_beside_its_uncorrected_value(shape):
    found = replace(case(shape)[0], random_mistakes=shape != "checked")
    judged = judged_by(shape, found, abstained=found.scores.max(axis=1) < 0.6)
    page = Parsed(evaluation_page(judged, noise=found, cells=cells_for(shape)))
    assert f"is right on about {percent(judged.accuracy.value)}" in page["header"]
    assert " ".join(repr(judged).split("\n\n")[0].split()) in page["header"]
    assert headline(found) in page["header"]
    assert ("If label mistakes are random" in page["header"]) == (shape != "checked")
    for one in judged.measures.values():
        assert f"{percent(one.value)} {span([one.low, one.high])}uncorrected {percent(one.uncorrected)}".replace(
            " ", ""
        ) in page["measures"].replace(" ", "")
    assert "In use" in page["curves"]
    assert {"rates", "flips", "evidence", "suspects"} <= set(page.raw)
    assert "script" not in {tag for tag, _ in page.tags}


def test_an_evaluation_claims_no_more_than_it_has():
    plain = Parsed(evaluation_page(judged_by("two", None)))
    assert "agrees with the given label" in plain["header"]
    assert "Corrected" not in plain["curves"]
    found = case("overlap")[0]
    assert "anything from" in Parsed(evaluation_page(judged_by("overlap", found), noise=found))["header"]
    with pytest.warns(demur.DemurWarning, match="undefined"):
        silent = judged_by("two", None, abstained=np.ones(3000, bool))
    assert "answers no rows" in Parsed(evaluation_page(silent))["header"]


def test_a_training_page_tells_what_the_model_does_on_new_rows():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    true = rng.random(8000) < 0.3
    X, given = rng.normal(size=(8000, 1)) + 3 * true[:, None], true ^ (rng.random(8000) < np.where(true, 0.3, 0.1))
    noise = demur.NoiseModel.from_flip_rates({False: 0.1, True: 0.3})
    model = demur.NoiseAwareClassifier(LogisticRegression(), noise=noise, reject_cost=0.1, random_state=0)
    page = Parsed(training_page(model.fit(X[:4000], given[:4000])))
    labels, abstained = model.predict(X[4000:], return_abstained=True)
    low, high, handed = map(float, re.search(r"([\d.]+)% to ([\d.]+)%\)\. It hands ([\d.]+)%", page["header"]).groups())
    assert low <= 100 * (labels == true[4000:])[~abstained].mean() <= high
    assert handed / 100 == pytest.approx(abstained.mean(), abs=0.02)
    assert model.decision_.statement in page["rule"]
    assert "as stated" in page["flips"]


def test_the_page_of_a_file_numbers_rows_from_one_and_speaks_of_commands():
    found = case("two")[0]
    judged = judged_by("two", found)
    notice = Notice("odd_file", "The file is odd.")
    page = evaluation_file_page(
        judged,
        compared=None,
        noise=found,
        origin="From an audit.",
        warnings=[notice] * 2,
        title="t",
        cells=cells_for("two"),
    )
    page = Parsed(page)
    worst = np.lexsort((-found.suspicion, ~found.flagged))[0]
    assert re.search(r"Row (\d+)", page["suspects"])[1] == str(worst + 1)
    assert f"From an audit. {judged._summary().notes[0]}" in page["header"]
    assert "demur evaluate … --audit DIR" in page["header"]
    assert page["warnings"].count("The file is odd.") == 1


def test_costs_and_differences_are_shown_as_plain_numbers():
    found, given, true = case("two")
    judged = judged_by("two", found.noise_model, abstained=found.scores.max(axis=1) < 0.6, reject_cost=0.2)
    compared = demur.compare(given, true, np.roll(true, 1), noise=found)
    page = Parsed(
        evaluation_file_page(judged, compared=compared, noise=None, origin="", warnings=[], title="t", cells=None)
    )
    cost, gain = judged.expected_cost, compared.accuracy
    assert f"{cost.value:.3f} {cost.low:.3f} to {cost.high:.3f}uncorrected {cost.uncorrected:.3f}" in page["measures"]
    assert "A comes out ahead" in page["comparison"]
    assert f"{gain.value:+.3f} {gain.low:+.3f} to {gain.high:+.3f}" in page["comparison"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda found: audit_page(found.noise_model), "result of estimate_noise"),
        (lambda found: audit_page(found, cells=cells_for("two")[:5]), "5 rows and the estimate 3,000"),
        (lambda found: audit_page(found, cells=np.zeros(3000)), "data frame"),
        (lambda found: audit_page(found, cells=lambda at: cells_for("two")), "each of the 30 positions"),
        (lambda found: evaluation_page(found), "result of evaluate"),
        (lambda found: evaluation_page(judged_by("two", None), noise=found), "was not corrected"),
        (lambda found: training_page(demur.RejectSVC()), "NoiseAwareClassifier"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(demur.InputError, match=message):
        make(case("two")[0])


def test_results_show_in_a_notebook_with_names_as_text():
    found = case("hostile")[0]
    judged = judged_by("hostile", found)
    for result, rests_on in ((found, footing(found)), (judged, judged._summary().notes[0])):
        shown = Parsed(result._repr_html_())
        assert HOSTILE[0] in shown["head"]
        assert rests_on in shown["head"]
        assert "script" not in {tag for tag, _ in shown.tags}
        assert "mathjax_ignore" in shown.tags[0][1]["class"]
