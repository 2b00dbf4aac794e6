"""The default shape model's encoder and loss, against formulas."""

import numpy as np
import pytest
import torch

from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.shell import RINGS, SPOKES
from cardioform.shape import smooth
from cardioform.shape.anchor_encoder import AnchorEncoder


def hemispheres(radii_mm):
    """Without the apex, which has no normal."""
    down, around = np.linspace(0, np.pi / 2, RINGS)[:, None], np.linspace(0, 2 * np.pi, SPOKES, endpoint=False)
    unit = np.stack(
        np.broadcast_arrays(np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), -np.cos(down)), -1
    )
    return torch.tensor(np.array(radii_mm)[None, :, :, None, None, None] * unit[1:])


def test_a_thicker_wall_and_a_weaker_rv_cost_what_the_formulas_say():
    wanted = hemispheres([[30, 38, 30], [20, 32, 20]])
    assert smooth.clinical_error(wanted, wanted, SURFACES) == 0
    thicker = smooth.clinical_error(hemispheres([[30, 38, 30], [20, 34, 20]]), wanted, SURFACES)
    assert thicker == pytest.approx(smooth.WALL * 2 / 2 + smooth.THICKENING * 2, rel=0.01)
    weaker = smooth.clinical_error(hemispheres([[30, 38, 30], [20, 32, 25]]), wanted, SURFACES)
    assert weaker == pytest.approx(smooth.EJECTION * (25**3 - 20**3) / 30**3, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_anchors_follow_a_cloud_as_it_moves_and_stretches(seed):
    torch.manual_seed(seed)
    encoder, sphere = (
        AnchorEncoder(12, (8, 8), [1], 4),
        torch.nn.functional.normalize(torch.randn(1, 1, 4000, 3), dim=3),
    )
    encoder.place_anchors(sphere[0].numpy())
    means = encoder.pooled(sphere).view(-1, 3)
    assert means.norm(dim=1) == pytest.approx(1, abs=0.06)
    stretch, shift = 20 + 20 * torch.rand(3), 10 * torch.randn(3)
    assert torch.allclose(encoder.pooled(sphere * stretch + shift).view(-1, 3), means * stretch + shift, atol=0.01)
