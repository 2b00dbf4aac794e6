import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import KDTree

from cardioform.anatomy.neighbours import nearest


@pytest.mark.parametrize("seed", range(20))
def test_distances_are_those_of_a_kd_tree_for_any_sizes_spreads_and_offsets(seed):
    rng = np.random.default_rng(seed)
    points, queries = (
        (rng.normal(size=(int(10 ** rng.uniform(0, 3.7)), 3)) * 10 ** rng.uniform(-2, 2, 3) + rng.normal(0, 30, 3))
        for _ in range(2)
    )
    points, queries = points.astype(np.float32), queries.astype(np.float32)
    distance, index = nearest(points, queries)
    assert distance == pytest.approx(KDTree(points).query(queries)[0], rel=1e-5)
    assert distance == pytest.approx(np.linalg.norm(points[index] - queries, axis=1), rel=1e-5)


def test_repeated_points_an_outlier_and_no_queries_are_handled():
    points = np.vstack([np.zeros((500, 3)), [[1, 0, 0]], [[1e6, 0, 0]]])
    distance, index = nearest(points, np.array([[0.9, 0, 0], [0, 0, 2], [9e5, 0, 0]]))
    assert distance == pytest.approx([0.1, 2, 1e5])
    assert index[0] == 500 and index[1] < 500 and index[2] == 501
    assert nearest(points, np.empty((0, 3)))[0].shape == (0,)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_points_that_are_not_numbers_still_give_indices_within_the_cloud():
    points = np.random.default_rng(0).normal(size=(100, 3))
    points[::7] = np.nan
    assert set(nearest(points, points)[1]) <= set(range(100))


def test_an_empty_cloud_is_refused():
    with pytest.raises(ValueError, match="shape"):
        nearest(np.empty((0, 3)), np.zeros((1, 3)))


clouds = arrays(np.float32, st.tuples(st.integers(1, 150), st.just(3)), elements=st.floats(-200, 200, width=32))


@given(clouds, clouds)
def test_any_clouds_give_the_distances_of_brute_force(points, queries):
    apart = np.linalg.norm(queries[:, None].astype(float) - points, axis=2)
    distance, index = nearest(points, queries)
    assert distance == pytest.approx(apart.min(axis=1), rel=1e-5, abs=1e-4)
    assert apart[np.arange(len(queries)), index] == pytest.approx(distance, rel=1e-5, abs=1e-4)
