import json

import numpy as np
import pytest
import pyvista as pv
from fixtures.ecg import DTI004_MM

from cardioform.anatomy.ecg import ELECTRODES
from cardioform.errors import CardioformError
from cardioform.formats.ecg.settings import Setup

RAS = DTI004_MM + 0.5
LPS = RAS * [-1, -1, 1]
FCSV = "# Markups fiducial file version = 5.6\n# CoordinateSystem = {}\n# columns = id,x,y,z,ow,ox,oy,oz,label,desc"
FCSV_ROW = "{n},{x},{y},{z},0,0,0,1,{name},"


def table(header, row, points):
    lines = [row.format(n=n, name=ELECTRODES[n], x=x, y=y, z=z) for n, (x, y, z) in enumerate(points)]
    return "\n".join([header, *lines])


def markups(points, last="defined", **more):
    placed = [{"label": name, "position": list(point)} for name, point in zip(ELECTRODES, points, strict=True)]
    placed[-1]["positionStatus"] = last
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": placed} | more]})


READ = {
    "bare.csv": table("", "{n},{name},{x},{y},{z}", RAS),
    "plain.csv": table("Z (mm),name,X (mm),Y (mm)", "{z},{name},{x},{y}", RAS),
    "channel.csv": table("label,channel,pos_x,pos_y,pos_z", "{name},{n},{x},{y},{z}", RAS),
    "cm.csv": table("name,x_cm,y_cm,z_cm", "{name},{x},{y},{z}", RAS / 10),
    "ras.csv": table("label,r,a,s,defined", "{name},{x},{y},{z},1", RAS),
    "lps.csv": table("label,l,p,s,defined", "{name},{x},{y},{z},1", LPS),
    "titled.csv": table("Electrodes in LPS\nname,x,y,z", "{name},{x},{y},{z}", LPS),
    "suffixed.csv": table("name,x_lps,y_lps,z_lps", "{name},{x},{y},{z}", LPS),
    "lps.fcsv": table(FCSV.format("LPS"), FCSV_ROW, LPS),
    "ras.fcsv": table(FCSV.format("RAS"), FCSV_ROW, RAS),
    "old_ras.fcsv": table(FCSV.format(0), FCSV_ROW, RAS),
    "old_lps.fcsv": table(FCSV.format(1), FCSV_ROW, LPS),
    "lps.mrk.json": markups(LPS, coordinateSystem="LPS"),
    "ras.mrk.json": markups(RAS * 1000, coordinateSystem="RAS", coordinateUnits="um"),
}
REFUSED = {
    "unknown.csv": (table("name,lat,ap,cc", "{name},{x},{y},{z}", RAS), "lat, ap, cc"),
    "voxels.csv": (table("name,voxel_x,voxel_y,voxel_z", "{name},{x},{y},{z}", RAS), "which columns"),
    "four.csv": (table("", "{name},{n},{x},{y},{z}", RAS), "no one position"),
    "unplaced.csv": (table("label,l,p,s,defined", "{name},0,0,0,0", LPS), "no one position"),
    "both.csv": (table("LPS\nlabel,r,a,s", "{name},{x},{y},{z}", RAS), "LPS and RAS"),
    "ijk.fcsv": (table(FCSV.format(2), FCSV_ROW, RAS), "either RAS or LPS"),
    "unplaced.mrk.json": (markups(LPS, "undefined"), "V6"),
    "other.json": ("[]", "point lists"),
}


def setup(tmp_path, name, text, **body):
    (tmp_path / name).write_text(text)
    return Setup(body=body, files={"electrodes": tmp_path / name})


@pytest.mark.parametrize("name", READ)
def test_electrodes_are_in_the_same_place_however_they_were_saved(tmp_path, name):
    assert setup(tmp_path, name, READ[name]).torso().electrodes == pytest.approx(RAS)


@pytest.mark.parametrize("name", REFUSED)
def test_electrodes_in_doubt_are_refused_with_the_cause(tmp_path, name):
    text, cause = REFUSED[name]
    with pytest.raises(CardioformError, match=cause):
        setup(tmp_path, name, text).torso()


def test_a_declared_space_needs_a_heart_whose_own_is_known(tmp_path):
    assert setup(tmp_path, "a.csv", READ["ras.csv"]).torso("LPS").electrodes == pytest.approx(LPS)
    for space, body in ((None, {}), ("RAS", {"coordinates": "heart"})):
        with pytest.raises(CardioformError, match="is in LPS coordinates"):
            setup(tmp_path, "a.csv", READ["lps.csv"], **body).torso(space)


@pytest.mark.parametrize("space", ["LPS", "RAS"])
@pytest.mark.parametrize("suffix", ["stl", "obj", "vtp"])
def test_a_torso_is_read_in_the_space_that_it_declares(tmp_path, suffix, space):
    skin, path = pv.Box((100, 300, 50, 150, 0, 40)).triangulate(), tmp_path / f"torso.{suffix}"
    skin.field_data["SPACE"] = [space]
    skin.save(path)
    remark = f"3D Slicer output. SPACE={space}".encode()
    if suffix != "vtp":
        content = path.read_bytes()
        path.write_bytes(remark.ljust(80) + content[80:] if suffix == "stl" else b"# " + remark + b"\n" + content)
    corners = Setup(files={"torso": path}).torso().surface.reshape(-1, 3)
    assert list(np.min(corners, axis=0)) == ([100, 50, 0] if space == "RAS" else [-300, -150, 0])
