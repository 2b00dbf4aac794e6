"""A person's corrections, brought into a heart whose segmenter's masks were fitted as one motion.

Masks that are fitted as drawn give other volumes than that motion does, by several points of EF. So a switch of method
would let one painted pixel change every measure. Here the surfaces go where the person drew them only as far as the
corrections moved them, and stay as they were in all other places and frames.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from cardioform.anatomy.frame import rim_plane, transform
from cardioform.anatomy.phases import PHASES, Phase, frame_name
from cardioform.anatomy.separate import separate
from cardioform.anatomy.shell import Shells, normals
from cardioform.reconstruction.fitting import Reconstruction, framed
from cardioform.reconstruction.valves import ended

_MOVED_MM = (0.25, 1.0)
"""A vertex that the corrections move by less than the first stays. From the second on, it follows them."""
_REDRAWN_MM = (2.0, 5.0)
"""Between these, a touch turns into a new outline, on which the surface then lies."""
FEW_POINTS = 500
"""Enough for a fit of which only the shells are used."""


def amended(
    ours: Reconstruction,
    drawn: tuple[Reconstruction, Reconstruction] | None,
    changed: Collection[tuple[str, str]],
    planes: Collection[int],
    events: Mapping[str, int | None],
    points: int,
    all_phases: bool,
) -> Reconstruction | None:
    """`ours`, with ED and ES at the frames in `events`, and with what was corrected in its masks.

    `drawn` are the masks before and after the corrections, each fitted as drawn. `changed` are the phases and surfaces
    that differ, and `planes` their planes. None if the fits differ in their views or surfaces, since there is then no
    telling what the corrections alone did.
    """
    if (shells := _with_events(ours.shells, events)) is None:
        return None
    poses, values, last = ours.poses.copy(), dict(ours.values), drawn[1] if drawn else ours
    if drawn:
        if len({(fit.values["views"], fit.shells.surfaces, len(fit.poses)) for fit in (ours, *drawn)}) > 1:
            return None
        to_ours = [np.linalg.solve(ours.heart.to_source, fit.heart.to_source) for fit in drawn]
        old, new = (
            replace(fit.shells, vertices=transform(to, fit.shells.vertices))
            for to, fit in zip(to_ours, drawn, strict=True)
        )
        if any(len({each.has(*place) for each in (shells, old, new)}) > 1 for place in changed):
            return None
        shells = _moved(shells, old, new, [place for place in changed if shells.has(*place)])
        poses[list(planes)], values["fit_mm"] = to_ours[1] @ last.poses[list(planes)], last.values["fit_mm"]
    # The new shells are checked afresh.
    of_shells = framed(last.shells, np.eye(4), poses, {}, [], FEW_POINTS, False).warnings
    warnings = [warning for warning in last.warnings if warning not in of_shells]
    return framed(shells, ours.heart.to_source, poses, values, warnings, points, all_phases)


def _with_events(shells: Shells, events: Mapping[str, int | None]) -> Shells | None:
    """None if the beat lacks one of those frames, or a surface there."""
    if len(shells.phases) <= len(PHASES):
        return shells if {p.event: p.frame for p in map(Phase.of, shells.phases)} == events else None
    names = {frame: event for event, frame in events.items()}
    if not all(shells.has(frame_name(frame or 0), surface) for frame in names for surface in shells.surfaces):
        return None
    phases = tuple(Phase(p, p.frame, p.time_ms, names.get(p.frame)) for p in map(Phase.of, shells.phases))
    return replace(shells, phases=phases)


def _moved(shells: Shells, old: Shells, new: Shells, places: Collection[tuple[str, str]]) -> Shells:
    shells, phases = replace(shells, vertices=shells.vertices.copy()), set()
    for place in places:
        before, after = old[place], new[place]
        centre, up = rim_plane(before)
        if same_base := np.abs((after[-1] - centre) @ up).max() < _MOVED_MM[1]:  # It then stays ours.
            before, after = (ended(shell, rim_plane(shells[place])) for shell in (before, after))
        moved_mm = np.linalg.norm(after - before, axis=-1, keepdims=True)
        if (share := np.interp(moved_mm, _MOVED_MM, (0, 1))).any():
            move, outward = after - shells[place], normals(before)
            if same_base:  # Ours lay a little off the masks, but must not move against a touch, or further than it.
                asked, given = ((step * outward).sum(axis=-1, keepdims=True) for step in (after - before, move))
                excess = given - np.clip(given, np.minimum(asked, 0), np.maximum(asked, 0))
                move -= excess * outward * np.interp(moved_mm, _REDRAWN_MM, (1, 0))
            blend = shells[place] + share * move
            shells[place][:] = ended(blend, rim_plane(blend))
            phases.add(place[0])
    for phase in phases:
        shells.vertices[shells.position(phase, "lv_endo")[0]] = separate(shells.select([phase])).vertices[0]
    return shells
