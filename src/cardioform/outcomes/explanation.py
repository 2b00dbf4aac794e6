"""The map, the hearts to show and the morph that go with a method's scores."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.outcomes.eigenmap import FEWEST, Eigenmap, salient
from cardioform.outcomes.evaluation import Explanation
from cardioform.outcomes.features import code_columns
from cardioform.outcomes.hearts import Hearts
from cardioform.outcomes.regions import code_shares
from cardioform.outcomes.regression import used_columns
from cardioform.shape.codes import decode_shells
from cardioform.shape.vae import PointVAE

log = logging.getLogger(__name__)
_HIGHEST, _STOPS = 6, 5


def shares_of(vae: PointVAE) -> np.ndarray | None:
    """`code_shares` of a shape model, or None if its hearts have no LV or are not yet surfaces."""
    if "lv_endo" not in vae.config.surfaces:
        return None
    try:
        return code_shares(partial(decode_shells, vae), vae.config.latent, vae.config.surfaces)
    except CardioformError:
        log.warning("The shape model's hearts are not yet surfaces, so its code cannot be explained by region.")
        return None


def explain(method: str, table: pd.DataFrame, hearts: Hearts, show: Sequence[str]) -> Explanation:
    """From a table, indexed by subject, of the code, `score`, and `new` for those to place on the others' map.

    The hearts kept for pictures are the salient ones, and those to `show` or else those that score highest.
    """
    codes = table[used_columns(table[code_columns(table)])].to_numpy(float)
    old, table = ~table["new"].to_numpy(bool), table.assign(salient=0)
    morph, shown = None, []
    if old.sum() >= FEWEST and codes.size:
        table[["map_x", "map_y"]] = places = Eigenmap(codes[old]).place(codes)
        shown = list(table.index[old][salient(places[old])])
        table.loc[shown, "salient"] = range(1, len(shown) + 1)
        morph = _morph(table[old], hearts.vae())
    ranked = table.dropna(subset="score").sort_values(["new", "score"], ascending=False, kind="stable")
    chosen = [subject for subject in show if subject in table.index] or ranked.index[:_HIGHEST]
    shown = list(dict.fromkeys([*shown, *chosen]))
    shells = np.stack([hearts.shells(subject) for subject in shown]).astype(np.float16)
    table = table.drop(columns=code_columns(table)).rename_axis("subject").reset_index()
    model = hearts.vae().config
    return Explanation(
        table, method, hearts.phases, hearts.surfaces, shown, shells, morph, model.phases, model.surfaces
    )


def _morph(table: pd.DataFrame, vae: PointVAE) -> np.ndarray:
    """The expected heart at even steps from the 5th to the 95th percentile of the score."""
    table = table.dropna(subset="score")
    codes, score = table[code_columns(table)].to_numpy(float), table["score"].to_numpy() - table["score"].mean()
    slope = score @ codes / max(score @ score, 1e-12)
    stops = np.linspace(*np.quantile(score, [0.05, 0.95]), _STOPS)
    return np.stack([decode_shells(vae, codes.mean(axis=0) + stop * slope) for stop in stops]).astype(np.float16)
