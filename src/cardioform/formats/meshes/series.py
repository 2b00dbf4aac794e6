"""ParaView's .pvd file, which plays other files in order of time."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from cardioform.formats.atomic import atomic


class Step(NamedTuple):
    time: float
    part: int
    """The same at every time for one surface."""
    name: str
    path: Path
    """A VTK XML file, in or below the folder of the series."""


def write_series(steps: Iterable[Step], path: Path) -> None:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1", byte_order="LittleEndian")
    collection = ElementTree.SubElement(root, "Collection")
    for step in steps:
        file = step.path.relative_to(path.parent).as_posix()
        ElementTree.SubElement(
            collection, "DataSet", timestep=f"{step.time:g}", part=str(step.part), name=step.name, file=file
        )
    ElementTree.indent(root)
    with atomic(path) as partial:
        ElementTree.ElementTree(root).write(partial, "utf-8", xml_declaration=True)
