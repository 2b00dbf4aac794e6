"""What some methods need of the subjects beyond a row of features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cardioform.anatomy.heart import Heart
from cardioform.anatomy.slices import Slice

if TYPE_CHECKING:
    from cardioform.shape.vae import PointVAE


@dataclass(frozen=True, eq=False)
class Hearts:
    """Fetches each subject's data when asked, so that a cohort need not fit in memory."""

    phases: tuple[str, ...]
    surfaces: tuple[str, ...]
    heart: Callable[[str], Heart]
    shells: Callable[[str], np.ndarray]
    slices: Callable[[str], list[Slice]]
    vae: Callable[[], "PointVAE"]
    """The shape model whose codes are among the features. It must not be changed."""
    device: str | None = None
