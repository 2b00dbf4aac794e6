import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import pyvista
import statsmodels.api as sm
from association import finds_anything, lesion_cohort, localisation, maps_of, null_designs
from scipy import stats

from cardioform import CardioformError, Execution, Outcome, Shells, read_cohort, withdraw
from cardioform.anatomy.pointwise import EDGES, MeanHeart
from cardioform.anatomy.shell import RINGS, SPOKES
from cardioform.formats.folders.cohort import heart_path, write_heart
from cardioform.outcomes.stats.tfce import Graph
from cardioform.study.risk.associate import associate
from cardioform.study.risk.describe import describe

ONE_JOB = Execution(jobs=1)
QUICK = {"permutations": 99, "maps_only": True, "execution": ONE_JOB}


@pytest.fixture(scope="module")
def hearts(tmp_path_factory):
    """Synthetic: 30 with no lesion, then 30 whose segment 8 is thinned."""
    return lesion_cohort(tmp_path_factory.mktemp("lesions"), [8], each=30, points=1500)


@pytest.fixture
def table(hearts):
    rng = np.random.default_rng(0)
    return hearts.table[["subject"]].assign(
        ill=(hearts.table["lesion"] > 0) * 1,
        age=rng.normal(60, 8, 60).round(1),
        sex=rng.choice(["F", "M"], 60),
        person=np.tile(np.arange(30), 2),
    )


@pytest.fixture(scope="module")
def values(hearts):
    return maps_of(hearts)


def test_the_maps_of_concentric_hemispheres_are_the_differences_of_their_radii():
    up, around = np.meshgrid(np.linspace(0, np.pi / 2, RINGS), np.arange(SPOKES) * 2 * np.pi / SPOKES, indexing="ij")
    cup = np.stack([np.sin(up) * np.cos(around), np.sin(up) * np.sin(around), -np.cos(up)], axis=-1)

    def heart(radii):
        return Shells(np.multiply.outer(radii, cup), surfaces=("lv_endo", "lv_epi"))

    mean = MeanHeart(heart([[28, 38], [20, 33]]))
    found = mean.values(heart([[30, 39], [21, 33.5]]))
    expected = {"thickness": [9, 12.5], "thickening": [3.5], "motion": [9, 5.5], "position": [2, 1, 1, 0.5]}
    assert [which.measure for which in mean.maps] == [name for name, each in expected.items() for _ in each]
    np.testing.assert_allclose(found.T, np.tile(np.concatenate(list(expected.values())), (2048, 1)), atol=0.02)
    unknown = np.isnan(mean.values(heart([[30, 39], [21, 33.5]]), rough_base=True))
    assert (unknown[1:3] == (cup[..., 2].ravel() > -0.3)).all() and not unknown[[0, 3, 5]].any()


def test_a_lesion_is_found_where_it_is_with_the_statistics_of_statsmodels(hearts, table, values):
    found = associate(hearts, Outcome(outcomes=table, target="ill"), covariates="age,sex", **QUICK)
    of_segment, near = localisation(found, 8)
    assert of_segment > 0.5 and near >= 0.8 and found.maps["peak_at"][0] == "mid anteroseptal"
    x = sm.add_constant(table[["ill", "age"]].assign(male=1.0 * (table["sex"] == "M")))
    for row, point in zip(range(12), range(70, 2048, 170), strict=True):
        peer, ours = sm.OLS(values[1][row, :, point].astype(float), x).fit(), found.points(row).loc[point]
        expected = [peer.params["ill"], *peer.conf_int().loc["ill"], peer.tvalues["ill"], peer.pvalues["ill"]]
        assert list(ours[["effect_mm", "low_mm", "high_mm", "t", "p"]]) == pytest.approx(expected, abs=1e-5)
    # The mean shapes differ by the effect on position.
    low, high = (found.mean.values(shells)[6] for shells in found.shapes["ill 1 against ill 0"].values())
    np.testing.assert_allclose(high - low, found.points(6)["effect_mm"], atol=1e-4)
    segment = found.segments.query("measure == 'thickness' and phase == 'ED' and segment == 8").iloc[0]
    own = found.points(0).query("segment == 8")
    assert segment["effect_mm"] == pytest.approx(np.average(own["effect_mm"], weights=own["area_mm2"]), rel=1e-4)


def test_null_runs_seldom_find_anything_unless_a_confounder_is_ignored(hearts, values):
    mean, maps = values[0], values[1][[0, 3, 6], :30]
    graphs, found = [Graph.of(EDGES, mean.areas(mean.maps[row])) for row in (0, 3, 6)], []
    for run in range(100):
        designs = null_designs(hearts.table["lv_edv_ml"][:30].to_numpy(), np.random.default_rng([1, run]))
        found.append([finds_anything(design, maps, graphs, 19, run) for design in designs.values()])
    *sound, ignored = np.mean(found, axis=0)
    assert 0.01 <= min(sound) <= max(sound) <= 0.11 and ignored > 0.4


