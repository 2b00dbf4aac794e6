"""The Chamfer distance, against the fastest k-d tree."""

from timing import Versus, cpu_timed

from cardioform import chamfer_mm, decode, encode, load_vae


def versus(heart):
    from pykdtree.kdtree import KDTree

    def by_trees(a, b):
        return (KDTree(a).query(b)[0].mean() + KDTree(b).query(a)[0].mean()) / 2

    model = load_vae()
    clouds = [each.points.reshape(-1, *heart.points.shape[2:]) for each in (heart, decode(model, encode(model, heart)))]
    (ours, ours_s), (theirs, theirs_s) = (
        cpu_timed(lambda distance=distance: [sum(map(distance, *clouds)) for _ in range(10)])
        for distance in (chamfer_mm, by_trees)
    )
    yield Versus(
        "Chamfer distance of a heart",
        ours_s / 10,
        "pykdtree",
        theirs_s / 10,
        f"differs by {abs(ours[0] - theirs[0]):.0e} mm",
    )
