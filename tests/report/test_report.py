import base64
import re
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest

from cardioform.formats.folders.cohort import read_cohort
from cardioform.formats.tables.write import write_table
from cardioform.runner.outputs import record_derived
from cardioform.study.report import write_report

MARKUP = "=Zed_<img src=x onerror=alert(1)>$^$"
SUBJECTS = [MARKUP, *(f"Zed_{number:02}" for number in range(22)), "Zed_broken"]
GROUPS = ["</script>Rare_", *["Cases", "Controls"] * 11, "Cases"]
LV = ("lv_endo", "lv_epi")


@pytest.fixture(scope="module")
def study(tmp_path_factory, make_cohort):
    cohort = make_cohort(tmp_path_factory.mktemp("study"), SUBJECTS, groups=GROUPS)
    write_report(cohort.folder, cohort.folder / "report.html", hearts=2, show=[MARKUP])
    return cohort.folder


@pytest.fixture
def sections(monkeypatch):
    """The sections of each report, which is then not drawn."""
    asked = []
    monkeypatch.setattr("cardioform.study.report.write_page", lambda sections, *_: asked.append(sections) or [])
    return asked


def all_text(page):
    """What the page and its figures hold, with whatever is compressed laid open."""
    html = re.sub(r'id="plotly-library">[^<]*', "", page.read_text())
    packed = [zlib.decompress(base64.b64decode(text)) for text in re.findall(r'"text/plain">([^<]+)<', html)]
    files = [path.read_bytes() for path in page.with_name(f"{page.stem}_figures").iterdir()]
    return html + b"".join(packed + files).decode("latin-1")


def test_the_page_says_what_it_is_before_anything_else(study):
    top = (study / "report.html").read_text().partition("<section")[0]
    assert all(words in top for words in ("are synthetic", "For research only", "hold participant data"))


def test_every_figure_is_saved_with_its_data(study):
    figures = dict(re.findall(r'<figure id="(\w+)" data-kind="(\w+)"', (study / "report.html").read_text()))
    pictures = {"chart": ".svg", "viewer": ".png"}
    expected = {f"{name}{suffix}" for name, kind in figures.items() for suffix in (".csv", pictures.get(kind, ".csv"))}
    assert {path.name for path in (study / "report_figures").glob("[!.]*")} == expected | {"figures.json"}
    bins = pd.read_csv(study / "report_figures/measure_distributions.csv").query("measure == 'LV EF, %'")
    ef = pd.read_csv(study / "subjects.csv")["lv_ef_pct"]
    assert [ef.between(low, high).sum() for low, high in bins[["from", "to"]].to_numpy()] == list(bins["subjects"])
    assert bins["subjects"].sum() == 23


def test_a_shareable_report_holds_nothing_of_anyone_even_where_a_full_one_was(study, cli, tmp_path):
    shutil.copytree(study / "report_figures", tmp_path / "report_figures")
    out = shutil.copy(study / "report.html", tmp_path / "report.html")
    assert all(word in all_text(out) for word in ("Zed_07", "Rare_"))
    assert cli("report", study, "-o", out, "--shareable").code == 0
    text = all_text(out)
    assert "Zed_" not in text and "Rare_" not in text and "participant data" not in text
    assert re.findall(r'<figure id="(\w+)"', text) == [
        "cohort_table",
        "measure_distributions",
        "shape_sliders",
        "shape_components",
    ]
    assert pd.read_csv(tmp_path / "report_figures/measure_distributions.csv")["subjects"].min() >= 5
    # With both large groups shown, the total would give away the group of one.
    assert list(pd.read_csv(tmp_path / "report_figures/cohort_table.csv", dtype=str).iloc[0, 1:]) == ["23", "11"]


