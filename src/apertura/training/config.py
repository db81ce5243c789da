"""The training config file."""

import os
import pkgutil
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from apertura.errors import InputError, suggestion
from apertura.optics.instrument import PRESETS, load_instrument
from apertura.settings import AnyCase, Count, NonNegative, Positive, Settings, fold_keys
from apertura.training.mtf_loss import Fit

RECIPES = {
    "unrolled": "apertura.training.recipes.unrolled:UnrolledRecipe",
    "stack": "apertura.training.recipes.stack:StackRecipe",
    "bands": "apertura.training.recipes.bands:BandRecipe",
    "manet": "apertura.papers.hwang2023.recipe:ManetRecipe",
    "psf": "apertura.training.recipes.psf:PsfRecipe",
}


def _beside_config(name: str, info: ValidationInfo) -> str:
    if name.lower() not in PRESETS and info.context:
        name = os.fspath(info.context["folder"] / name)
    load_instrument(name)
    return name


OpticsName = Annotated[str, AfterValidator(_beside_config)]  # a preset or an instrument file


class Data(Settings):
    credits: str = ""  # copied into the weights file
    validation_share: Annotated[Positive, Field(le=0.5)] = 0.06
    validation_names: tuple[str, ...] = ()  # patterns of file names, to hold out in its place
    crop_px: Annotated[Count, Field(ge=32, le=1024)] = 80
    batch_size: Annotated[Count, Field(le=1024)] = 6  # for each process


class Optimiser(Settings):
    algorithm: Annotated[Literal["muon", "adam"], AnyCase] = "muon"
    learning_rate: Annotated[Positive, Field(le=1)] = 0.001
    weight_decay: Annotated[NonNegative, Field(le=1)] = 0.04
    schedule: Annotated[Literal["plateau", "cosine"], AnyCase] = "plateau"
    restarts: tuple[Count, ...] = ()  # the schedule starts again after each of these steps
    warmup_steps: Count = 100
    decay_share: Annotated[Positive, Field(le=1)] = 0.6  # a plateau falls to zero over these steps


class Loss(Settings):
    mtf_weight: NonNegative = 0.0
    mtf_fit: Annotated[Fit, AnyCase] = "spline"


class TrainingConfig(Settings):
    """What the configs of all methods hold. Each recipe has a subclass with its own tables."""

    version: Literal[1]
    method: Annotated[str, AnyCase] = "unrolled"
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    steps: Count
    validate_every: Count = 500  # a checkpoint is saved too
    validation_batches: Count = 24
    network: Settings
    data: Data = Data()
    optimiser: Optimiser = Optimiser()

    @classmethod
    def kind_of(cls, table: dict[str, Any]) -> type["TrainingConfig"]:
        return recipe_type(str(fold_keys(table).get("method", "unrolled")).lower()).config_type


def recipe_type(method: str) -> Any:
    """The `Recipe` subclass that trains this method."""
    if method not in RECIPES:
        raise InputError(f"There is no method '{method}' to train. {suggestion(method, RECIPES)}")
    return pkgutil.resolve_name(RECIPES[method])
