"""The time to save a painted heart at 300 dpi with no display, against Matplotlib's own 3D axes.

python benchmarks/figures.py
"""

import io
import time

import numpy as np
from matplotlib.figure import Figure

import cardioform as cf
from cardioform.anatomy.shell import FACES, heart_from_shells
from cardioform.synthetic.ideal import ideal_shells


def peer(nodes: np.ndarray, faces: np.ndarray) -> Figure:
    """Triangles coloured by height, with no light, in a panel of the same size."""
    figure = Figure((3.4, 3.4))
    axes = figure.add_axes((0, 0, 1, 1), projection="3d")
    figure.colorbar(axes.plot_trisurf(*nodes.T, triangles=faces, cmap="viridis"), cax=axes.inset_axes((1, 0, 0.04, 1)))
    axes.set_axis_off()
    return figure


def seconds(draw) -> float:
    """The least CPU time of three."""
    times = []
    for _ in range(3):
        started = time.process_time()
        draw().savefig(io.BytesIO(), dpi=300, bbox_inches="tight")
        times.append(time.process_time() - started)
    return min(times)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    shells = cf.Shells(ideal_shells(rng))
    vertices = shells.vertices[0].reshape(3, -1, 3)
    cases = {
        "surfaces": (
            shells,
            lambda points: points[..., 2],
            np.vstack(vertices),
            np.vstack([FACES + n * vertices.shape[1] for n in range(3)]),
        )
    }
    for size_mm in (1.5, 0.7):
        mesh = cf.mesh_heart(heart_from_shells(shells, rng), size_mm)[0]
        cases[f"mesh of {size_mm} mm"] = (mesh, mesh.nodes[:, 2], mesh.nodes, mesh.faces)
    for name, (item, values, nodes, faces) in cases.items():
        ours, theirs = seconds(lambda: item.plot(values)), seconds(lambda: peer(nodes, faces))  # noqa: B023
        print(f"{name}, {len(faces):,} triangles: {ours:.2f} s, Matplotlib {theirs:.2f} s, ratio {theirs / ours:.1f}")
