import numpy as np
import pytest
import pyvista as pv

from cardioform.anatomy.elements import unit
from cardioform.electrophysiology.cell import Drug, action_potential
from cardioform.electrophysiology.lead_field import Conductor
from cardioform.electrophysiology.potentials import beat_mv, node_areas, node_weights

RADIUS = 120


def sphere(radius):
    surface = pv.Icosphere(radius=radius, nsub=4)
    return np.array(surface.points, float), surface.regular_faces


@pytest.mark.parametrize("off_centre", [0, 60, 95])
def test_a_dipole_in_a_sphere_has_its_analytic_potential(off_centre):
    place = off_centre * np.array([[0.6, 0, 0.8]])
    skin = RADIUS * unit(np.random.default_rng(0).normal(size=(300, 3)))
    found = Conductor.within(*sphere(RADIUS), place).potentials(skin, np.repeat(place, 3, axis=0), np.eye(3))
    away = skin - place
    distance = np.linalg.norm(away, axis=1, keepdims=True)
    image = (skin / RADIUS + away / distance) / (RADIUS * (RADIUS + distance) - skin @ place.T)
    expected = (2 * away / distance**3 + image) / (4 * np.pi)
    assert (np.linalg.norm(found - expected, axis=0) < 0.02 * np.linalg.norm(expected, axis=0)).all()


def test_a_plane_front_in_a_ball_is_a_disc_of_dipoles():
    nodes, faces = sphere(15)
    used, areas = node_areas(nodes, faces)
    weights = node_weights(Conductor.within(*sphere(RADIUS), nodes), np.array([[RADIUS, 0.0, 0]]), nodes[used], areas)
    times = 10 + (nodes[used, 0] + 15) / 1.5
    (trace,) = beat_mv(weights, times, np.full(len(used), 270.0), action_potential(60, Drug()), 0.5, 10)
    assert trace[20] == pytest.approx(3 * np.pi * 15**2 / (4 * np.pi * RADIUS**2), rel=0.04)
    # With one duration everywhere, T undoes the area of the QRS complex exactly.
    assert abs(trace.sum()) < 0.01 * trace[:35].sum()
    assert np.abs(trace[[0, -1]]).max() < 1e-3 * trace[20]
