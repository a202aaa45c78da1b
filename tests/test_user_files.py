"""A user's own folders of images and sounds, as people really save them."""

import json
import os
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from PIL import ExifTags, Image
from scipy.signal import resample_poly

from benford_research.core.errors import InputError, Note
from benford_research.datasets.known.catalog import picture, tone
from benford_research.datasets.load import load_data, read_new
from benford_research.datasets.own import decoding
from benford_research.datasets.own import files as listing
from benford_research.datasets.own.audio import QUIETER
from benford_research.datasets.splits import leak_warning, split

UPRIGHT_TO_STORED = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 5: "TRANSPOSE", 6: "ROTATE_90", 8: "ROTATE_270"}


def new(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def pictures(count=12):
    rng = np.random.default_rng(0)
    for label, name in enumerate(["cat", "dog"]):
        for number in range(count):
            yield name, f"p{label}{number // 2}_{number}", Image.fromarray(picture(label, 20, 28, rng)[..., 0])


@pytest.fixture
def clean(tmp_path):
    for name, stem, image in pictures():
        image.save(new(tmp_path / "clean" / name / f"{stem}.png"))
    return tmp_path / "clean"


@pytest.fixture
def clips(tmp_path):
    rng = np.random.default_rng(0)
    for label, number in np.ndindex(2, 8):
        soundfile.write(new(tmp_path / "clips" / f"c{label}" / f"{number}.wav"), tone(label, 8000, rng, 0.5), 8000)
    return tmp_path / "clips"


def everything(data):
    return data.inputs[torch.arange(len(data))]


def test_messy_images_give_the_same_data_as_clean_ones(clean, tmp_path):
    for index, (name, stem, image) in enumerate(pictures()):
        spelling = {3: name.upper(), 5: f" {name}"}.get(index % 12, name)
        path, way = new(tmp_path / "messy" / spelling / stem), index % 12
        if way in UPRIGHT_TO_STORED:
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = way
            stored = image.transpose(Image.Transpose[UPRIGHT_TO_STORED[way]])
            stored.save(f"{path}.{'PNG' if name == 'cat' else 'tiff'}", exif=exif)
        elif way in (0, 1):
            Image.fromarray(np.asarray(image).astype(np.uint16) * 257).save(f"{path}.{['png', 'TIF'][way]}")
        else:
            mode, suffix = {4: ("P", "gif"), 7: ("RGB", "BMP"), 9: ("RGBA", "png"), 10: ("LA", "png")}.get(
                way, ("CMYK", "tif")
            )
            image.convert(mode).save(f"{path}.{suffix}")
    for litter in ".DS_Store", "cat/._p00_0.png", "dog/Thumbs.db", "__MACOSX/cat/a.png", "cat/.ipynb_checkpoints/a.png":
        new(tmp_path / "messy" / litter).write_bytes(b"litter")
    expected, found = load_data(clean), load_data(tmp_path / "messy")
    assert found.inputs.equal(expected.inputs) and found.labels.equal(expected.labels)
    assert (found.classes, found.reading) == (("cat", "dog"), expected.reading)
    assert ["--group" in note.text for note in expected.notes] == [True]  # the names start with patients
    for words in "5 hidden", "as one class", "Turned 10 images", "more than 8 bits":
        assert words in " ".join(map(str, found.notes))
    assert "transparency" not in str(found.notes)  # four have an alpha channel, but no clear pixel
    Image.new("LA", (28, 20), (90, 128)).save(tmp_path / "messy/cat/clear.png")
    assert "Laid 1 image ('cat/clear.png') with transparency on white" in str(load_data(tmp_path / "messy").notes)


def test_mixed_sizes_and_colours(clean):
    small = Image.open(clean / "cat" / "p00_0.png")
    small.resize((280, 200), Image.Resampling.BICUBIC).save(clean / "cat" / "p00_0.png")
    Image.new("RGB", (900, 50), "red").save(clean / "dog" / "red.JPG", quality=100)
    data = load_data(clean)
    assert data.shape == (3, 20, 28) and Note("Resized 2 images to 20x28.") in data.notes
    assert np.abs(data.inputs[0].int().numpy() - np.asarray(small)).mean() < 12
    assert np.allclose(data.inputs[-1].float().mean((1, 2)), [255, 0, 0], atol=2)
    assert load_data(clean, image_size=32).shape == (3, 32, 32)


def test_messy_sounds_give_the_same_data_as_clean_ones(clips):
    times = np.arange(4000) / 8000
    wave = 0.4 * np.sin(2 * np.pi * 300 * times) * np.sin(2 * np.pi * times)
    soundfile.write(clips / "c0" / "a.wav", wave, 8000)
    soundfile.write(clips / "c0" / "b.WAV", np.stack([2 * wave, 0 * wave], 1), 8000, subtype="PCM_24")
    soundfile.write(clips / "c0" / "c.flac", resample_poly(wave, 441, 80), 44_100)
    soundfile.write(clips / "c0" / "d.aiff", np.stack([resample_poly(wave, 2, 1)] * 2, 1), 16_000)
    data = load_data(clips)
    assert data.shape == (1, 4000) and np.abs(data.inputs[8:12, 0].numpy() - wave).max() < 2e-3
    assert data.notes == (
        Note("Mixed 2 clips down to mono, which drops what differs between the channels."),
        Note("Resampled 2 clips to 8,000 Hz."),
        Note("That removes any sound above 4,000 Hz from 2 clips."),
        replace(QUIETER, text=QUIETER.text.format("1 clip ('c0/b.WAV')")),
    )
    assert load_data(f"{clips}:rate=4000:seconds=2").shape == (1, 8000)


@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_compressed_sound(suffix, clips):
    soundfile.write(clips / "c1" / f"z.{suffix}", tone(0, 16_000, np.random.default_rng(0), 0.5), 16_000)
    assert np.abs(np.fft.rfft(load_data(clips).inputs[-1, 0].numpy())).argmax() == 100  # 200 Hz for half a second


def test_given_parts_are_kept(tmp_path):
    for index, (name, stem, image) in enumerate(pictures()):
        image.save(new(tmp_path / ["Train", "Train", "val", "test"][index % 4] / name / f"{stem}.png"))
    data = load_data(tmp_path)
    one, other = split(data, 0), split(data, 1)
    assert data.fixed_test and one.valid.equal(other.valid) and [len(one.train), len(one.test)] == [12, 6]
    assert data.inputs[one.test].equal(read_new(tmp_path / "test", data.reading)[1])
    with pytest.raises(InputError, match="divides 6 of its groups, such as '01'"):
        load_data(tmp_path, group=r"p(\d+)_")

    for path in list(tmp_path.glob("test/*/*")):  # a test folder without labels
        path.rename(tmp_path / "test" / path.name)
    data = load_data(tmp_path)
    assert data.inputs[split(data, 0).test].equal(read_new(tmp_path / "val", data.reading)[1])
    assert "Skipped the folder 'test'" in data.notes[0].text and "used for testing" in data.notes[-1].text

    shutil.copytree(tmp_path / "val" / "cat", tmp_path / "val" / "cow")
    with pytest.raises(InputError, match="no training sample of the class 'cow'"):
        load_data(tmp_path)
    (tmp_path / "val").rename(tmp_path / "holdout")
    with pytest.raises(InputError, match="'holdout' beside its train folder"):
        load_data(tmp_path)


def test_a_class_may_be_called_train(clean):
    (clean / "dog").rename(clean / "train")
    assert load_data(clean).classes == ("cat", "train")


def test_groups_and_leaks(clean):
    data = load_data(clean, group=r"p\d+")
    assert all(len(part) % 2 == 0 for seed in range(5) for part in vars(split(data, seed, 0.5)).values())
    assert data.groups.max() == 11 and data.fingerprint != load_data(clean).fingerprint
    for path in list(clean.glob("*/*")):
        Image.open(path).save(path.with_suffix(".bmp"))  # the same pixels in another file
    copied, grouped = load_data(clean), load_data(clean, group=r"p\d+")
    assert "identical" in leak_warning(copied, split(copied, 0))
    assert leak_warning(grouped, split(grouped, 0)) is None


@pytest.mark.parametrize("folder", ["clean", "clips"])
def test_streaming_and_prediction_see_the_same_numbers(folder, request, monkeypatch):
    folder = request.getfixturevalue(folder)
    held = load_data(folder)
    names, inputs = read_new(folder, json.loads(json.dumps(held.reading, allow_nan=False)))
    assert inputs.equal(held.inputs) and [name.split("/")[0] for name in names] == [
        held.classes[y] for y in held.labels
    ]
    monkeypatch.setattr(decoding, "memory_budget", lambda: 1000)
    streamed = pickle.loads(pickle.dumps(load_data(folder)))
    assert not torch.is_tensor(streamed.inputs) and everything(streamed).equal(held.inputs)
    assert streamed.fingerprint == held.fingerprint


@pytest.mark.parametrize("budget", [0, 2**30])
def test_every_corrupt_file_is_named(budget, clean, monkeypatch):
    monkeypatch.setattr(decoding, "memory_budget", lambda: budget)
    Image.open(clean / "cat" / "p00_0.png").save(clean / "cat" / "cut.jpg")
    shutil.copy(clean / "cat" / "cut.jpg", clean / "dog" / "short.jpg")
    for path in clean.glob("*/*.jpg"):
        os.truncate(path, path.stat().st_size - 60)
    with pytest.raises(InputError, match=r"(?s)cut\.jpg.*truncated.*short\.jpg"):
        load_data(clean)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cat/empty.png", b"", "empty.png: it holds no image"),
        ("cat/page.jpg", b"<html>", "page.jpg: it holds no image"),
        ("cat/scan.DCM", b"", "scan.DCM is a DICOM file.*dcmj2pnm"),
        ("cat/1.2.840.1", bytes(128) + b"DICM", "is a DICOM file"),
        ("cat/renamed.png", bytes(128) + b"DICM", "is a DICOM file"),
        ("cat/phone.HEIC", b"", "magick"),
        ("cat/memo.m4a", b"", "ffmpeg"),
        ("cat/miaow.wav", b"", "24 images and 1 sound, such as .*miaow.wav"),
        ("loose.png", b"", "no class folder holds 'loose.png'"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, message, clean):
    (clean / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_data(clean)


def test_wrong_requests(clean, clips, tmp_path, monkeypatch):
    shutil.copytree(clean, tmp_path / "outer" / "inner")
    for source, options, message in [
        (clean, {"group": "("}, "regular expression"),
        (clean, {"group": "patient"}, "finds nothing in 'cat/p00_0.png'"),
        (clean, {"target": "label"}, "no target column"),
        (clean, {"image_size": 10**5}, "between 4 and 4,096"),
        (f"{clean}:rate=8000", {}, "no option 'rate'"),
        (clips, {"image_size": 32}, "no image size"),
        (clean / "cat", {}, "no class folder holds"),
        (clean / "cat" / "p00_0.png", {}, "single sample"),
        (tmp_path / "outer", {}, "only one class, 'inner'. Did you mean"),
    ]:
        with pytest.raises(InputError, match=message):
            load_data(source, **options)
    (clean / "cat" / "gone.png").symlink_to(tmp_path / "absent.png")
    with pytest.raises(InputError, match="gone.png: No such file"):
        load_data(clean)
    monkeypatch.setattr(listing, "MAX_FILES", 10)
    with pytest.raises(InputError, match="limit of 10 files"):
        load_data(clean)


def test_odd_names_and_empty_folders(clean, monkeypatch):
    (clean / "dog").rename(clean / "[b]犬 =1+1")
    (clean / "bird").mkdir()
    monkeypatch.chdir(clean)
    data = load_data(".", group=r"p(\d+)_")
    assert (data.name, data.classes) == ("clean", ("[b]犬 =1+1", "cat"))
    assert data.notes == (Note("there are no images or sounds in 'bird'.", "warning"),)


def test_a_known_name_wins_over_a_folder(clean, monkeypatch):
    monkeypatch.chdir(clean.rename(clean.with_name("digits")).parent)
    assert len(load_data("digits")) == 1797
    own = load_data("./digits")
    assert len(own) == 24 and own.name != "digits"


@pytest.mark.slow
def test_real_spoken_digits_as_a_folder_grouped_by_speaker(data_dir, tmp_path):
    for path in (data_dir / "fsdd" / "recordings").glob("*.wav"):
        new(tmp_path / path.name[0] / path.name).symlink_to(path.absolute())
    data = load_data(tmp_path, group="_([a-z]+)_")
    assert (len(data), len(data.classes), data.reading["rate"]) == (3000, 10, 8000)
    assert [len(set(data.groups[part])) for part in vars(split(data, 0)).values()] == [4, 1, 1]


@pytest.mark.parametrize("names", [("training_set", "test_set"), ("TrainData", "Test Images"), ("trainset", "val2017")])
def test_longer_names_of_a_split_are_not_classes(tmp_path, names):
    for index, (name, stem, image) in enumerate(pictures()):
        image.save(new(tmp_path / "data" / names[index % 4 == 0] / name / f"{stem}.png"))
    data = load_data(tmp_path / "data")
    assert data.classes == ("cat", "dog") and data.fixed_test and len(split(data, 0).test) == 6


def test_a_class_may_mention_a_train(clean):
    (clean / "cat").rename(clean / "toy train")
    assert load_data(clean).classes == ("dog", "toy train")


def test_a_split_that_was_unpacked_twice_is_refused(clean, tmp_path):
    for part in "seg_train", "seg_test":
        shutil.copytree(clean, tmp_path / "data" / part / part)
    with pytest.raises(InputError, match="Move the folders in .*seg_train up one level"):
        load_data(tmp_path / "data")


def test_classes_below_the_top_level_earn_a_warning(clean, tmp_path):
    for site in "north", "south":
        shutil.copytree(clean, tmp_path / "data" / site)
    warnings = [note.text for note in load_data(tmp_path / "data").notes if note.level == "warning"]
    assert "'cat', 'dog', are neither classes nor a split" in " ".join(warnings)


@pytest.mark.parametrize("pattern", [r"^([^_]+)_", r"^[^_]+", r"(.*)_", r"^(s\d)", r"/(\w+)_"])
def test_a_person_in_two_classes_is_one_group(tmp_path, pattern):
    for index, (name, _, image) in enumerate(pictures()):
        image.save(new(tmp_path / "data" / name / f"s{index % 6}_{index}.png"))
    assert np.bincount(load_data(tmp_path / "data", group=pattern).groups).tolist() == [4] * 6
