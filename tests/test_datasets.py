"""Splits, batches and the known data sets."""

import io
import os
import pickle
import pickletools
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import CIFAR10, CIFAR100

from benford_research.core.errors import InputError
from benford_research.datasets.batches import Batches, Normalizer
from benford_research.datasets.data import make_data
from benford_research.datasets.known.catalog import DATASETS, folder_of, write_synthetic
from benford_research.datasets.load import load_data
from benford_research.datasets.own import files as cache
from benford_research.datasets.splits import leak_warning, split

seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)
WITH_FILES = [name for name, entry in DATASETS.items() if entry.write]


def numbered(labels, **options):
    inputs = torch.arange(len(labels)).float()[:, None]
    return make_data("numbered", "table", inputs, labels, range(max(labels) + 1), reading={}, **options)


def parts_of(sets):
    return sets.train, sets.valid, sets.test


@seeded
@given(st.lists(st.integers(3, 200), min_size=2, max_size=8), st.integers(0, 2**32), st.floats(0.001, 1))
def test_splits_are_disjoint_stratified_and_nested(counts, seed, fraction):
    data = numbered(np.repeat(range(len(counts)), counts))
    full = split(data, seed)
    assert torch.cat(parts_of(full)).sort().values.equal(torch.arange(len(data)))
    for part in parts_of(full):
        assert part.equal(part.sort().values) and len(data.labels[part].unique()) == len(counts)
    wanted = fraction * len(full.train)
    if wanted <= len(counts) - 0.5:
        with pytest.raises(InputError, match="too small"):
            split(data, seed, fraction)
        return
    subset = split(data, seed, fraction)
    assert abs(len(subset.train) - wanted) <= 0.5
    assert subset.valid.equal(full.valid) and subset.test.equal(full.test)
    assert torch.isin(subset.train, split(data, seed, (1 + fraction) / 2).train).all()
    # A class may be off by its rounding, and by the places that go to classes too rare to earn one.
    found, due = data.labels[subset.train].bincount(), fraction * data.labels[full.train].bincount()
    assert len(found) == len(counts) and found.min() >= 1
    assert (found - due).abs().max() <= 1 + len(counts) / 2 + (due < 1).sum()


@seeded
@given(st.integers(30, 80), st.integers(2, 4), st.booleans(), st.integers(0, 2**32))
def test_groups_stay_whole_in_splits_and_subsets(n_groups, n_classes, mixed, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(range(n_groups), rng.integers(1, 12, n_groups)))
    data = numbered((np.arange(len(groups)) if mixed else groups) % n_classes, groups=groups)
    small, large = split(data, seed, 0.5), split(data, seed, 0.8)
    assert torch.isin(small.train, large.train).all()
    for part in parts_of(small):
        assert np.flatnonzero(np.isin(groups, groups[part])).tolist() == part.tolist()
        assert len(data.labels[part].unique()) == n_classes
    assert len(torch.cat(parts_of(large)).unique()) == sum(map(len, parts_of(large)))
    assert abs(len(small.test) - 0.2 * len(data)) <= 11 * n_classes


def test_no_sample_is_favoured_by_the_draw():
    data = numbered(np.arange(50) % 3)
    times_tested = torch.cat([split(data, seed).test for seed in range(1000)]).bincount()
    assert (times_tested - 200).abs().max() < 5 * (1000 * 0.2 * 0.8) ** 0.5


@seeded
@given(st.integers(4, 70), st.integers(2, 20), st.integers(1, 3))
def test_an_epoch_holds_every_sample_and_no_batch_of_one(count, size, world_size):
    data, same = numbered(np.arange(80) % 2), Normalizer([0], [1])
    ranks = [
        list(Batches(data, torch.arange(count), same, size * world_size, shuffle=True, rank=r, world_size=world_size))
        for r in range(world_size)
    ]
    assert len({tuple(len(x) for x, _ in rank) for rank in ranks}) == 1
    assert min(len(x) for x, _ in ranks[0]) >= 2
    x, y = (torch.cat(column) for column in zip(*sum(ranks, []), strict=True))
    assert x.unique().tolist() == list(range(count)) and len(x) < count + world_size
    assert y.equal(x[:, 0].long() % 2)


