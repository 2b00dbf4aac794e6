"""Speed and memory from cloud to ECG as the elements shrink, in CPU time.

python benchmarks/simulation_speed.py COHORT SUBJECT [--sizes 1.5 1 0.7 0.4]
"""

import argparse
import resource

from timing import cpu_timed

from cardioform.electrophysiology.simulation import simulate
from cardioform.formats.folders.cohort import read_cohort
from cardioform.meshing.build import SIZE_MM, mesh_heart


def scaling(heart, sizes):
    print("size_mm  elements  mesh_s  simulate_s  us_per_element  peak_gb  qrs_ms  dihedral_deg")
    for size in sorted(sizes, reverse=True):
        (mesh, measures), meshing = cpu_timed(mesh_heart, heart, size)
        result, simulating = cpu_timed(simulate, mesh)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(
            f"{size:7} {len(mesh.tets):9} {meshing:7.2f} {simulating:11.2f}",
            f"{1e6 * (meshing + simulating) / len(mesh.tets):15.2f} {peak:8.2f} {result.qrs_ms:7.1f} ",
            f"{measures['min_dihedral_deg']:.0f} to {measures['max_dihedral_deg']:.0f}",
            flush=True,
        )
        del mesh, result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort")
    parser.add_argument("subject")
    parser.add_argument("--sizes", type=float, nargs="+", default=[SIZE_MM])
    options = parser.parse_args()
    heart = read_cohort(options.cohort).heart(options.subject)
    simulate(mesh_heart(heart, 3.0)[0])  # loads the compiled kernels
    scaling(heart, options.sizes)
