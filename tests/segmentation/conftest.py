"""A beating phantom whose volumes are known, and a scanner that writes it as DICOM."""

from types import SimpleNamespace

import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy import ndimage
from scipy.spatial.transform import Rotation

TO_LPS = Rotation.from_euler("zyx", [150, 40, -35], degrees=True).as_matrix()
CENTRE = np.array([30.0, -20.0, 10.0])
SIDE, PIXEL_MM, FRAMES = (72, 80), 2.2, 8
LEVELS = np.arange(-42.0, 40, 14)


def labels_at(points, fraction):
    """Labels at points in the heart's own frame. The LV is half a spheroid on a cylinder, smallest at 3/8."""
    x, y, z = np.moveaxis(points, -1, 0)
    squeeze = np.interp(fraction, [0, 3 / 8, 1], [0, 1, 0.1])
    inner, outer = 26 - 8 * squeeze, 34 - 4 * squeeze
    lower = np.minimum(z, 0)
    lv = (x**2 + y**2) / inner**2 + (lower / 52) ** 2 < 1
    wall = (x**2 + y**2) / outer**2 + (lower / 58) ** 2 < 1
    rv = ((x - 22) / (40 - 9 * squeeze)) ** 2 + (y / (40 - 6 * squeeze)) ** 2 + (lower / 48) ** 2 < 1
    return np.select([z > 35, lv, wall, rv & (x > 8)], [0, 1, 2, 3]).astype(np.uint8)


def plane(name):
    """The heart-frame centre, row direction and column direction of a short-axis level or a long-axis angle."""
    kind, amount = name
    if kind == "sa":
        return np.array([12, 0, amount]), np.array([-1.0, 0, 0]), np.array([0, -1.0, 0])
    across = np.array([np.cos(np.radians(amount)), np.sin(np.radians(amount)), 0])
    return (45 * np.cross(across, [0, 0, 1]) if kind == "beside" else np.zeros(3)), across, np.array([0, 0, -1.0])


def picture(name, fraction):
    """The image (row, column), its labels, and the heart-frame place of its first pixel."""
    centre, along, down = plane(name)
    rows, columns = (np.indices(SIDE) - (np.array(SIDE)[:, None, None] - 1) / 2)[..., None] * PIXEL_MM
    points = centre + rows * down + columns * along
    labels = labels_at(points, fraction)
    x, y, z = np.moveaxis(points, -1, 0)
    body = np.where(ndimage.binary_dilation(labels > 0, iterations=2), 170, 60 + 90 * (y < -30) + 30 * np.sin(x / 9))
    atria = (z > 35) & (np.hypot(x, y) < 24) & (name[0] != "sa")
    image = np.select([atria, labels == 0, labels == 2], [480, body, 110], 500)
    noise = np.random.default_rng(0).normal(0, 12, SIDE)
    return np.abs(ndimage.gaussian_filter(image, 0.6) + noise).astype(np.uint16), labels, points[0, 0]


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def dataset(number, pixels, study="1.2.3", storage=MRImageStorage, **tags):
    file = item(
        SOPClassUID=storage,
        SOPInstanceUID=generate_uid(),
        Modality="MR",
        PatientName="Doe^Jane",
        PatientID=f"HOSP{study[-1]}",
        StudyDate="20190704",
        StudyInstanceUID=study,
        SeriesInstanceUID=f"{study}.{number}",
        SeriesNumber=number,
        SeriesDescription="4CH",
    )
    file.file_meta = FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
    file.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
    file.update(tags)
    return file


def series(number, name, beat_ms=800, frames=FRAMES, **tags):
    """A classic file for each frame of one plane."""
    _, along, down = plane(name)
    files = []
    for frame in range(frames):
        pixels, _, corner = picture(name, frame / frames)
        geometry = {
            "ImageOrientationPatient": np.round([*TO_LPS @ along, *TO_LPS @ down], 8).tolist(),
            "ImagePositionPatient": np.round(TO_LPS @ corner + CENTRE, 6).tolist(),
            "PixelSpacing": [PIXEL_MM, PIXEL_MM],
            "SliceThickness": 6,
            "TriggerTime": round(beat_ms * frame / frames, 3),
            "InstanceNumber": frame + 1,
            "CardiacNumberOfImages": frames,
        }
        files.append(dataset(number, pixels, **geometry | tags))
    return files


def stack(**tags):
    """The short axis as series 1 to 6, each with its own heart rate."""
    return [file for k, level in enumerate(LEVELS) for file in series(k + 1, ("sa", level), 700 + 40 * k, **tags)]


def enhanced(files, number=1):
    """The classic files as one enhanced multi-frame file."""
    first = files[0]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
        PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness)],
    )
    each = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=file.ImagePositionPatient)],
            CardiacSynchronizationSequence=[item(NominalCardiacTriggerDelayTime=float(file.TriggerTime))],
        )
        for file in files
    ]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": each}
    return dataset(number, np.stack([file.pixel_array for file in files]), storage=EnhancedMRImageStorage, **groups)


def save(files, folder):
    """Write the files under names that say nothing, in no order. Returns their paths in the order given."""
    folder.mkdir(parents=True, exist_ok=True)
    start = len(list(folder.iterdir()))
    paths = [folder / f"IM{start + number}" for number in np.random.default_rng(1).permutation(len(files))]
    for file, path in zip(files, paths, strict=True):
        file.save_as(path, enforce_file_format=True)
    return paths


def true_labels(points_ras, fraction):
    return labels_at((points_ras * [-1, -1, 1] - CENTRE) @ TO_LPS, fraction)


@pytest.fixture(scope="session")
def phantom():
    return SimpleNamespace(**globals())