def test_loader_workers_change_nothing(tmp_path):
    write_synthetic("imagenet", tmp_path, per_class=4)
    data = pickle.loads(pickle.dumps(load_data("imagenet:size=32", data_dir=tmp_path)))
    train = split(data, 0).train
    normalizer, state = Normalizer.fit(data, train), torch.get_rng_state()
    alone, helped = (Batches(data, train, normalizer, 8, shuffle=True, augment=data.augment, workers=n) for n in (0, 2))
    for epoch, start in (0, 0), (1, 2), (2, 0):
        alone.set_epoch(epoch, start)
        helped.set_epoch(epoch, start)
        next(iter(helped))  # an abandoned epoch leaves nothing behind
        pairs = list(zip(alone, helped, strict=True))
        assert len(pairs) == len(alone) - start
        assert all(ours[0].equal(theirs[0]) and ours[1].equal(theirs[1]) for ours, theirs in pairs)
    assert torch.get_rng_state().equal(state)


UNGUARDED = """
import torch
from benford_research.datasets.own import objects as object_datasets
from benford_research.datasets.batches import Batches, Normalizer
from benford_research.datasets.load import load_data

class Mine(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return torch.full((1, 8, 8), float(index)), index % 2

object_datasets.read_samples.__defaults__ = (100,)
data, every = load_data(Mine()), torch.arange(40)
assert not isinstance(data.inputs, torch.Tensor)
print(sum(len(y) for _, y in Batches(data, every, Normalizer.fit(data, every), 8, workers=1)))
"""


def test_loader_workers_do_not_run_the_users_script_again(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True, timeout=120) == "40\n"


@pytest.mark.parametrize("name", WITH_FILES)
def test_missing_and_wrong_copies_are_named(name, tmp_path):
    with pytest.raises(InputError, match=f"{name} is not in") as refusal:
        load_data(name, data_dir=tmp_path)
    assert (f"benford fetch {name}" in str(refusal.value)) == bool(DATASETS[name].downloads)
    assert not list(tmp_path.iterdir())
    (folder := folder_of(name, tmp_path)).mkdir(parents=True)
    (folder / "archive.tar.gz").touch()
    with pytest.raises(InputError, match="incomplete or wrongly laid out"):
        load_data(name, data_dir=tmp_path)


@pytest.mark.parametrize("name", WITH_FILES)
def test_a_copy_is_read_anywhere_and_never_written_to(name, tmp_path):
    write_synthetic(name, tmp_path / "a", per_class=4)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    here, there = (load_data(name, data_dir=tmp_path / place) for place in "ab")
    assert here.name == f"{name}-synthetic" and here.fingerprint == there.fingerprint
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


@pytest.mark.parametrize(("name", "theirs"), [("cifar10", CIFAR10), ("cifar100", CIFAR100)])
def test_cifar_batches_are_read_as_torchvision_reads_them(name, theirs, tmp_path, monkeypatch):
    folder = write_synthetic(name, tmp_path, per_class=4)
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *_: True)
    train, test = theirs(folder, download=False), theirs(folder, train=False, download=False)
    data = load_data(name, data_dir=tmp_path)
    assert np.array_equal(data.inputs.permute(0, 2, 3, 1), np.concatenate([train.data, test.data]))
    assert data.labels.tolist() == train.targets + test.targets and list(data.classes) == train.classes
    assert split(data, 0).test.tolist() == list(range(len(train), len(data)))
    # The folder that torchvision leaves is found as it is, and a part of CIFAR does not pass for the whole.
    assert load_data(name, data_dir=folder).name == f"{name}-sample"


def as_python2(value):
    "A pickle like the official ones, which hold their pixels as 8-bit strings and use numpy's old module names."
    raw, old = pickle.dumps(value, protocol=3), io.BytesIO()
    steps = list(pickletools.genops(raw))
    for (code, argument, start), end in zip(steps, [step[2] for step in steps[1:]] + [None], strict=True):
        if code.name in ("BINBYTES", "SHORT_BINBYTES"):
            old.write(b"T" + struct.pack("<i", len(argument)) + argument)
        else:
            old.write(raw[start:end].replace(b"numpy._core", b"numpy.core"))
    return old.getvalue()


def test_cifar_batches_from_python_2(tmp_path):
    folder = write_synthetic("cifar10", tmp_path, per_class=4)
    expected = load_data("cifar10", data_dir=tmp_path)
    for path in folder.glob("*/*"):
        path.write_bytes(as_python2(pickle.loads(path.read_bytes())))
    assert load_data("cifar10", data_dir=tmp_path).fingerprint == expected.fingerprint


