import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import psnr, write
from safetensors.torch import load_file
from slanted import squares
from torch.nn import functional

from apertura import InputError, restore
from apertura.networks import files
from apertura.networks.network import SHIPPED
from apertura.restoration.unrolled import network, pixel_shuffle
from apertura.restoration.unrolled.prior import Prior
from apertura.training import packing, runs
from apertura.training.config import Data, TrainingConfig
from apertura.training.crops import Crops
from apertura.training.instruments import draw_decimations, random_blurs

CONFIG = """version = 1
steps = 6
validate_every = 3
validation_batches = 2
[network]
stages = 2
width = 8
coarse_blocks = 1
[data]
crop_px = 40
batch_size = 2
optics = ["hwang2023"]
[optimiser]
warmup_steps = 2
"""
TRAIN = ["train", "config.toml", "--data", "images", "-o"]


@pytest.fixture
def folder(run, scene):
    Path("images").mkdir()
    for index, name in enumerate(["farm1.tif", "farm2.TIF", "city1.tif", "port1.tif"]):
        write(Path("images", name), scene[: 1 if index else 3, 30 * index :, :110][:, :110])
    Path("config.toml").write_text(CONFIG)


def test_a_resumed_run_repeats_an_unbroken_one(run, folder, capture):
    def interrupt(record):
        raise KeyboardInterrupt

    assert run(*TRAIN, "whole")[0] == 0
    with pytest.raises(KeyboardInterrupt):
        runs.train(Path("config.toml"), Path("images"), Path("broken"), report=interrupt)
    halfway = load_file("broken/weights.safetensors")
    code, out, _ = run(*TRAIN, "broken")
    assert (code, "step 3," in out, "step 6," in out) == (0, False, True)

    whole, resumed = (load_file(f"{name}/weights.safetensors") for name in ("whole", "broken"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert not any(torch.equal(whole[name], halfway[name]) for name in whole)
    log = Path("broken/log.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in log] == [3, 6]
    image = restore(capture.frames, optics="hwang2023", weights="whole/weights.safetensors").image
    assert psnr(image, capture.truth) > 25


def test_training_learns(folder):
    config = CONFIG.replace("steps = 6", "steps = 200").replace("every = 3", "every = 20")
    Path("config.toml").write_text(config + "learning_rate = 0.002")
    log = runs.train(Path("config.toml"), Path("images"), Path("run"))
    assert log[-1]["validation_psnr_db"] > log[0]["validation_psnr_db"] + 0.03


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("width = 8", "width = 16", "other settings for: network"),
        ("steps = 6", "setps = 6", "mean 'steps'"),
        ('"hwang2023"', '"mine.toml"', "Cannot read"),
    ],
)
def test_a_changed_config_cannot_spoil_a_run(run, folder, old, new, message):
    run(*TRAIN, "run")
    before = Path("run/checkpoint.safetensors").read_bytes()
    Path("config.toml").write_text(CONFIG.replace(old, new))
    code, _, err = run(*TRAIN, "run")
    assert (code, message in err) == (2, True)
    assert Path("run/checkpoint.safetensors").read_bytes() == before


def test_sources_stay_on_one_side_of_the_split():
    paths = [Path(f"{source}{i}.png") for source in "abcdefghij" for i in range(5)]
    held_out = packing.held_out(paths, Data(validation_share=0.2), seed=0)
    assert (len(held_out), len({path.name[0] for path in held_out})) == (10, 2)


def test_named_images_are_held_out_whatever_their_case():
    paths = [Path("tiles") / f"{source}{i}.png" for source in "ab" for i in range(5)]
    named = packing.held_out(paths, Data(validation_names=("A[12].*", "b4*")), seed=0)
    assert {path.stem for path in named} == {"a1", "a2", "b4"}
    others = packing.held_out(paths, Data(validation_names=("c*",)), seed=0)
    assert others == packing.held_out(paths, Data(), seed=0)


def test_random_instruments_cover_frames_and_scales():
    rng = np.random.default_rng(0)
    drawn = [draw_decimations(rng) for _ in range(200)]
    assert {min(factors) for factors in drawn} == {1, 2, 3, 4}
    assert {len(factors) for factors in drawn} >= {1, 2, 3, 4}
    for factors in drawn[:60]:
        for blur in random_blurs(rng, factors, 3):
            np.testing.assert_allclose(blur.otf(np.zeros(1), np.zeros(1)), 1, atol=1e-6)


@pytest.mark.parametrize("name", ["unrolled", "psf", "single", "multi", "multi-mtf"])
def test_shipped_weights_are_small_and_say_where_they_came_from(name):
    _, description = files.read_tensors(SHIPPED[name], "weights")
    stem = name if description["method"] == name else f"manet-small-{name}"
    recipe = TrainingConfig.read(Path(__file__).parents[1] / f"configs/{stem}.toml")
    assert SHIPPED[name].stat().st_size < 5_000_000
    assert type(recipe).model_validate(description["config"]) == recipe
    assert description["scores"]["step"] == recipe.steps
    assert "UC Merced" in recipe.data.credits


def test_a_config_with_no_network_builds_the_shipped_one(run, folder):
    Path("config.toml").write_text(
        "version = 1\nsteps = 1\nvalidation_batches = 1\ndata = { crop_px = 40, batch_size = 1 }"
    )
    assert run(*TRAIN, "run")[0] == 0
    built, shipped = map(network.UnrolledNetwork.load, ("run/weights.safetensors", "unrolled"))
    assert built.architecture == shipped.architecture
    code, _, err = run(*TRAIN, "other", "--from", "multi")
    assert (code, "holds no unrolled network" in err) == (2, True)


def test_the_blur_network_learns(folder):
    settings = "steps = 60\nvalidate_every = 10\nvalidation_batches = 3\ndata.batch_size = 4"
    Path("config.toml").write_text(f'version = 1\nmethod = "psf"\n{settings}')
    log = runs.train(Path("config.toml"), Path("images"), Path("run"))
    assert log[-1]["loss"] < log[0]["loss"] - 1


def test_other_files_are_refused_as_weights(tmp_path):
    path = tmp_path / "other.safetensors"
    for kind, description, message in [
        ("checkpoint", {}, "is a checkpoint file"),
        ("weights", {"version": 99}, "newer"),
        ("weights", {"method": "unrolled", "architecture": {}}, "no whole unrolled network"),
    ]:
        files.write_tensors(path, kind, {"x": torch.zeros(1)}, description)
        with pytest.raises(InputError, match=message):
            network.UnrolledNetwork.load(path)


def test_either_precision_gives_the_same_quality(capture, monkeypatch):
    scores = []
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(network, "fast_dtype", lambda device, dtype=dtype: dtype)
        scores.append(psnr(restore(capture.frames, optics="hwang2023").image, capture.truth))
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


@pytest.mark.parametrize("fit", ["spline", "bessel"])
def test_a_config_switches_the_mtf_loss_on(folder, fit):
    for index, path in enumerate(sorted(Path("images").iterdir())):
        write(path, (255 * squares(0.5 + index / 9, 0.6, count=1)[None, :50]).astype("uint8"))
    losses = []
    for weight in (0, 1):
        Path("config.toml").write_text(f'{CONFIG}[loss]\nmtf_weight = {weight}\nmtf_fit = "{fit}"')
        losses.append(runs.train(Path("config.toml"), Path("images"), Path(str(weight)))[0]["loss"])
    assert losses[0] + 0.005 < losses[1] < 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_layouts_are_pixel_shuffles_with_their_gradients(dtype):
    planes = torch.randn(2, 6, 8, 12, dtype=dtype, requires_grad=True)
    channels = pixel_shuffle.to_channels(planes)
    assert torch.equal(channels, functional.pixel_unshuffle(planes, 2))
    assert torch.equal(pixel_shuffle.to_planes(channels), planes)
    weights = torch.randn_like(channels)
    (for_planes,) = torch.autograd.grad(channels, planes, weights)
    assert torch.equal(for_planes, functional.pixel_shuffle(weights, 2))
    (for_channels,) = torch.autograd.grad(pixel_shuffle.to_planes(channels), channels, for_planes)
    assert torch.equal(for_channels, weights)


@pytest.mark.parametrize("kind", ["plain", "gated"])
def test_a_prior_leaves_flat_ground_flat_and_treats_a_batch_as_its_members(kind):
    torch.manual_seed(0)
    prior, x = Prior(kind, 8, 1, 1, 1), torch.randn(2, 3, 16, 16)
    controls = torch.randn(2, sum(prior.controls))
    assert not prior(0 * x, 0 * x, [], controls).any()
    with torch.no_grad():  # which takes the faster path
        alone = [prior(x[i, None], -x[i, None], [], controls[i, None]) for i in range(2)]
    torch.testing.assert_close(prior(x, -x, [], controls), torch.cat(alone))


def test_rotated_crops_are_rigid_and_take_every_angle(run):
    ramp = np.broadcast_to(np.arange(250, dtype="uint8"), (1, 250, 250))
    paths = [write(Path(name), ramp) for name in ("a.tif", "b.tif")]
    packing.pack(paths, {paths[0]}, 200, Path("packed"))
    crops, rng = Crops(Path("packed"), False), np.random.default_rng(0)
    slopes = []
    for _ in range(100):
        down, across = np.gradient(crops.rotated(rng, 32)[0])
        slopes.append(complex(np.median(across), np.median(down)))
    assert 0.95 < min(np.abs(slopes)) <= max(np.abs(slopes)) < 1.2
    assert np.histogram(np.angle(slopes), 12, (-np.pi, np.pi))[0].all()