def test_a_persons_scans_count_once_or_are_paired(hearts, table, values):
    paired = associate(hearts, Outcome(outcomes=table, target="ill", person="person"), paired=True, **QUICK)
    expected = stats.ttest_rel(values[1][0, 30:].astype(float), values[1][0, :30].astype(float)).statistic
    np.testing.assert_allclose(paired.points(0)["t"], expected, atol=1e-6)
    assert "p" not in paired.cohort_table and paired.settings["people"] == 30

    twice = associate(
        hearts, Outcome(outcomes=table.assign(person=np.arange(60) // 2), target="ill", person="person"), **QUICK
    )
    means = values[1][0].astype(float).reshape(30, 2, -1).mean(axis=1)
    np.testing.assert_allclose(twice.points(0)["t"], stats.ttest_ind(means[15:], means[:15]).statistic, atol=1e-6)
    assert twice.cohort_table.iloc[0].tolist() == ["Subjects, n", "30", "15", "15", ""]


def test_genotypes_count_alleles_and_classes_are_each_compared_with_the_reference(hearts, table):
    count = np.tile([0, 0, 1, 0, 1, 2], 10)
    table = table.assign(
        rs12=count, variant=np.array(["G/G", "A/G", "AA"])[count], arm=np.array(["b", "control", "a"])[count]
    )
    numbers, letters, classes = (
        associate(hearts, Outcome(outcomes=table, target=name), **QUICK) for name in ("rs12", "variant", "arm")
    )
    pd.testing.assert_frame_equal(numbers.points(0), letters.points(0))
    assert list(letters.shapes) == ["A alleles of variant, for each 1 more"]
    assert list(classes.shapes) == ["a against control", "b against control"]
    alone = associate(hearts, Outcome(outcomes=table, target="arm", positive="b", negative="control"), **QUICK)
    np.testing.assert_allclose(classes.points(12)["t"], alone.points(0)["t"], atol=1e-6)


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"ill": 1}, {}, "ill.*one class"),
        ({"ill": [1] * 3 + [0] * 57}, {}, "ill.*at least 4 people.*got 3 and 57"),
        ({"site": "A"}, {"covariates": "site"}, "site is constant"),
        ({"months": lambda t: 12 * t["age"]}, {"covariates": "age,months"}, "months is collinear with age"),
        ({"copy": lambda t: 1 - t["ill"]}, {"covariates": "copy"}, "collinear with the covariate copy"),
        ({}, {"person": "person"}, "Add --paired"),
        ({}, {"paired": True}, "--paired needs people with two scans"),
        ({"person": np.arange(60) // 2}, {"paired": True, "person": "person"}, "at least 6 people whose scans differ"),
        (
            {"born": lambda t: t["person"] % 7},
            {"paired": True, "person": "person", "covariates": "born"},
            "born is constant within each person",
        ),
        (
            {"age": lambda t: t["person"] + 2 * t["ill"]},
            {"paired": True, "person": "person", "covariates": "age"},
            "target is collinear with the covariate age within",
        ),
        ({}, {"permutations": 5}, "--permutations"),
    ],
)
def test_what_cannot_be_analysed_is_named(hearts, table, tmp_path, columns, options, words):
    options = dict(options)
    outcome = Outcome(outcomes=table.assign(**columns), target="ill", person=options.pop("person", None))
    with pytest.raises(CardioformError, match=words):
        associate(hearts, outcome, tmp_path / "out", **QUICK | options)
    assert not (tmp_path / "out").exists()


def test_hearts_with_no_rv_and_no_epicardium_at_es_keep_their_other_maps(hearts, tmp_path):
    few = read_cohort(shutil.copytree(hearts.folder, tmp_path / "few")).only(hearts.subjects[26:34])
    for subject in few.subjects:
        heart = few.heart(subject).select(surfaces=["lv_endo", "lv_epi"])
        heart.points[1, 1] = np.nan
        write_heart(heart, heart_path(few.folder, subject))
    found = associate(few, Outcome(target="lesion", positive="8"), tmp_path / "out", **QUICK)
    assert found.maps.groupby("measure").size().to_dict() == {"motion": 1, "position": 3, "thickness": 1}
    assert found.segments.empty and found.maps["peak_at"].isna().all() and "no RV" in found.warnings[0]