def test_a_withdrawn_subject_and_what_was_made_with_it_are_left_out(make_cohort, cli, tmp_path):
    cohort = make_cohort(tmp_path / "study", ["Zed_1", "Zed_2", "Zed_3"], LV)
    write_table(cohort.table.assign(message=["It is the same scan as Zed_2.", "", ""]), cohort.folder / "subjects.csv")
    write_table(pd.DataFrame({"method": ["with Zed_2"]}), cohort.folder / "evaluation.csv")
    record_derived(cohort, cohort.folder / "evaluation.csv")
    (tmp_path / "withdrawn.txt").write_text("zed_2\n")
    (cohort.folder / "hearts/Zed_3.npz").write_bytes(b"cut short")
    result = cli("report", cohort.folder, "-o", tmp_path / "report.html", "--exclude", tmp_path / "withdrawn.txt")
    text = all_text(tmp_path / "report.html")
    assert result.code == 1 and "Zed_1" in text and "Zed_2" not in text
    assert "evaluation.csv is left out" in text and "Zed_3.npz is missing or corrupt" in text
    assert str(tmp_path) not in text


def test_codes_are_shown_only_if_the_same_model_made_them(study, tmp_path, sections):
    from cardioform.formats.folders.model import read_model

    cohort = read_cohort(shutil.copytree(study, tmp_path / "study"))
    codes = pd.DataFrame({"subject": cohort.subjects} | {f"z{n:02}": 0.0 for n in range(1, 17)} | {"chamfer_mm": 1.25})
    for model in (read_model("vae", "vae").hash, "m000000000000", read_model("vae-0.3", "vae").hash):
        write_table(codes.assign(model=model), cohort.folder / "latents.csv")
        record_derived(cohort, cohort.folder / "latents.csv")
        write_report(cohort, tmp_path / "report.html", hearts=0)
    same, other, earlier = ({block.name: block for section in each for block in section.blocks} for each in sections)
    assert "The mean is 1.25 mm" in same["shape_errors"].caption and "shape_errors" not in other
    assert "shape_errors" in earlier
    assert "another shape model made it" in sections[1][0].notices[1]


def test_a_cohort_in_which_all_failed_still_gets_its_table(make_cohort, tmp_path):
    make_cohort(tmp_path / "study", ["a-broken", "b-broken"])
    assert "b-broken" in write_report(tmp_path / "study", tmp_path / "report.html").read_text()


def test_a_large_cohort_adds_rows_but_no_more_hearts_or_dots(make_cohort, tmp_path, sections):
    cohort = make_cohort(tmp_path / "study", ["a"], LV)
    table = cohort.table.loc[[0] * 5000].assign(subject=[f"s{n}" for n in range(5000)], lv_edv_ml=np.arange(5000.0))
    write_table(table, cohort.folder / "subjects.csv")
    for subject in ("s0", "s4999"):
        shutil.copy(cohort.folder / "hearts/a.npz", cohort.folder / f"hearts/{subject}.npz")
    write_report(cohort.folder, tmp_path / "report.html", hearts=2)
    blocks = {block.name: block for section in sections[0] for block in section.blocks}
    assert [scene.label for scene in blocks["hearts"].scenes] == ["s0", "s4999"]
    assert (len(blocks["cohort_subjects"].data), len(blocks["size_and_mass"].data)) == (5000, 3000)
    assert "2 of the 5,000 hearts" in sections[0][1].text[0]


@pytest.mark.parametrize(
    ("out", "more", "cause"),
    [
        ("mine.html", [], "holds something else"),
        ("subjects.csv", ["--overwrite"], "name of a page"),
        ("hearts/r.html", ["--overwrite"], "part of the input"),
        ("paper.html", [], "not a figures folder"),
        ("r.html", ["--show", "nobody"], "no usable subject 'nobody'"),
        ("r.html", ["--hearts", "501"], "at most 500"),
    ],
)
def test_a_wrong_call_is_refused_and_loses_nothing(make_cohort, cli, tmp_path, out, more, cause):
    make_cohort(tmp_path, ["a"], LV)
    (tmp_path / "mine.html").write_text("<html>mine")
    (tmp_path / "paper_figures").mkdir()
    (tmp_path / "paper_figures/hearts.png").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    result = cli("report", tmp_path, "-o", tmp_path / out, *more)
    assert result.code == 2 and cause in result.err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
