"""Segmentation against a U-Net of nnU-Net's size."""

import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import nibabel
import numpy as np
import torch
from timing import Versus, cpu_timed
from torch import nn

from cardioform.formats.scans.images import read_images
from cardioform.formats.scans.layouts import VolumeReader
from cardioform.formats.scans.reader import SubjectFiles
from cardioform.runner.execution import Execution
from cardioform.study.hearts.segment import segment, segment_cine

WIDTHS, PATCH = (32, 64, 128, 256, 512, 512), (256, 224)


def stage(inputs, outputs, stride=1):
    def block(inputs, stride):
        return (
            nn.Conv2d(inputs, outputs, 3, stride, 1),
            nn.InstanceNorm2d(outputs, affine=True),
            nn.LeakyReLU(inplace=True),
        )

    return nn.Sequential(*block(inputs, stride), *block(outputs, 1))


class PlainUNet(nn.Module):
    """The 2D network that nnU-Net plans for ACDC. Its speed does not depend on its weights, so it is untrained."""

    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([stage(1, WIDTHS[0]), *(stage(a, b, 2) for a, b in pairwise(WIDTHS))])
        self.grow = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(WIDTHS))
        self.up = nn.ModuleList(stage(2 * width, width) for width in WIDTHS[:-1])
        self.score = nn.Conv2d(WIDTHS[0], 4, 1)

    def forward(self, features):
        skips = [features := down(features) for down in self.down]
        for level in reversed(range(len(self.up))):
            features = self.up[level](torch.cat([self.grow[level](features), skips[level]], 1))
        return self.score(features)


def versus(data):
    path = data / "acdc/training/patient090/patient090_4d.nii.gz"
    cine = read_images(SubjectFiles("", VolumeReader(), {"image_sa": path})).stack
    pair = replace(cine, images=cine.images[[3, 10]], phases={"ED": 0, "ES": 1})
    slices = torch.from_numpy(pair.images.astype(np.float32)).flatten(0, 1)[:, None, None]
    peer = PlainUNet().eval()
    with torch.no_grad():
        patches = [nn.functional.interpolate(piece, PATCH, mode="bilinear") for piece in slices]
        peer(patches[0])
        each = cpu_timed(lambda: [peer(patch) for patch in patches])[1] / len(patches)
    name = f"U-Net of {sum(parameter.numel() for parameter in peer.parameters()) / 1e6:.1f} M weights"
    segment_cine(pair)
    for what, stack in (("a whole cine", cine), ("ED and ES alone", pair)):
        count = np.prod(stack.images.shape[:2])
        yield Versus(f"Segment {what}, {count} slices", cpu_timed(segment_cine, stack)[1], name, each * count)

    with tempfile.TemporaryDirectory() as scratch:
        image, folder = nibabel.load(path), Path(scratch) / "subject"
        frames = np.linspace(0, len(cine.images) - 1, -(-500 // image.shape[2])).round().astype(int)
        folder.mkdir()
        nibabel.save(
            nibabel.Nifti1Image(np.asarray(image.dataobj)[..., frames], None, image.header), folder / "sa.nii.gz"
        )
        seconds, count = (
            cpu_timed(segment, folder, Path(scratch) / "out", execution=Execution(jobs=1))[1],
            len(frames) * image.shape[2],
        )
        yield Versus(f"Segment {count} slices, from file to files", seconds, name, each * count)
