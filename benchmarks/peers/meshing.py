"""From cloud to ECG, against pyacvd, TetGen and fim-python."""

import numpy as np
import pyvista as pv
from timing import Versus, cpu_timed

from cardioform.anatomy.surface import fit_shells
from cardioform.electrophysiology.conduction import Conduction, Root
from cardioform.electrophysiology.simulation import activate, simulate
from cardioform.meshing.build import SIZE_MM, mesh_heart
from cardioform.meshing.wall import build_wall


def peer_meshing(heart, mesh):
    """The seconds of pyacvd and of TetGen, and TetGen's element count. The wall's surface is given to them free."""
    import pyacvd
    import tetgen

    wall = build_wall(fit_shells(heart.select(["ED"])).at("ED"), 3.0, 1.5)
    image = pv.ImageData(dimensions=wall.grid.shape, origin=wall.grid.origin)
    surface = image.contour([0], np.minimum(wall.depth, -wall.grid.axis(2)).ravel("F")).clean()

    def remesh():
        clustering = pyacvd.Clustering(surface)
        clustering.subdivide(1)
        clustering.cluster(int(surface.area / (SIZE_MM**2 * np.sqrt(3) / 2)))
        return clustering.create_mesh()

    remeshed, remeshing = cpu_timed(remesh)
    if not remeshed.is_manifold:  # TetGen would refuse it, so it fills our surface instead.
        remeshed = pv.PolyData.from_regular_faces(mesh.nodes, mesh.faces).clean()
    filled, filling = cpu_timed(tetgen.TetGen(remeshed).tetrahedralize, switches=f"pq1.414a{SIZE_MM**3 / 4:.3f}Q")
    return remeshing, filling, len(filled[1])


def versus(heart):
    from fimpy.solver import create_fim_solver

    simulate(mesh_heart(heart, 3.0)[0])  # loads the compiled kernels
    (mesh, _), meshing = cpu_timed(mesh_heart, heart)
    ours = meshing + cpu_timed(simulate, mesh)[1]
    # fim-python has no conducting surface, so both solve the wall alone, from roots that fire together.
    roots = {name: Root(root.wall, root.apex_base, root.rotation_deg) for name, root in Conduction().roots.items()}
    (times, nodes), solving = cpu_timed(
        activate, mesh, Conduction(endocardial_cm_s=0, roots=roots), np.ones(len(mesh.tets))
    )
    axes = np.stack([0.67 * mesh.fibre, 0.3 * mesh.sheet, 0.17 * mesh.normal], axis=2)
    solver, preparing = cpu_timed(create_fim_solver, mesh.nodes, mesh.tets, axes @ axes.swapaxes(1, 2), device="cpu")
    theirs, fim = cpu_timed(solver.comp_fim, np.array(list(nodes.values())), np.zeros(len(nodes)))
    gap = f"times differ by {np.abs(times - theirs).mean() / theirs.mean():.3%}"
    yield Versus(f"Eikonal solve, {len(mesh.tets):,} elements", solving, "fim-python", fim, gap)
    remeshing, filling, count = peer_meshing(heart, mesh)
    chain = remeshing + filling + (preparing + fim) * min(count / len(mesh.tets), 1)
    yield Versus("Cloud to ECG", ours, "pyacvd, TetGen and fim-python", chain, f"TetGen makes {count:,} elements")
