"""Open one of our XDMF meshes in DOLFINx, and solve Laplace's equation from the endocardium to the epicardium.

micromamba create -p ./fenics -c conda-forge fenics-dolfinx h5py
./fenics/bin/python benchmarks/peers/fenics.py MESHES/SUBJECT.xdmf

It needs DOLFINx, and not Cardioform. The same problem gives our `uvc_rho`, so the two are compared.
"""

import sys
from pathlib import Path

import dolfinx
import h5py
import numpy as np
import ufl
from dolfinx import fem, io
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

path = Path(sys.argv[1])
with io.XDMFFile(MPI.COMM_WORLD, path, "r") as file:
    mesh = file.read_mesh()
    regions = file.read_meshtags(mesh, "mesh")
mesh.topology.create_connectivity(2, 3)
with io.XDMFFile(MPI.COMM_WORLD, path.with_name(f"{path.stem}_facets.xdmf"), "r") as file:
    facets = file.read_meshtags(mesh, "facets")
space = fem.functionspace(mesh, ("Lagrange", 1))
fibre = fem.Function(fem.functionspace(mesh, ("DG", 0, (3,))))
with h5py.File(path.with_suffix(".h5")) as arrays:
    fibre.x.array[:] = arrays["elements/fibre"][()][mesh.topology.original_cell_index].ravel()
    source = np.empty(len(mesh.geometry.x), int)
    source[space.dofmap.list] = mesh.geometry.input_global_indices[mesh.geometry.dofmaps[0]]
    ours, free_wall = (arrays[f"nodes/{name}"][()][source] for name in ("uvc_rho", "ventricle"))

epi, lv, rv = (fem.locate_dofs_topological(space, 2, facets.find(tag)) for tag in (2, 3, 4))
inner, outer = np.union1d(lv, rv[free_wall[rv] == 1]), np.union1d(epi, rv[free_wall[rv] == 0])
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)


def solve(low, high):
    return LinearProblem(
        ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx,
        fem.Constant(mesh, 0.0) * v * ufl.dx,
        bcs=[fem.dirichletbc(0.0, low, space), fem.dirichletbc(1.0, high, space)],
        petsc_options={"ksp_type": "cg", "pc_type": "jacobi", "ksp_rtol": 1e-9},
        petsc_options_prefix="laplace",
    ).solve()


def integral(form):
    return fem.assemble_scalar(fem.form(form))


plain, depth = solve(lv, epi).x.array, solve(inner, outer)
across = integral(abs(ufl.dot(fibre, ufl.grad(depth))) * ufl.dx) / integral(ufl.sqrt(ufl.grad(depth) ** 2) * ufl.dx)
print(f"DOLFINx {dolfinx.__version__}: {len(regions.values):,} elements in regions {np.unique(regions.values)}")
print(f"{len(facets.values):,} facets tagged {np.unique(facets.values)}")
print(f"From the LV's endocardium to the epicardium, the solution runs from {plain.min():.3f} to {plain.max():.3f}")
print(f"uvc_rho differs from DOLFINx's by {np.abs(depth.x.array - ours).max():.4f} at most")
print(f"The fibres leave its level surfaces by {np.degrees(np.arcsin(across)):.1f} degrees on average")
