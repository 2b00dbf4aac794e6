"""Speed and memory from cloud to ECG, against pyacvd, TetGen and fim-python, on one thread and in CPU time.

python benchmarks/simulation_speed.py COHORT SUBJECT [--peers] [--sizes 1.5 1 0.7 0.4]

The peers are not dependencies: pip install pyacvd tetgen fim-python.
"""

import argparse
import resource
import time

import numpy as np
import pyvista as pv

from cardioform.anatomy.surface import fit_shells
from cardioform.electrophysiology.activation import activate
from cardioform.electrophysiology.conduction import Conduction, Root
from cardioform.electrophysiology.simulation import simulate
from cardioform.formats.cohort import read_cohort
from cardioform.meshing.build import SIZE_MM, mesh_heart
from cardioform.meshing.wall import build_wall


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def scaling(heart, sizes):
    print("size_mm  elements  mesh_s  simulate_s  us_per_element  peak_gb  qrs_ms  dihedral_deg")
    for size in sorted(sizes, reverse=True):
        (mesh, measures), meshing = timed(mesh_heart, heart, size)
        result, simulating = timed(simulate, mesh)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(
            f"{size:7} {len(mesh.tets):9} {meshing:7.2f} {simulating:11.2f}",
            f"{1e6 * (meshing + simulating) / len(mesh.tets):15.2f} {peak:8.2f} {result.qrs_ms:7.1f} ",
            f"{measures['min_dihedral_deg']:.0f} to {measures['max_dihedral_deg']:.0f}",
            flush=True,
        )
        del mesh, result


def peer_meshing(heart, mesh):
    """The seconds of pyacvd and of TetGen, and TetGen's element count. The wall's surface is given to them free."""
    import pyacvd
    import tetgen

    wall = build_wall(fit_shells(heart.select(["ED"]))[0], 3.0, 1.5)
    image = pv.ImageData(dimensions=wall.grid.shape, origin=wall.grid.origin)
    surface = image.contour([0], np.minimum(wall.depth, -wall.grid.axis(2)).ravel("F")).clean()

    def remesh():
        clustering = pyacvd.Clustering(surface)
        clustering.subdivide(1)
        clustering.cluster(int(surface.area / (SIZE_MM**2 * np.sqrt(3) / 2)))
        return clustering.create_mesh()

    remeshed, remeshing = timed(remesh)
    if not remeshed.is_manifold:
        print("pyacvd's surface is not a manifold, so TetGen fills Cardioform's.")
        remeshed = pv.PolyData.from_regular_faces(mesh.nodes, mesh.faces).clean()
    filled, filling = timed(tetgen.TetGen(remeshed).tetrahedralize, switches=f"pq1.414a{SIZE_MM**3 / 4:.3f}Q")
    return remeshing, filling, len(filled[1])


def peers(heart):
    from fimpy.solver import create_fim_solver

    (mesh, _), meshing = timed(mesh_heart, heart)
    ours = meshing + timed(simulate, mesh)[1]
    # fim-python has no conducting surface, so both solve the wall alone, from roots that fire together.
    roots = {name: Root(root.wall, root.apex_base, root.rotation_deg) for name, root in Conduction().roots.items()}
    (times, nodes), solving = timed(
        activate, mesh, Conduction(endocardial_cm_s=0, roots=roots), np.ones(len(mesh.tets))
    )
    axes = np.stack([0.67 * mesh.fibre, 0.3 * mesh.sheet, 0.17 * mesh.normal], axis=2)
    solver, preparing = timed(create_fim_solver, mesh.nodes, mesh.tets, axes @ axes.swapaxes(1, 2), device="cpu")
    theirs, fim = timed(solver.comp_fim, np.array(list(nodes.values())), np.zeros(len(nodes)))
    print(
        f"Eikonal: {solving:.2f} s, fim-python {fim:.1f} s (and {preparing:.1f} s to set up): {fim / solving:.0f} times"
    )
    gap = np.abs(times - theirs)
    print(
        f"Mean difference {gap.mean():.3f} ms, {gap.mean() / theirs.mean():.3%} of the mean; largest {gap.max():.2f} ms"
    )
    remeshing, filling, count = peer_meshing(heart, mesh)
    chain = remeshing + filling + (preparing + fim) * min(count / len(mesh.tets), 1)
    print(f"pyacvd {remeshing:.1f} s; TetGen {filling:.1f} s for {count} elements, against our {len(mesh.tets)}")
    print(f"Cloud to ECG: {ours:.2f} s; the peers' three steps {chain:.1f} s: {chain / ours:.0f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort")
    parser.add_argument("subject")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--sizes", type=float, nargs="+", default=[SIZE_MM])
    options = parser.parse_args()
    heart = read_cohort(options.cohort).heart(options.subject)
    simulate(mesh_heart(heart, 3.0)[0])  # loads the compiled kernels
    scaling(heart, options.sizes)
    if options.peers:
        peers(heart)
