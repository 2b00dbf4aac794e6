"""Closed surfaces, as a viewer exports them from masks, filled again as volumes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cardioform.errors import CardioformError
from cardioform.formats.scans.volumes import Volume

_VOXEL_MM = 1.0
_ACROSS_MM = (30, 300)


def is_closed(mesh: Any) -> bool:
    return (
        bool(len(mesh.faces))
        and mesh.clean()
        .extract_feature_edges(feature_edges=False, manifold_edges=False, non_manifold_edges=False)
        .n_cells
        == 0
    )


def filled(meshes: Mapping[str, Any]) -> dict[str, Volume]:
    """What each closed mesh encloses, all on one grid."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

    points = np.concatenate([mesh.points for mesh in meshes.values()])
    if not _ACROSS_MM[0] <= (across := np.ptp(points, axis=0).max()) <= _ACROSS_MM[1]:
        raise CardioformError(f"The surfaces are {across:.3g} mm across, which is implausible. Check their units.")
    to_world = np.diag([_VOXEL_MM] * 3 + [1])
    to_world[:3, 3] = points.min(axis=0) - 2.37 * _VOXEL_MM  # An odd offset keeps voxels off the flat faces.
    shape = np.ceil(np.ptp(points, axis=0) / _VOXEL_MM).astype(int) + 6
    volumes = {}
    for role, mesh in meshes.items():
        stencil, image = vtkPolyDataToImageStencil(), vtkImageStencilToImage()
        stencil.SetInputData(mesh.clean().triangulate())
        stencil.SetOutputOrigin(*to_world[:3, 3])
        stencil.SetOutputSpacing(*[_VOXEL_MM] * 3)
        stencil.SetOutputWholeExtent(0, shape[0] - 1, 0, shape[1] - 1, 0, shape[2] - 1)
        image.SetInputConnection(stencil.GetOutputPort())
        image.Update()
        data = vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()).reshape(shape[::-1]).T > 0
        volumes[role] = Volume(data[..., None].view(np.uint8), to_world, to_world, "mesh", (0, 1, 2))
    return volumes
