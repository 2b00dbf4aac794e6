"""Training a segmenter, with or without a critic of its masks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cardioform.anatomy.cine import LabelledImages
from cardioform.nets.training import Hooks, Schedule, Trained, train
from cardioform.segmentation.examples import Examples
from cardioform.segmentation.network import Segmenter

_WEIGHT = 0.05  # of the critic's loss
BATCH = 12


class Critic(nn.Sequential):
    """Scores patches of a mask over its image."""

    def __init__(self) -> None:
        super().__init__(
            *(nn.Conv2d(5, 16, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(16, 32, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(32, 48, 4, 2, 1), nn.LeakyReLU(0.2)),
            nn.Conv2d(48, 1, 3),
        )

    def loss(self, images: Tensor, chances: Tensor, shares: Tensor) -> Tensor:
        """Both players' losses in one sum. Each term's gradient reaches only its own player."""
        found, true = (torch.cat([images[:, 1:2], masks], 1) for masks in (chances, shares))
        frozen = {name: parameter.detach() for name, parameter in self.named_parameters()}
        fooling = functional.softplus(-torch.func.functional_call(self, frozen, found)).mean()
        telling = functional.softplus(self(found.detach())).mean() + functional.softplus(-self(true)).mean()
        return _WEIGHT * (fooling + telling)


def schedule(steps: int, learning_rate: float, seed: int) -> Schedule:
    return Schedule(
        steps,
        learning_rate,
        final_rate=0.01,
        warmup_steps=min(200, steps // 10),
        weight_decay=0.05,
        clip_norm=2.0,
        validate_every=max(1, min(1000, steps // 4)),
        seed=seed,
    )


def segmentation_loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Cross-entropy plus one minus the soft Dice of the three structures, pooled over the batch."""
    logs = functional.log_softmax(logits, 1)
    chances = logs.exp()
    dice = (2 * (chances * shares).sum((0, 2, 3)) + 1) / ((chances + shares).sum((0, 2, 3)) + 1)
    return 1 - dice[1:].mean() - (logs * shares).sum(1).mean()


def fit_segmenter(
    model: Segmenter,
    scans: Sequence[LabelledImages],
    held_out: Sequence[LabelledImages],
    plan: Schedule,
    hooks: Hooks | None = None,
    adversarial: bool = False,
) -> Trained:
    """Train `model` in place, and keep the weights with the best mean Dice on `held_out`."""
    device = next(model.parameters()).device
    examples = Examples(scans, model.architecture)
    checks = Examples(held_out, model.architecture)
    critic = Critic().to(device) if adversarial else None

    def loss(batch: tuple[Tensor, Tensor], step: int) -> Tensor:
        images, shares = (tensor.to(device) for tensor in batch)
        logits = model(images)
        return segmentation_loss(logits, shares) + (critic.loss(images, logits.softmax(1), shares) if critic else 0)

    @torch.no_grad()
    def validate() -> float:
        scores = []
        for images, shares in map(checks.plain, checks.stacks):
            found, truth = model(images.to(device)).max(1).indices.cpu(), shares.max(1).indices
            for label in truth.unique()[1:]:
                a, b = found == label, truth == label
                scores.append(float(2 * (a & b).sum() / (a.sum() + b.sum())))
        return 1 - float(np.mean(scores))

    players = nn.ModuleList([model, critic]) if critic else model
    return train(players, lambda rng: examples.batch(rng, BATCH), loss, plan, validate, hooks)