def test_cifar_class_folders_have_names_of_their_own(tmp_path):
    for copy, parts, suffix in ("cifar10", ["train", "test"], "jpg"), ("lossless", ["train"], "png"):
        for part, label, number in np.ndindex(len(parts), 10, 3):
            (folder := tmp_path / copy / parts[part] / f"class{label}").mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (32, 32), (label, number, part)).save(folder / f"{number}.{suffix}")
    jpeg, png = (load_data(name, data_dir=tmp_path) for name in ("cifar10", "cifar10:folder=lossless"))
    assert (jpeg.name, jpeg.fixed_test) == ("cifar10-jpeg-sample", True)
    assert (png.name, png.fixed_test) == ("cifar10-png-sample", False)
    shutil.rmtree(tmp_path / "cifar10" / "test" / "class3")
    with pytest.raises(InputError, match="its folder test has no files of 'class3'"):
        load_data("cifar10", data_dir=tmp_path)


def test_options_that_change_the_data_change_its_name(tmp_path):
    write_synthetic("medical-mnist", tmp_path, per_class=4)
    names = ["medical-mnist", "medical-mnist:size=32", "medical-mnist:split=random"]
    plain, small, leaky = variants = [load_data(name, data_dir=tmp_path) for name in names]
    assert len({data.name for data in variants}) == len({data.fingerprint for data in variants}) == 3
    assert load_data("medical-mnist", data_dir=tmp_path, image_size=32).fingerprint == small.fingerprint
    assert plain.fixed_test and not leaky.fixed_test


def test_the_cache_sees_changes_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("BENFORD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "WORTH_SECONDS", 0)
    clip = write_synthetic("fsdd", tmp_path, per_class=4) / "recordings" / "0_speaker0_0.wav"
    first = load_data("fsdd", data_dir=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("soundfile.SoundFile", None)
        again = load_data("fsdd", data_dir=tmp_path)
    assert again.inputs.equal(first.inputs) and (again.fingerprint, again.notes) == (first.fingerprint, first.notes)
    del again
    (entry,) = (tmp_path / "cache" / "decoded").iterdir()
    for damage in entry.read_bytes()[:5000], b"":
        entry.write_bytes(damage)
        assert load_data("fsdd", data_dir=tmp_path).inputs.equal(first.inputs)

    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 1)
    old = clip.stat()
    clip.write_bytes(clip.read_bytes()[:-100] + bytes(100))
    os.utime(clip, ns=(old.st_atime_ns, old.st_mtime_ns))  # the same size and date
    changed = load_data("fsdd", data_dir=tmp_path)
    assert changed.fingerprint != first.fingerprint and not changed.inputs.equal(first.inputs)
    assert not entry.exists()

    monkeypatch.setenv("BENFORD_CACHE", str(clip))  # no folder can be made there
    assert load_data("fsdd", data_dir=tmp_path).inputs.equal(changed.inputs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("mnist", [55_000, 5000, 10_000]),
        ("cifar10", [40_000, 10_000, 10_000]),
        ("cifar100", [40_000, 10_000, 10_000]),
        ("fsdd", [2295, 405, 300]),
        ("fsdd:group=speaker", [2000, 500, 500]),
    ],
)
def test_real_splits(name, sizes, data_dir):
    data = load_data(name, data_dir=data_dir)
    one, other = split(data, 0), split(data, 1)
    assert [len(part) for part in parts_of(one)] == sizes
    assert len(data.labels[one.test].bincount().unique()) == 1 or name == "mnist"
    if data.fixed_test:
        assert one.test.equal(other.test) and not one.valid.equal(other.valid)


@pytest.mark.slow
def test_real_cifar_has_its_published_channel_means(data_dir):
    data = load_data("cifar10", data_dir=data_dir)
    assert np.allclose(Normalizer.fit(data, split(data, 0).train).mean / 255, [0.4914, 0.4822, 0.4465], atol=0.006)


@pytest.mark.slow
def test_real_medical_mnist_has_no_duplicates_left(data_dir):
    data = load_data("medical-mnist", data_dir=data_dir)
    assert data.labels.bincount().tolist() == [10_000 - 346, 8954, 10_000 - 1, 10_000, 10_000, 10_000 - 93]
    assert leak_warning(data, split(data, 0)) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["speech-commands", "isic2019"])
def test_real_speakers_and_lesions_stay_on_one_side(name, data_dir):
    data = load_data(name, data_dir=data_dir)
    groups = [set(data.groups[part]) for part in parts_of(split(data, 0))]
    assert all(groups) and sum(map(len, groups)) == len(set(data.groups))


def test_one_copy_is_pointed_out_whichever_seed_comes_first():
    x = np.random.default_rng(0).normal(size=(60, 3))
    x[1] = x[0]
    data = load_data((x, np.arange(60) % 2))
    assert all("identical" in leak_warning(data, split(data, seed)) for seed in range(8))
