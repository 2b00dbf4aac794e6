"""XDMF for FEniCS: a file of tetrahedra and a file of tagged facets, each with its arrays in an HDF5 file."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from cardioform.anatomy.tetmesh import TetMesh
from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.meshes.arrays import Arrays, named_arrays, restored_mesh

_CELLS = {3: "Triangle", 4: "Tetrahedron"}
_CENTRES = {"elements": "Cell", "nodes": "Node"}
_NUMBERS = {"f": "Float", "i": "Int", "u": "UInt"}


def write_xdmf(mesh: TetMesh, path: Path, of_nodes: Arrays | None = None, of_elements: Arrays | None = None) -> None:
    """Write the mesh with all its fields, and any further ones."""
    if ":" in path.name:
        raise CardioformError(f"XDMF cannot refer to a file with a colon in its name, such as {path.name}. Rename it.")
    own_nodes, own_elements, matrices = named_arrays(mesh)
    fields = {"elements": own_elements | dict(of_elements or {}), "nodes": own_nodes | dict(of_nodes or {})}
    _write_grid(path, "mesh", {"nodes": mesh.nodes, "cells": mesh.tets} | matrices, fields)
    facets, tags = path.with_name(f"{path.stem}_facets.xdmf"), {"elements": {"surface": mesh.face_surface}}
    _write_grid(facets, "facets", {"nodes": mesh.nodes, "cells": mesh.faces}, tags)


def read_xdmf(path: Path) -> TetMesh:
    """A mesh as `write_xdmf` left it."""
    import h5py

    heavy = path.with_suffix(".h5")
    try:
        with h5py.File(heavy) as file:
            whole, of_nodes, of_elements = (
                {name: values[()] for name, values in file[group].items()} for group in ("mesh", "nodes", "elements")
            )
        for arrays, names in ((of_nodes, ("surface", "ventricle")), (of_elements, ("region", "aha"))):
            arrays |= {name: arrays[name].astype(np.uint8) for name in names}
        mesh = restored_mesh(whole["nodes"], whole["cells"], of_nodes, of_elements, whole)
    except (OSError, KeyError):
        mesh = None
    if mesh is None:
        raise CardioformError(
            f"{heavy.name} is missing, damaged, or not as Cardioform wrote it. Give a mesh of your own as .vtu."
        )
    return mesh


def _write_grid(path: Path, name: str, whole: Arrays, fields: Mapping[str, Arrays]) -> None:
    """DOLFINx looks for the arrays only in the HDF5 file of the same name, and takes the first field as the tags."""
    import h5py

    heavy, root = path.with_suffix(".h5"), ElementTree.Element("Xdmf", Version="3.0")
    grid = ElementTree.SubElement(ElementTree.SubElement(root, "Domain"), "Grid", Name=name, GridType="Uniform")
    count, corners = whole["cells"].shape
    topology = {"TopologyType": _CELLS[corners], "NumberOfElements": str(count), "NodesPerElement": str(corners)}
    parents = {
        "mesh/cells": ElementTree.SubElement(grid, "Topology", topology),
        "mesh/nodes": ElementTree.SubElement(grid, "Geometry", GeometryType="XYZ"),
    }
    with atomic(heavy) as partial, partial.open("w+b") as stream, h5py.File(stream, "w") as file:
        for group, arrays in {"mesh": whole, **fields}.items():
            for array, values in arrays.items():
                # FEniCS reads tags as 32-bit integers.
                file[f"{group}/{array}"] = values.astype(np.int32) if values.dtype.itemsize == 1 else values
                if group in _CENTRES:
                    shape = "Scalar" if values.ndim == 1 else "Vector"
                    about = {"Name": array, "AttributeType": shape, "Center": _CENTRES[group]}
                    parents[f"{group}/{array}"] = ElementTree.SubElement(grid, "Attribute", about)
        for key, parent in parents.items():
            data = file[key]
            about = {"DataType": _NUMBERS[data.dtype.kind], "Precision": str(data.dtype.itemsize), "Format": "HDF"}
            item = ElementTree.SubElement(parent, "DataItem", about, Dimensions=" ".join(map(str, data.shape)))
            item.text = f"{heavy.name}:/{key}"
    ElementTree.indent(root)
    with atomic(path) as partial:
        ElementTree.ElementTree(root).write(partial, "utf-8", xml_declaration=True)
