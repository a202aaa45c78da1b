"""PatchMix as a whole: in loader workers, on any batch, and in a user's fastai learner."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, TensorDataset
from torchvision.transforms import v2

from benford_research.regularizers.patchmix import PatchMix


def painted(n, shape=(1, 8, 8), dtype=torch.float32):
    """Images that hold their own index in every pixel, each of its own class."""
    return torch.arange(n).view(n, 1, 1, 1).expand(n, *shape).to(dtype).clone(), torch.arange(n)


def seeded():
    return torch.Generator().manual_seed(0)


sizes = st.integers(1, 4)


@settings(deadline=None)
@given(
    n=st.integers(1, 9),
    channels=sizes,
    patch=st.tuples(sizes, sizes),
    grid=st.tuples(sizes, sizes),
    alpha=st.sampled_from([1e-4, 0.2, 1, 50]),
    dtype=st.sampled_from([torch.uint8, torch.bfloat16, torch.float32, torch.float64]),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
    seed=st.integers(0, 2**32),
)
def test_whole_patches_move_and_labels_follow_the_pixels(n, channels, patch, grid, alpha, dtype, layout, seed):
    x, y = painted(n, (channels, grid[0] * patch[0], grid[1] * patch[1]), dtype)
    x = x.to(memory_format=layout)
    before, state = x.clone(), torch.get_rng_state()
    mixed, soft = PatchMix(patch, num_classes=n, alpha=alpha, generator=torch.Generator().manual_seed(seed))(x, y)

    corners = mixed[:, :1, :: patch[0], :: patch[1]]
    assert torch.equal(mixed, corners.repeat_interleave(patch[0], 2).repeat_interleave(patch[1], 3).expand_as(x))
    torch.testing.assert_close(soft, torch.nn.functional.one_hot(mixed.flatten(1).long(), n).float().mean(1))
    assert mixed.dtype == dtype
    assert mixed.data_ptr() != x.data_ptr()
    assert torch.equal(x, before)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_missing_pixel_stays_in_its_own_patch():
    x, y = painted(2)
    x[0] = torch.nan
    mixed, soft = PatchMix(2, num_classes=2)(x, y)
    torch.testing.assert_close(mixed.isnan().float().mean((1, 2, 3)), soft[:, 0])


def test_soft_labels_are_not_modified():
    soft = torch.eye(4)
    PatchMix(2)(painted(4)[0], soft)
    assert torch.equal(soft, torch.eye(4))


def two_epochs(generator, **options):
    """The bytes of each batch, from two workers that are given the same batch over and over."""
    x, y = painted(8)
    collate = v2.Compose([torch.utils.data.default_collate, PatchMix(1, num_classes=8, generator=generator)])
    data = TensorDataset(x.repeat(4, 1, 1, 1), y.repeat(4))
    torch.manual_seed(0)
    loader = DataLoader(data, batch_size=8, num_workers=2, collate_fn=collate, timeout=120, **options)
    return [mixed.numpy().tobytes() for _ in range(2) for mixed, _ in loader]


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("generator", [seeded, lambda: None], ids=["own generator", "global generator"])
def test_masks_differ_between_workers_and_epochs_and_repeat_from_a_seed(generator, persistent):
    batches = two_epochs(generator(), persistent_workers=persistent)
    assert len(set(batches)) == 8
    assert batches == two_epochs(generator(), persistent_workers=persistent)


@pytest.mark.slow
def test_a_generator_reaches_spawned_workers():
    assert len(set(two_epochs(seeded(), multiprocessing_context="spawn", persistent_workers=True))) == 8


def tiny_body(pretrained=False, **options):
    layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers, torch.nn.AdaptiveAvgPool2d(1))


def pick(values, index):
    return values[index]


@pytest.mark.parametrize("task", ["default", "torch", "smoothing", "multi-label"])
def test_a_vision_learner_trains_on_mixed_images_and_predicts_on_clean_ones(task):
    from fastai.vision import all as fastai

    from benford_research.methods.callbacks import BenfordCallback
    from benford_research.methods.patchmix import PatchMixCallback

    pixels = np.arange(12, dtype=np.uint8).reshape(12, 1, 1, 1) * np.full((8, 8, 3), 20, np.uint8)
    labels = [["a", "bc"[i % 2]] if task == "multi-label" else "abc"[i % 3] for i in range(12)]
    block = fastai.DataBlock(
        (fastai.ImageBlock, fastai.MultiCategoryBlock if task == "multi-label" else fastai.CategoryBlock),
        get_x=partial(pick, pixels),
        get_y=partial(pick, labels),
        splitter=fastai.IndexSplitter(range(8, 12)),
    )
    loss = {"torch": torch.nn.CrossEntropyLoss(), "smoothing": fastai.LabelSmoothingCrossEntropyFlat()}.get(task)
    loaders = block.dataloaders(range(12), bs=8, num_workers=0, device="cpu")
    learn = fastai.vision_learner(loaders, tiny_body, pretrained=False, loss_func=loss)
    loss, patchy = learn.loss_func, []
    learn.model.register_forward_pre_hook(lambda _, inputs: patchy.append(bool(inputs[0].diff().any())))

    with learn.no_bar(), learn.no_logging():
        callbacks = set(learn.cbs)
        learn.fit(1, cbs=[PatchMixCallback(2, generator=seeded()), BenfordCallback()])
        assert set(learn.cbs) == callbacks
        learn.get_preds()
    assert patchy == [True, False, False]
    assert np.isfinite(learn.recorder.values[0]).all()
    assert learn.loss_func is loss
