"""The options that say how scans are read, segmented and reconstructed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from cardioform.cli.app import Bundle

if TYPE_CHECKING:
    from cardioform.study.hearts.subject import ReconstructionOptions

Input = Annotated[Path, Argument(metavar="INPUT", exists=True, help="One subject, a tree of them, or a manifest CSV.")]
Key = Annotated[
    Path | None,
    Option(dir_okay=False, help="A CSV, outside the output, that links each DICOM study's pseudonym to its PatientID."),
]
Series = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="A table that chooses DICOM series: subject, series_sa, series_2ch..."),
]
Segmenter = Annotated[
    list[str] | None, Option(metavar="MODEL", help="A segmenter in place of the bundled one of its view. May repeat.")
]
Ed = Annotated[Literal["largest", "first"], Option(help="ED in a cine that names none: the largest LV, or the first.")]
Phases = Annotated[Literal["ed-es", "all"], Option(help="Give ED and ES alone, or all frames of a cine alike.")]
LongAxis = Annotated[bool, Option("--long-axis/--no-long-axis", help="Use long-axis views where there are any.")]
_COMPLETION = "A completion network's folder, or the bundled one."


def _reconstruction(
    method: Annotated[
        Literal["completion", "geometric"],
        Option(help="From contours to surfaces: with the network, or with no model."),
    ] = "completion",
    completion: Annotated[str, Option(metavar="MODEL", help=_COMPLETION)] = "bundled:completion",
    mirror: Annotated[
        bool, Option("--mirror", help="Take the input as a mirror image of what its headers say.")
    ] = False,
    ed: Ed = "largest",
    phases: Phases = "ed-es",
    points: Annotated[int, Option(help="Points on each surface.")] = 12_000,
    long_axis: LongAxis = True,
    segmenter: Segmenter = None,
    labels: Annotated[
        str | None,
        Option(help="What the masks' numbers mean: lv=1,myocardium=2,rv=3,scar=4+5.", show_default="by anatomy"),
    ] = None,
    beat: Annotated[bool, Option("--beat/--no-beat", help="Keep the surfaces of every frame of a cine.")] = True,
) -> "ReconstructionOptions":
    from cardioform.study.hearts.subject import ReconstructionOptions

    return ReconstructionOptions(
        method, completion, mirror, ed, phases, points, long_axis, tuple(segmenter or ()), labels, beat
    )


Fitting = Annotated[Any, Bundle(_reconstruction)]
FittingWithModel = Annotated[
    Any, Bundle(_reconstruction, {"completion": Annotated[str, Option("--model", metavar="MODEL", help=_COMPLETION)]})
]
