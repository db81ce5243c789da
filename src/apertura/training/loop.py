"""The training loop. It reads packed arrays, and runs on whatever Accelerate provides."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim import Optimizer

from apertura.errors import InputError
from apertura.methods.network import UnrolledNetwork
from apertura.methods.solver import Sensing
from apertura.methods.storage import load_network, save_network
from apertura.outputs import staged
from apertura.training.checkpoints import load_checkpoint, save_checkpoint
from apertura.training.config import Loss, Optimiser, TrainingConfig
from apertura.training.mtf_loss import MTFLoss
from apertura.training.samples import Batch, Sampler

IMAGES = "images.safetensors"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
LOG = "log.jsonl"

MAX_GRADIENT = 0.03  # about twice the usual norm
RIM_PX = 3  # left out of the loss: crops wrap around here, which real scenes never do

Record = dict[str, Any]


def run(
    config: TrainingConfig,
    folder: Path,
    accelerator: Accelerator,
    start_from: Path | None,
    report: Callable[[Record], None],
) -> list[Record]:
    """Train on the images packed in `folder`, from its checkpoint if it has one."""
    torch.manual_seed(config.seed)
    network = load_network(start_from) if start_from else UnrolledNetwork(config.network)
    network.to(accelerator.device)
    optimisers = _optimisers(network, config.optimiser)
    log: list[Record] = []
    if (folder / CHECKPOINT).exists():
        log = load_checkpoint(folder / CHECKPOINT, network, optimisers)["log"]
    done, seconds = (log[-1]["step"], log[-1]["seconds"]) if log else (0, 0.0)

    parallel = accelerator.prepare(network)
    sampler = Sampler(folder / IMAGES, config.data, validation=False)
    held_out = Sampler(folder / IMAGES, config.data, validation=True)
    started, losses = time.monotonic() - seconds, []
    for step in range(done + 1, config.steps + 1):
        # Seeding by the step is what lets a resumed run repeat an unbroken one.
        batch = sampler.batch([config.seed, step, 0], accelerator.process_index)
        loss = _loss(*_restore(parallel, batch.to(accelerator.device)), config.loss)
        accelerator.backward(loss)
        if not nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT).isfinite():
            raise InputError(f"Training diverged at step {step}. Lower learning_rate and resume.")
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(step, config)
            optimiser.step()
            optimiser.zero_grad()
        losses.append(loss.item())

        if step % config.validate_every == 0 or step == config.steps:
            log.append({
                "step": step,
                "loss": float(np.mean(losses)),
                "validation_psnr_db": _validate(network, held_out, config, accelerator),
                "learning_rate": learning_rate(step, config),
                "seconds": round(time.monotonic() - started, 1),
            })  # fmt: skip
            losses.clear()
            if accelerator.is_main_process:
                _save(folder, network, optimisers, config, log)
                report(log[-1])
    return log


def learning_rate(step: int, config: TrainingConfig) -> float:
    """A linear rise, a plateau, and a linear fall to zero."""
    settings = config.optimiser
    fall = (config.steps + 1 - step) / (settings.decay_share * config.steps)
    return settings.learning_rate * min(step / settings.warmup_steps, 1, fall)


def _optimisers(network: nn.Module, settings: Optimiser) -> list[Optimizer]:
    """Muon for the convolutions' kernels, and Adam for the rest."""
    kernels = [p for name, p in network.named_parameters() if name.endswith("matrix")]
    others = [p for name, p in network.named_parameters() if not name.endswith("matrix")]
    decay = settings.weight_decay
    return [
        torch.optim.Muon(kernels, weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=decay, betas=(0.9, 0.99)),
    ]


def _restore(network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
    """The restored crops and their truth, as shares of the 8-bit range."""
    restored = network(Sensing(batch.model, batch.noise), batch.frames)
    inner, unit = np.s_[..., RIM_PX:-RIM_PX, RIM_PX:-RIM_PX], batch.contrast / 255
    return restored[inner] * unit, batch.truth[inner] * unit


def _loss(restored: Tensor, truth: Tensor, settings: Loss) -> Tensor:
    """Each sample's RMS error, which PSNR rewards, plus the mean absolute one, which SSIM does."""
    errors = (restored - truth).flatten(1)
    loss = (errors.square().mean(1) + 1e-8).sqrt().mean() + 0.5 * errors.abs().mean()
    if settings.mtf_weight:
        loss = loss + settings.mtf_weight * MTFLoss(settings.mtf_fit)(restored, truth)
    return loss


@torch.no_grad()
def _validate(
    network: nn.Module, sampler: Sampler, config: TrainingConfig, accelerator: Accelerator
) -> float:
    """The mean PSNR of the held-out images' batches, which are the same every time."""
    total = torch.zeros((), device=accelerator.device)
    for index in range(config.validation_batches)[
        accelerator.process_index :: accelerator.num_processes
    ]:
        batch = sampler.batch([config.seed, 0, index])
        restored, truth = _restore(network, batch.to(accelerator.device))
        total -= 10 * (restored - truth).square().mean().log10()
    return float(accelerator.reduce(total, "sum")) / config.validation_batches


def _save(
    folder: Path,
    network: UnrolledNetwork,
    optimisers: list[Optimizer],
    config: TrainingConfig,
    log: list[Record],
) -> None:
    save_network(folder / WEIGHTS, network, {"config": config.model_dump(), "scores": log[-1]})
    with staged(folder / LOG) as draft:
        draft.write_text("".join(json.dumps(record) + "\n" for record in log))
    save_checkpoint(folder / CHECKPOINT, network, optimisers, {"log": log})
