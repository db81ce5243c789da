"""The training config file."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from apertura.methods.network import Architecture
from apertura.settings import Count, NonNegative, Positive, Settings, Share
from apertura.training.mtf_loss import Fit


class Data(Settings):
    credits: str = ""  # copied into the weights file
    validation_share: Annotated[Positive, Field(le=0.5)] = 0.06
    crop_px: Annotated[Count, Field(ge=32, le=1024)] = 80
    batch_size: Annotated[Count, Field(le=1024)] = 6  # for each process
    optics: tuple[str, ...] = ()  # presets or instrument files to favour over random instruments
    optics_share: Share = 0.4


class Optimiser(Settings):
    learning_rate: Annotated[Positive, Field(le=1)] = 0.001
    weight_decay: Annotated[NonNegative, Field(le=1)] = 0.04
    warmup_steps: Count = 100
    decay_share: Annotated[Positive, Field(le=1)] = 0.6  # the rate falls to zero over these steps


class Loss(Settings):
    mtf_weight: NonNegative = 0.0  # against the pixels' errors, as shares of the 8-bit range
    mtf_fit: Annotated[Fit, BeforeValidator(lambda name: str(name).lower())] = "spline"


class TrainingConfig(Settings):
    version: Literal[1]
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    steps: Count
    validate_every: Count = 500  # a checkpoint is saved too
    validation_batches: Count = 24
    network: Architecture = Architecture()
    data: Data = Data()
    loss: Loss = Loss()
    optimiser: Optimiser = Optimiser()
