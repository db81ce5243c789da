"""The blur network's training."""

import numpy as np
from torch import Tensor

from apertura.psf.network import BlurNetwork, Reading
from apertura.training.config import PsfConfig
from apertura.training.crops import Crops
from apertura.training.products import draw_window
from apertura.training.recipes.recipe import Draw, Recipe, as_tensor


class PsfRecipe(Recipe):
    max_gradient = 10.0
    network: BlurNetwork

    def __init__(self, config: PsfConfig) -> None:
        super().__init__()
        self._batch_size = config.data.batch_size
        self.network = BlurNetwork(config.network)

    def forward(self, crops: Crops, draw: Draw, step: int) -> Tensor:
        """The negative log-likelihood of the truth, for errors with Laplace's distribution."""
        read, sigma_px, log_noise = self._read(crops, draw)
        blur = (read.sigma_px - sigma_px).abs() / read.sigma_doubt + read.sigma_doubt.log()
        noise = (read.log_noise - log_noise).abs() / read.noise_doubt + read.noise_doubt.log()
        return (blur + 0.3 * noise).mean()

    def scores(self, crops: Crops, draw: Draw) -> dict[str, Tensor]:
        read, sigma_px, log_noise = self._read(crops, draw)
        return {
            "sigma_error_px": (read.sigma_px - sigma_px).abs().median(),
            "noise_error": (read.log_noise - log_noise).abs().median(),
        }

    def _read(self, crops: Crops, draw: Draw) -> tuple[Reading, Tensor, Tensor]:
        shared, rng = draw
        scale = int(shared.choice([1, 2, 3, 4], p=[0.6, 0.3, 0.05, 0.05]))
        samples = [draw_window(rng, crops, scale) for _ in range(self._batch_size)]
        windows, sigma_px, noise = (
            as_tensor(np.array(part)).to(self.device) for part in zip(*samples, strict=True)
        )
        return self.network(windows, scale), sigma_px, noise.log()[:, None]
