import re

import numpy as np
import pytest
from PIL import Image

import cardioform as cf

HEADER = "Subject;" + ";".join(f"T1 {segment} ms" for segment in (*range(2, 17), 1)) + ";age2\n"


@pytest.fixture
def study(make_cohort, tmp_path):
    return make_cohort(tmp_path / "study", ["007", "b", "c-broken"]).folder


def written(svg):
    """The bullseye's numbers, in the order of its segments."""
    return re.findall(r">(-?[\d.]+)</text>", svg.read_text())


def test_a_heart_is_saved_from_each_view_at_300_dpi(study, cli, tmp_path):
    assert cli("figure", study, "b", "-o", tmp_path / "b.png", "--view", "apex,135:10", "--phase", "ES").code == 0
    picture = Image.open(tmp_path / "b.png")
    assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.01) and 1.7 < picture.width / picture.height < 2.1


def test_a_bullseye_shows_the_measured_wall_or_the_users_own_values(study, cli, tmp_path):
    (tmp_path / "mine.csv").write_text(HEADER + "b" + ";1" * 17 + "\n7" + "".join(f";{n},5" for n in range(2, 19)))
    for name, more in (("wall", ["--paint", "thickness_ed"]), ("mine", ["--table", tmp_path / "mine.csv"])):
        assert cli("figure", study, "007", "--bullseye", "-o", tmp_path / f"{name}.svg", *more).code == 0
    wall = list(cf.wall(cf.read_cohort(study).heart("007")).values())[:17]
    np.testing.assert_allclose(np.array(written(tmp_path / "wall.svg")[:17], float), wall, atol=0.06)
    assert written(tmp_path / "mine.svg")[:16] == [f"{n}.5" for n in (17, *range(2, 17))]


def test_a_withdrawal_deletes_a_figure_in_the_cohorts_folder(study, cli, tmp_path):
    assert cli("figure", study, "007", "-o", study / "paper/one.pdf").code == 0
    (tmp_path / "withdrawn.txt").write_text("007\n")
    assert cli("withdraw", study, "--exclude", tmp_path / "withdrawn.txt").code == 0
    assert not (study / "paper/one.pdf").exists()


@pytest.mark.parametrize(
    ("subject", "more", "cause"),
    [
        ("c-broken", [], "no usable subject"),
        ("b", ["--bullseye"], "needs values"),
        ("b", ["--paint", "thick"], "one of thickness_ed_mm, thickness_es_mm, thickening_pct"),
        ("b", ["--view", "front"], "two angles"),
        ("b", ["-o", "mine.png"], "holds something else"),
        ("b", ["-o", "b.docx"], ".png or .pdf"),
        ("b", ["--table", "mine.csv"], "one row for b in mine.csv, got 0"),
    ],
)
def test_a_wrong_call_is_refused_and_loses_nothing(study, cli, tmp_path, monkeypatch, subject, more, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.png").write_text("mine")
    (tmp_path / "mine.csv").write_text(HEADER + "7" + ";1" * 17)
    result = cli("figure", study, subject, "-o", "new.png", *more)
    assert result.code == 2 and cause in " ".join(result.err.split())
    assert (tmp_path / "mine.png").read_text() == "mine" and not (tmp_path / "new.png").exists()
