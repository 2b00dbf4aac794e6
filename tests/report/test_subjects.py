"""What the report shows of each subject, and of whom."""

import numpy as np
import pandas as pd
import pytest

from cardioform.anatomy.shell import Shells
from cardioform.anatomy.slices import Slice
from cardioform.formats.folders.cohort import Cohort, slices_path, write_slices
from cardioform.formats.folders.evaluation import write_explanation
from cardioform.formats.tables.write import write_table
from cardioform.outcomes.evaluation import Evaluation, Explanation
from cardioform.outcomes.regions import REGIONS
from cardioform.report import scenery
from cardioform.report.findings import difference_tables, score_findings
from cardioform.report.outcomes import prediction_sections
from cardioform.report.segmentation import segmentation_sections
from cardioform.runner.execution import Execution
from cardioform.study.report import choose_hearts, write_report
from cardioform.synthetic.ideal import ideal_shells


@pytest.fixture
def pages(monkeypatch):
    """The sections and the choice of each report, which is then not drawn."""
    asked = []
    monkeypatch.setattr("cardioform.study.report.write_page", lambda *given: asked.append((given[0], given[-1])) or [])
    monkeypatch.setattr("cardioform.study.report.suited_model", lambda *_: None)
    return asked


def test_every_subject_gets_its_masks_with_ed_above_es_though_es_came_first(tmp_path):
    radius = np.hypot(*(np.indices((80, 80)) - 39.5))
    slices = [
        Slice(radius < mm, np.eye(4), "sa", phase, radius) for phase, mm in (("ES", 10), ("frame005", 20), ("ED", 30))
    ]
    for subject in "abcdef":
        write_slices(slices, slices_path(tmp_path, subject))
    (masks,) = segmentation_sections(Cohort(tmp_path, pd.DataFrame(), {}), list("abcdef"))[0].blocks
    assert list(masks.blocks) == list("abcdef")
    outlines = [(row == (255, 70, 80)).all(axis=2).any(axis=0).sum() for row in np.split(masks.blocks["f"].pixels, 2)]
    assert outlines == pytest.approx([60, 20], abs=2)


def test_names_to_show_may_be_parted_by_commas_or_hold_one(make_cohort, cli, tmp_path, pages):
    cohort = make_cohort(tmp_path, ["a", "b", "c,d", "e"], ("lv_endo", "lv_epi"))
    assert cli("report", cohort.folder, "--hearts", 0, "--show", "b, a", "--show", "c,d").code == 0
    assert list(pages[0][1].drawn) == ["b", "a", "c,d"]


def test_a_page_of_some_subjects_says_so_and_its_command_keeps_to_them(make_cohort, cli, tmp_path, pages):
    cohort = make_cohort(tmp_path / "study", ["a", "b", "c"], ("lv_endo", "lv_epi"), groups=["x", "x", "y"])
    (tmp_path / "gone.txt").write_text("b\n")
    options = ["--where", "group == x", "--exclude", tmp_path / "gone.txt", "-o", tmp_path / "x.html"]
    assert cli("report", cohort.folder, *options).code == 0
    write_report(cohort, tmp_path / "shared.html", True, execution=Execution(where="subject == a"))
    (full, choice), (shared, _) = pages
    assert full[0].notices[1] == "This page covers only the 1 of 3 subjects that meet: group == x"
    assert choice.command == "cardioform report . --out=../x.html --where='group == x' --exclude=../gone.txt"
    assert "a part of the cohort" in shared[0].notices[1] and "==" not in shared[0].notices[1]


def test_a_small_cohort_is_drawn_whole_and_notable_subjects_leave_room_for_others():
    table = pd.DataFrame({"subject": [f"s{n:02}" for n in range(40)], "status": "ok", "lv_edv_ml": np.arange(40)})
    assert len(choose_hearts(table[:16], 16, [], ["s03", "elsewhere"])) == 16
    chosen = choose_hearts(table, 4, ["s20"], ["s05", "s06", "s07", "s08"])
    assert chosen == ["s20", "s05", "s06", "s07", "s08", "s00", "s39"]


def test_the_rv_has_the_colour_of_its_sign_and_a_class_that_the_model_never_saw_is_marked(tmp_path):
    table = pd.DataFrame({"subject": ["healthy", "infarct", "dilated"], "probability": [0.99, 0.9, 0.1]})
    table = table.assign(score=[5, 2, -2], driver="right ventricle", **dict.fromkeys(REGIONS, -0.1) | {"rv": 4.25})
    table = table.assign(outcome="MINF against DCM (group)", model="m", prevalence=0.5, status="ok", message="")
    write_table(table, path := tmp_path / "predictions.csv")
    shells = ideal_shells(np.random.default_rng(0))
    names = (Shells(shells).phases, Shells(shells).surfaces, list(table["subject"]))
    write_explanation(Explanation(table.assign(new=False, salient=0), "", *names, np.stack([shells] * 3)), path)
    (section,) = prediction_sections(path, cohort=table.assign(group=["NOR", "minf", "DCM"]))
    regions, bullseyes, risks = section.blocks
    assert [scene.label for scene in regions.scenes] == list(bullseyes.blocks) == ["infarct", "dilated"]
    red, _, blue = scenery.palette(regions.scale)[scenery.levels(regions.scenes[0].panels[0], regions.scale)[2]].mean(
        (0, 1)
    )
    assert "The RV adds +4.25" in regions.scenes[0].note and red > 2 * blue
    assert risks.data.drop(columns="Probability").to_numpy().tolist() == [
        ["infarct", "right ventricle", ""],
        ["dilated", "", ""],
        ["healthy", "", "Outside the model's question: NOR."],
    ]
    assert "1 of 2 subjects" in section.findings[0]


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(-0.3, -0.1, "does better than"), (-0.1, 0.3, "cannot be told apart from"), (0.1, 0.3, "does worse than")],
)
def test_the_code_is_judged_against_ef_though_another_method_is_best(low, high, verdict):
    scores = pd.DataFrame({"method": ["code", "ef", "wall"], "subjects": 40, "auroc": [0.7, 0.6, 0.8]})
    pairs = pd.DataFrame({"method": ["ef", "wall", "wall"], "against": ["code", "code", "ef"], "p": 0.04})
    pairs = pairs.assign(difference=(low + high) / 2, difference_low=low, difference_high=high)
    evaluation = Evaluation("MI", "", scores.assign(auroc_low=0.45, auroc_high=0.9), pd.DataFrame(), differences=pairs)
    best, code = score_findings(evaluation)
    assert "is wall" in best and "not clearly above chance" in best
    assert (
        code
        == f"The shape code {verdict} both ejection fractions together (AUROC {-(low + high) / 2:+.2f}, p = 0.040)."
    )
    gains, every = difference_tables(evaluation)
    assert f"({-high:.3f} to {-low:.3f})" in gains.data.iloc[0, 1] and len(every.data) == 3