def test_a_roughly_placed_base_is_left_out_of_the_basal_wall_at_es(hearts):
    rough = replace(hearts, table=hearts.table.assign(valve_by=["bundled segmenter", ""] * 30))
    part, whole, rest = (
        associate(cohort, Outcome(target="lesion", positive="8"), **QUICK).points(2)
        for cohort in (rough, hearts, hearts.only(hearts.subjects[1::2]))
    )
    np.testing.assert_allclose(part["t"], np.where(part["segment"] <= 6, rest["t"], whole["t"]), atol=1e-6)


def test_the_command_writes_a_folder_that_edits_and_withdrawals_reach(hearts, table, shape_model, tmp_path, cli):
    cohort, out = shutil.copytree(hearts.folder, tmp_path / "cohort"), tmp_path / "out"
    table.assign(ill=table["ill"].map({0: "control", 1: "=<b>$x^$"})).to_csv(tmp_path / "table.csv", index=False)
    heart_path(cohort, "heart0031").write_bytes(b"damaged")
    words = ["associate", cohort, "--outcomes", tmp_path / "table.csv", "--target", "ill", "--positive", "=<b>$x^$"]
    words += ["--where", "person<12", "--model", shape_model, "--permutations", 99, "--jobs", 1, "-o", out]
    done = cli(*words)
    assert done.code == 1 and "heart0031" in done.err and "significant_pct" in done.out

    maps, measures = (pd.read_csv(out / f"association{name}.csv") for name in ("", "_measures"))
    surface = pyvista.read(out / maps["file"][0])
    assert 100 * np.average(surface["significant"], weights=surface["area_mm2"]) == pytest.approx(
        maps["significant_pct"][0], rel=1e-4
    )
    assert surface.area == pytest.approx(surface["area_mm2"].sum(), rel=1e-4) and maps["contrast"][0].startswith("'=")
    low, high = (pyvista.read(out / "shapes" / f"{end}_ED_lv_epi.vtp") for end in ("low", "high"))
    np.testing.assert_allclose(low.points + low["shift_mm"], high.points, atol=1e-4)
    subjects = pd.read_csv(out / "subjects.csv")
    used = subjects["excluded"].isna()
    volumes, ill = hearts.table["lv_edv_ml"][used], subjects["event"][used] == 1
    row = measures.set_index("measure").loc["lv_edv_ml"]
    assert used.sum() == 23 and row["t"] == pytest.approx(stats.ttest_ind(volumes[ill], volumes[~ill])[0], abs=1e-3)
    assert {"z06", "thickening_08_pct"} <= set(measures["measure"])
    page = (out / "association.html").read_text("utf-8")
    assert "synthetic" in page and "<b>$x" not in page and str(tmp_path) not in page
    assert str(tmp_path) not in (out / "association.json").read_text("utf-8")

    assert "another question" in cli(*words, "--covariates", "age").err
    (out / "subjects.csv").write_text((out / "subjects.csv").read_text("utf-8") + "\n", "utf-8")
    (out / "mine.txt").write_text("Notes")
    assert cli(*words, "--maps-only", "--overwrite").code == 1
    [edited] = out.glob("subjects_edited_*.csv")
    assert not (out / "association_figures" / "measures.csv").exists()
    assert withdraw(out, Execution(exclude=["heart0003"])) == ["heart0003"]
    left = {path.name for path in out.rglob("[!.]*") if path.is_file() and ".derived" not in path.parts}
    assert left == {"association.json", "figures.json", "mine.txt", edited.name}
    assert "heart0003" not in edited.read_text("utf-8") and "heart0004" in edited.read_text("utf-8")
    assert json.loads((out / "association.json").read_bytes())["settings"]["people"] == 23


def test_describe_counts_each_person_once_and_shows_no_names(hearts, table, tmp_path, cli):
    table = table.assign(
        person=np.arange(60) // 2, smoker=["yes", "No", "YES", ""] * 15, name=[f"Ada {n}" for n in range(60)]
    )
    table.to_csv(tmp_path / "table.csv", index=False)
    words = ["describe", hearts.folder, "--outcomes", tmp_path / "table.csv", "--by", "ill", "--person", "person"]
    assert cli(*words, "--columns", "smoker", "-o", tmp_path).code == 0
    written, ages = pd.read_csv(tmp_path / "cohort_table.csv", index_col=0), table["age"][:30:2]
    assert written.loc["Age, years, mean (SD)", "0"] == f"{ages.mean():.1f} ({ages.std():.1f})"
    assert written.loc["smoker: yes, n (%)", "All"] == "30 (100%)"
    with pytest.raises(CardioformError, match="name"):
        describe(hearts, columns="name", outcome=Outcome(outcomes=table))
