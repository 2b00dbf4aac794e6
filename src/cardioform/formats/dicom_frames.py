"""The images in one DICOM file, classic or enhanced multi-frame."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cardioform.formats.nifti import MAX_SIDE, MAX_VOXELS

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY", "VELOCITY MAP", "FLOW_ENCODED", "PERFUSION"}
_BALANCED_FROM_DEG = 25


@dataclass(frozen=True, eq=False)
class Frame:
    file: Any
    """The pydicom dataset. Its pixels are decoded only if they belong to a cine."""
    index: int
    series: int
    """The SeriesNumber, which messages use since it identifies no one."""
    acquisition: tuple[str, ...]
    """Frames of one cine share this."""
    order: tuple[int, int, int]
    pose: np.ndarray
    """Pixel (column, row, 0, 1) to RAS millimetres."""
    time_ms: float | None
    expected: int
    """How many frames the header says that a cycle has, or 0."""
    protocol: str
    derived: bool

    def pixels(self) -> np.ndarray:
        """Shape (column, row)."""
        image = self.file.pixel_array.reshape(-1, self.file.Rows, self.file.Columns)[self.index].T
        return image.max() - image if self.file.PhotometricInterpretation == "MONOCHROME1" else image


def read_frames(path: Path) -> tuple[Any, list[Frame]]:
    """The dataset, and its frames that could be part of a cine. A damaged file raises whatever pydicom does."""
    import pydicom

    file = pydicom.dcmread(path, defer_size="64 KB")
    if not file.StudyInstanceUID or ("MR Image" in file.SOPClassUID.name and "PixelData" not in file):
        raise ValueError("The file ends early.")
    if file.get("Modality", "MR") != "MR" or "PixelData" not in file or file.get("SamplesPerPixel", 1) != 1:
        return file, []
    if "JPEG 2000" in file.file_meta.TransferSyntaxUID.name:
        # GDCM aborts the whole process on a damaged JPEG 2000 stream.
        file.pixel_array_options(decoding_plugin="pillow")
    groups = file.get("PerFrameFunctionalGroupsSequence") or [[]]
    if max(file.Rows, file.Columns) > MAX_SIDE or file.Rows * file.Columns * len(groups) > MAX_VOXELS:
        return file, []
    shared = _items((file.get("SharedFunctionalGroupsSequence") or [[]])[0])
    frames = [_frame(file, index, [*_items(group), *shared, file]) for index, group in enumerate(groups)]
    return file, [frame for frame in frames if frame]


def _items(group: Any) -> list[Any]:
    """The first item of each public sequence in a functional group."""
    return [element.value[0] for element in group if element.VR == "SQ" and element.value and not element.is_private]


def _frame(file: Any, index: int, places: list[Any]) -> Frame | None:
    def tag(*names: str, default: Any = None) -> Any:
        values = (place.get(name) for name in names for place in places)
        return next((value for value in values if value is not None and value != ""), default)

    geometry = [tag(name) for name in ("ImageOrientationPatient", "ImagePositionPatient", "PixelSpacing")]
    kind = list(np.atleast_1d(tag("FrameType", "ImageType", default="ORIGINAL")))
    sequence = re.findall("[A-Z]+", str(tag("ScanningSequence", default="")))
    inverted = "IR" in sequence or tag("InversionRecovery") == "YES"
    if any(value is None for value in geometry) or inverted or _NOT_MAGNITUDE & {*kind, tag("ComplexImageComponent")}:
        return None
    orientation, position, spacing = (np.array(value, float) for value in geometry)
    # PixelSpacing gives the distance between rows first; the orientation gives the direction along a row first.
    along, down = orientation[:3] * spacing[1], orientation[3:] * spacing[0]
    across = np.cross(orientation[:3], orientation[3:]) * abs(float(tag("SliceThickness", default=0)) or 8)
    pose = _LPS_TO_RAS @ np.vstack([np.column_stack([along, down, across, position]), [0, 0, 0, 1]])
    if not abs(np.linalg.det(pose)) > 1e-3:
        return None
    time = tag("NominalCardiacTriggerDelayTime", "TriggerTime")
    # Tagged and flow cines have low flip angles, and are often planned on the very slices of the stack.
    balanced = float(tag("FlipAngle", default=90)) >= _BALANCED_FROM_DEG
    return Frame(
        file,
        index,
        series=int(tag("SeriesNumber", default=0)),
        acquisition=tuple(map(str, (tag("SeriesInstanceUID"), tag("EchoNumbers"), file.Rows, file.Columns, kind))),
        order=(int(tag("AcquisitionNumber", default=0)), int(tag("InstanceNumber", default=0)), index),
        pose=pose,
        time_ms=None if time is None else float(time),
        expected=int(tag("CardiacNumberOfImages", default=0)),
        protocol="balanced" if balanced else "spoiled",
        derived=kind[0] == "DERIVED",
    )
