"""Body size and heart rate from tables and from DICOM, and conditions on rows."""

import numpy as np
import pandas as pd
import pytest

from cardioform.errors import CardioformError
from cardioform.formats.scans.discovery import find_sources
from cardioform.formats.tables.body import read_body
from cardioform.formats.tables.where import meets


@pytest.mark.parametrize(
    "columns",
    [
        {"height_cm": 177.8, "weight_kg": 68.04},
        {"Height": "1,778 m", "Weight": "68,04kg"},
        {"Height (m)": 1.778, "WEIGHT (KG)": "68.04"},
        {"height_in": "70", "Weight, lbs": "150"},
        {"height_cm": 150, "Height": 177.8, "weight_kg": 68.04, "Weight": ""},
    ],
)
def test_height_and_weight_are_read_in_any_usual_unit(columns):
    body, warnings = read_body(pd.DataFrame([columns]))
    assert body.loc[0, ["height_cm", "weight_kg"]].tolist() == pytest.approx([177.8, 68.04], abs=0.01)
    assert warnings[0] == ""


def test_a_wrong_cell_spoils_only_its_own_row():
    table = pd.DataFrame({"Height": ["1.8", "tall", "0", "n/a", "70", "1800"], "Weight": 80, "Gender": "female"})
    body, warnings = read_body(table)
    assert body["height_cm"].tolist() == pytest.approx([180, *[np.nan] * 5], nan_ok=True)
    assert (warnings != "").tolist() == [False, True, False, False, True, True]
    assert set(body["sex"]) == {"F"}


def test_a_manifest_gives_the_body_in_the_usual_names_and_units(tmp_path):
    (tmp_path / "m.csv").write_text(
        "Subject;sa;Gender;Age (years);Height (m);Weight;HR;Name\na;a.nii;Male;61;1,8;80,5;62;Jo\n"
    )
    (source,) = find_sources(tmp_path / "m.csv")
    assert source.info == {"sex": "M", "age": 61, "height_cm": 180, "weight_kg": 80.5, "heart_rate_bpm": 62}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (
            {"PatientSex": "F", "PatientAge": "061Y", "PatientSize": 1.64, "PatientWeight": 70, "HeartRate": 66},
            {"sex": "F", "age": 61, "height_cm": 164, "weight_kg": 70, "heart_rate_bpm": 66},
        ),
        ({"PatientSex": "O", "PatientAge": "000Y", "PatientSize": 0, "PatientWeight": 0, "HeartRate": 0}, {}),
        ({"PatientSize": 164, "NominalInterval": 800, "HeartRate": 60}, {"height_cm": 164, "heart_rate_bpm": 75}),
        ({"PatientBirthDate": "19580705"}, {"age": 60}),
        ({"PatientBirthDate": "19580704"}, {"age": 61}),
        ({"PatientBirthDate": "19000101"}, {}),
        ({"PatientBirthDate": "20200304"}, {}),
        ({"PatientAge": "097Y"}, {"age": 90}),
        ({"PatientBirthDate": "19220304"}, {"age": 90}),
        ({"PatientAge": "006M"}, {"age": 0.5}),
    ],
)
def test_dicom_gives_the_body_and_no_date(phantom, tmp_path, tags, expected):
    phantom.save(phantom.series(1, ("sa", 0), frames=2, **tags), tmp_path)
    assert find_sources(tmp_path)[0].info == expected


def test_the_body_reaches_the_measures_through_a_segment_folder(phantom, cli, tmp_path):
    tags = {"PatientSex": "M", "PatientAge": "050Y", "PatientSize": 1.8, "PatientWeight": 80, "HeartRate": 75}
    phantom.save(phantom.stack(**tags), tmp_path / "dicom")
    assert cli("segment", tmp_path / "dicom", "-o", tmp_path / "masks", "--jobs", 1).code == 0
    (folder,) = (tmp_path / "masks").glob("s*/")
    folder.rename(tmp_path / "alone")
    assert cli("reconstruct", tmp_path / "alone", "-o", tmp_path / "study", "--jobs", 1).code == 0
    assert cli("measure", tmp_path / "study", "--jobs", 1).code == 0
    row, measures = (pd.read_csv(tmp_path / "study" / name).iloc[0] for name in ("subjects.csv", "measures.csv"))
    assert row[["sex", "age", "height_cm", "weight_kg", "heart_rate_bpm"]].tolist() == ["M", 50, 180, 80, 75]
    assert measures["bsa_m2"] == 2
    assert measures["lv_co_l_min"] == pytest.approx(0.075 * (row["lv_edv_ml"] - row["lv_esv_ml"]), abs=1e-3)


TABLE = pd.DataFrame({"group": ["NOR", "nor", "A and B", None], "Age": [70, 50, 65, np.nan], "ill": [0.0, 1, 0, 1]})


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("group==NOR", [0, 1]),
        ("group = 'NOR' AND age>60", [0]),
        ("group!=NOR", [2]),
        ('group=="A and B" or age<=50', [1, 2]),
        ("ill==no & age>=65.5", [0]),
    ],
)
def test_a_condition_chooses_rows(condition, rows):
    assert np.flatnonzero(meets(TABLE, condition)).tolist() == rows


@pytest.mark.parametrize(
    "condition", ["NOR", "size>3", "age>old", "group>3", "(age>1 or ill==1) and ill==0", "1<age<5"]
)
def test_a_wrong_condition_is_refused(condition):
    with pytest.raises(CardioformError):
        meets(TABLE, condition)
