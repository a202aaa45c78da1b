"""Images keep their shades and clips their sound, or the user is told: in files and in Python."""

import io
import json
import struct
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from fastai.data.core import DataLoaders
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

import benford_research as br
from benford_research.datasets.load import find_samples, load_data, read_new
from benford_research.datasets.own.images import UPPER_BITS, ImageFormat, _lost_bits

LABELS = np.arange(12) % 2
GREY = np.random.default_rng(0).integers(256, size=(12, 10, 14))
COLOUR = np.random.default_rng(1).integers(256, size=(12, 10, 14, 3))
TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(32_000) / 16_000)
NOISE = np.random.default_rng(2).uniform(-0.5, 0.5, 32_000)


def at_depth(pixels, top):
    return (pixels * top / 255).round().astype(np.uint16)


def png(values):
    "A PNG file of 16 bits, with one to four channels."
    height, width, channels = np.atleast_3d(values).shape
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND": b"",
    }
    return png_of(chunks)


def png_of(chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks.items()
    )


def tiff(values, order="<", deflate=False, planar=False, turn=1, more=None):
    "A TIFF file of 16 bits, in RGB unless `more` tags say otherwise."
    planes = values.transpose(2, 0, 1) if planar else [values]
    strips = [plane.astype(f"{order}u2").tobytes() for plane in planes]
    strips = [zlib.compress(strip) for strip in strips] if deflate else strips
    sizes = [len(strip) for strip in strips]
    tags = {256: [values.shape[1]], 257: [len(values)], 258: [16] * 3, 259: [8 if deflate else 1], 262: [2]}
    tags |= {273: np.cumsum([8, *sizes[:-1]]), 274: [turn], 277: [3], 279: sizes, 284: [2 if planar else 1]}
    tags |= more or {}
    body, entries = b"".join(strips), b""
    for tag, numbers in sorted(tags.items()):
        packed = struct.pack(f"{order}{len(numbers)}H", *numbers)
        place = packed.ljust(4, b"\0") if len(numbers) == 1 else struct.pack(f"{order}I", 8 + len(body))
        entries += struct.pack(f"{order}HHI", tag, 3, len(numbers)) + place
        body += packed
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return head + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def image_file(pixels, kind="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def sound_file(wave, kind="WAV", rate=16_000, **options):
    soundfile.write(file := io.BytesIO(), wave, rate, format=kind, **options)
    return file.getvalue()


def folder_of(folder, contents, suffix):
    "Class folders whose order is that of `contents`."
    for number, content in enumerate(contents):
        path = folder / "ab"[2 * number >= len(contents)] / f"{number:02}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


def clips_with(folder, content, suffix):
    "Seven ordinary clips, and then the one of interest."
    folder_of(folder, [sound_file(TONE)] * 7, "wav")
    (folder / "b" / f"odd.{suffix}").write_bytes(content)
    return folder


def doubts(data):
    return " ".join(note.text for note in data.notes if note.level == "warning")


def gap(inputs, pixels):
    "The largest difference between inputs and 8-bit pixels."
    return np.abs(inputs.permute(0, 2, 3, 1).numpy() - pixels.reshape(*pixels.shape[:3], -1)).max()


def read(source, data):
    said = []
    return read_new(source, data.reading, said.append)[1], " ".join(said)


DEEP_COLOUR = {
    "png": ("png", png),
    "png with alpha": ("png", lambda values: png(np.dstack([values, np.full(values.shape[:2], 65535)]))),
    "ppm": ("ppm", lambda values: b"P6 14 10 65535\n" + values.astype(">u2").tobytes()),
    "tiff": ("tif", tiff),
    "big-endian tiff": ("tif", lambda values: tiff(values, ">")),
    "compressed tiff": ("tif", lambda values: tiff(values, ">", deflate=True)),
    "planar tiff": ("tif", lambda values: tiff(values, planar=True)),
    "sideways tiff": ("tif", lambda values: tiff(np.rot90(values), turn=6)),
}


@pytest.mark.parametrize("top", [1023, 65535])
@pytest.mark.parametrize("form", DEEP_COLOUR)
def test_deep_colour_keeps_its_levels(form, top, tmp_path):
    suffix, encode = DEEP_COLOUR[form]
    data = load_data(folder_of(tmp_path, [*map(encode, at_depth(COLOUR, top))], suffix))
    assert gap(data.inputs, COLOUR) == 0 and not doubts(data)
    inputs, said = read(tmp_path, data)
    assert inputs.equal(data.inputs) and not said


def test_deep_grey_with_alpha_keeps_its_levels(tmp_path):
    alpha = np.where(np.arange(14) < 3, 0, 65535) + 0 * GREY
    data = load_data(folder_of(tmp_path, [*map(png, np.stack([at_depth(GREY, 1023), alpha], axis=-1))], "png"))
    assert gap(data.inputs, np.where(alpha, GREY, 255)) == 0


def test_lower_bits_that_cannot_be_read_earn_a_warning(tmp_path):
    contents = [tiff(values, deflate=True, planar=True) for values in at_depth(COLOUR, 1023)]
    assert "only the upper 8 bits of 12 images" in doubts(load_data(folder_of(tmp_path, contents, "tif")))


@pytest.mark.parametrize(("dtype", "top", "hot"), [("u2", 1023, 65535), ("u2", 16383, 65535), ("f4", 1, 1e9)])
def test_hot_pixels_are_clipped_and_named(dtype, top, hot, tmp_path):
    values, expected = (GREY * top / 255).astype(dtype), GREY.copy()
    values[3, [2, 7], [5, 5]], expected[3, [2, 7], [5, 5]] = hot, 255
    data = load_data(folder_of(tmp_path, [image_file(image, "TIFF") for image in values], "tif"))
    assert gap(data.inputs, expected) == 0 and "1 image ('a/03.tif') lie outside" in doubts(data)


@pytest.mark.parametrize("values", [(GREY + 29_000).astype("u2"), (GREY / 50).astype("f4"), (GREY / 1e6).astype("f4")])
def test_a_narrow_range_keeps_its_levels(values, tmp_path):
    data = load_data(folder_of(tmp_path, [image_file(image, "TIFF") for image in values], "tif"))
    assert gap(data.inputs, GREY) == 0 and not doubts(data)


@pytest.mark.parametrize(
    ("dtype", "top", "fill"),
    [
        ("f4", 1, -9999),
        ("f4", 1, -3.4e38),
        ("i4", 1023, -9999),
        ("i4", 1, -32768),
        ("u2", 255, 65535),
        ("u2", 4095, 65535),
    ],
)
def test_a_fill_value_that_erases_the_pictures_is_named(dtype, top, fill, tmp_path):
    values = (GREY * top / 255 if dtype == "f4" else at_depth(GREY, top)).astype(dtype)
    assert not doubts(load_data(folder_of(tmp_path / "clean", [image_file(image, "TIFF") for image in values], "tif")))
    values[:, :3, :3] = fill
    data = load_data(folder_of(tmp_path / "filled", [image_file(image, "TIFF") for image in values], "tif"))
    for said in doubts(data), read(tmp_path / "filled", data)[1]:
        assert "12 images" in said and "fill value or a saturated patch" in said


def test_a_deep_mask_has_few_shades_and_loses_none(tmp_path):
    assert not doubts(load_data(folder_of(tmp_path, [*map(png, GREY // 64 * 20_000)], "png")))


def test_a_ppm_of_12_bits_keeps_its_levels(tmp_path):
    def load(values):
        contents = [b"P6 14 10 4095\n" + image.astype(">u2").tobytes() for image in values]
        return load_data(folder_of(tmp_path / str(values.max()), contents, "ppm"))

    data = load(at_depth(COLOUR, 4095))
    assert gap(data.inputs, COLOUR) == 0 and not doubts(data)
    for narrow in COLOUR, 2000 + COLOUR // 2:
        assert len(load(narrow).inputs.unique()) >= len(np.unique(narrow)) - 1  # 255 of 4,095 is a little below 1/16


@pytest.mark.parametrize("top", [4095, 65535])
def test_a_tiff_in_which_zero_is_white(top, tmp_path):
    contents = [tiff(values, more={258: [16], 262: [0], 277: [1]}) for values in at_depth(255 - GREY, top)]
    data = load_data(folder_of(tmp_path, contents, "tif"))
    assert gap(data.inputs, GREY) == 0 and not doubts(data)
    assert read(Image.open(io.BytesIO(contents[0])), data)[0].equal(data.inputs[:1])


@pytest.mark.parametrize(("more", "words"), [({338: [0]}, "further bands"), ({}, "last band"), ({338: [2]}, "")])
def test_a_fourth_band_is_named_unless_it_is_transparency(more, words, tmp_path):
    bands = at_depth(np.concatenate([COLOUR, 255 * (GREY[..., None] > 50)], axis=-1), 65535)
    contents = [tiff(values, more={258: [16] * 4, 277: [4]} | more) for values in bands]
    said = doubts(load_data(folder_of(tmp_path, contents, "tif")))
    assert words in said and bool(said) == bool(words)


def test_mixed_depths(tmp_path):
    values = at_depth(GREY, 4095)
    values[0] = GREY[0] * 257
    assert gap(load_data(folder_of(tmp_path, [*map(png, values)], "png")).inputs, GREY) == 0
    values[0] = GREY[0] * 256
    assert "fewer than 16 shades are left of 11" in doubts(load_data(folder_of(tmp_path, [*map(png, values)], "png")))


def test_deep_files_are_scaled_for_a_model_of_8_bits(tmp_path):
    data = load_data(folder_of(tmp_path / "8", [*map(image_file, GREY.astype(np.uint8))], "png"))
    inputs, said = read(folder_of(tmp_path / "12", [*map(png, at_depth(GREY, 4095))], "png"), data)
    assert inputs.equal(data.inputs) and "trained on 8-bit images" in said
    inputs, said = read(folder_of(tmp_path / "16", [*map(png, GREY // 4 * 257)], "png"), data)
    assert inputs.equal(data.inputs // 4) and said.startswith("The new samples reach about 63")
    assert "far outside the old ones'" in read(tmp_path / "16" / "a", data)[1]  # however few they are


def test_a_white_drawing_on_a_clear_ground_earns_a_warning(tmp_path):
    drawings = np.stack([0 * GREY + 255, GREY], axis=-1).astype(np.uint8)
    assert "blank picture" in doubts(load_data(folder_of(tmp_path, [*map(image_file, drawings)], "png")))


@pytest.mark.slow
def test_a_model_of_8_bits_predicts_from_12(tmp_path, benford):
    eight = folder_of(tmp_path / "8", [*map(image_file, GREY.astype(np.uint8))], "png")
    twelve = folder_of(tmp_path / "12", [*map(png, at_depth(GREY, 4095))], "png")
    benford("fit", eight, "--model", "mlp", "--epochs", 1, "--out", tmp_path / "model")
    model = br.load_model(tmp_path / "model")
    expected = model.predict(eight).to_numpy()
    for source in twelve, [*map(Image.fromarray, at_depth(GREY, 4095))]:
        with pytest.warns(UserWarning, match="4095 as white. .* The model was trained on 8-bit images"):
            np.testing.assert_array_equal(model.predict(source), expected)


@pytest.mark.parametrize(("trained", "new", "words"), [(4095, 65000, "clipped"), (65000, 16383, "reach only")])
def test_another_depth_than_the_models_earns_a_warning(trained, new, words, tmp_path):
    data = load_data(folder_of(tmp_path / "old", [*map(png, at_depth(GREY, trained))], "png"))
    assert words in read(folder_of(tmp_path / "new", [*map(png, at_depth(GREY, new))], "png"), data)[1]


@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_deep_pictures_in_python_are_read_as_their_files(pixels):
    pictures = [Image.open(io.BytesIO(png(values))) for values in at_depth(pixels, 4095)]
    for source in (pictures, LABELS), list(zip(pictures, LABELS, strict=True)):
        data = load_data(source)
        assert gap(data.inputs, pixels) == 0
        assert read(pictures[0], data)[0].equal(data.inputs[:1])


@pytest.mark.slow
def test_an_image_folder_of_deep_files_earns_a_warning(tmp_path):
    from torchvision.datasets import ImageFolder

    folder_of(tmp_path, [*map(png, at_depth(COLOUR, 1023))], "png")
    assert "Pass the folder's path" in doubts(load_data(ImageFolder(tmp_path)))


def test_arrays_on_another_scale_earn_a_warning(tmp_path):
    scans = load_data((at_depth(GREY, 4095), LABELS))
    assert not read(at_depth(GREY, 4000), scans)[1]
    for other in at_depth(GREY, 1023), at_depth(GREY, 65535), GREY / 255:
        assert "bit depth" in read(other, scans)[1]
    clips = load_data(clips_with(tmp_path, sound_file(TONE), "wav"))
    assert not read(TONE / 20, clips)[1] and all("same scale" in read(TONE * by, clips)[1] for by in (0.001, 32768))


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's own
def test_a_bad_exif_block_stops_nothing(tmp_path):
    def block(*entries):
        listed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
        return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + listed + bytes(4)

    sideways = (ExifTags.Base.Orientation, 3, 1, b"\6")
    blocks = [
        b"Exif\0\0not a TIFF header",
        b"Exif\0\0II*",
        block(sideways, (ExifTags.Base.XResolution, 2, 3, b"72"), (ExifTags.Base.Make, 11, 1, b"\1")),
        block(sideways, (ExifTags.Base.XResolution, 7, 1, b"H"), (ExifTags.Base.ResolutionUnit, 3, 1, b"\2")),
    ]
    pixels = GREY[0].astype(np.uint8)
    contents = [image_file(pixels, "JPEG", exif=exif, dpi=(72, 72)) for exif in blocks[:2]]
    contents += [image_file(pixels, "JPEG", exif=exif) for exif in blocks[2:]]
    stored = np.asarray(Image.open(io.BytesIO(image_file(pixels, "JPEG"))))
    data = load_data(folder_of(tmp_path, [*contents, *[image_file(pixels, "JPEG")] * 4], "jpg"))
    assert (data.inputs[:2, 0].numpy() == stored).all() and "EXIF block of 2 images" in doubts(data)
    upright = read(Image.fromarray(np.rot90(stored, -1)), data)[0]
    assert (data.inputs[2:4].int() - upright).abs().max() <= 1
    assert read(Image.open(io.BytesIO(contents[0])), data)[0].equal(data.inputs[:1])


@pytest.mark.parametrize(("kind", "suffix"), [("WAV", "wav"), ("AIFF", "aiff"), ("NIST", "wav")])
def test_a_header_that_claims_16_bytes_too_many(kind, suffix, tmp_path):
    data = load_data(clips_with(tmp_path, sound_file(TONE, kind)[:-16], suffix))
    assert (data.inputs[-1, 0, :-8] - data.inputs[0, 0, :-8]).abs().max() < 1e-4
    assert f"odd.{suffix}" in " ".join(map(str, data.notes)) and not doubts(data)


COMPRESSED = [("OGG", "VORBIS", "ogg"), ("OGG", "OPUS", "opus"), ("MP3", None, "mp3")]


@pytest.mark.parametrize(
    ("kind", "subtype", "suffix"), [*COMPRESSED, ("AU", None, "au"), ("RF64", None, "wav"), ("NIST", None, "wav")]
)
def test_half_a_file_is_refused(kind, subtype, suffix, tmp_path):
    whole = sound_file(np.tile(NOISE, 2), kind, subtype=subtype)
    assert not doubts(load_data(clips_with(tmp_path, whole, suffix)))
    with pytest.raises(br.InputError, match=f"odd.{suffix} is cut off"):
        load_data(clips_with(tmp_path, whole[: len(whole) // 2], suffix))


@pytest.mark.parametrize(("kind", "subtype", "suffix"), COMPRESSED)
def test_a_hole_is_refused_and_joined_files_earn_a_warning(kind, subtype, suffix, tmp_path):
    whole = sound_file(np.tile(NOISE, 2), kind, subtype=subtype)
    assert "stops early" in doubts(load_data(clips_with(tmp_path, 2 * whole, suffix)))
    with pytest.raises(br.InputError, match="damaged"):
        load_data(clips_with(tmp_path, whole[: len(whole) // 2] + whole[len(whole) // 2 + 900 :], suffix))


def test_files_that_may_be_cut_off_earn_a_warning(tmp_path):
    ogg, mp3, wav = (sound_file(NOISE, kind) for kind in ("OGG", "MP3", "WAV"))
    bare = mp3.replace(b"Xing", bytes(4), 1)  # states no length
    tagged = b"ID3\3\0\0\0\0\1\0" + bytes(128) + mp3 + b"TAG" + bytes(125)
    assert not doubts(load_data(clips_with(tmp_path / "tagged", tagged, "mp3")))
    for name, content, words in [
        ("ogg", ogg[: ogg.rindex(b"OggS")], "may be cut off"),
        ("mp3", bare[: len(bare) // 2 + 1], "odd.mp3"),
        ("wav", wav[:40] + struct.pack("<I", 8000) + wav[44:], "stops early"),
    ]:
        assert words in doubts(load_data(clips_with(tmp_path / name, content, name)))


def test_floats_on_the_scale_of_integers_earn_a_warning(tmp_path):
    assert not doubts(load_data(clips_with(tmp_path / "loud", sound_file(3 * TONE, subtype="FLOAT"), "wav")))
    said = doubts(load_data(clips_with(tmp_path / "raw", sound_file(32768 * TONE, subtype="FLOAT"), "wav")))
    assert "odd.wav" in said and "32,768" in said


def test_an_offset_is_not_taken_for_sound(tmp_path):
    "The sound pulls the level towards zero, so the pause has the larger squares."
    wave = np.concatenate([np.full(32_000, 0.3), 0.28 + TONE[:16_000] / 5])
    data = load_data(f"{folder_of(tmp_path, [sound_file(wave)] * 8, 'wav')}:seconds=1")
    assert data.inputs[0].std() == pytest.approx(wave[32_000:].std(), rel=1e-3) and "offset" in str(data.notes)


def test_a_codec_that_cannot_seek(tmp_path):
    data = load_data(clips_with(tmp_path, sound_file(TONE, subtype="GSM610"), "wav"))
    assert np.corrcoef(data.inputs[-1, 0], TONE)[0, 1] > 0.9


@pytest.mark.parametrize("hiss", [0, 0.2])
def test_channels_that_cancel_keep_their_sound(hiss, tmp_path):
    stereo = np.stack([TONE + hiss * NOISE, -0.9 * TONE + hiss * NOISE], axis=1)
    batch = np.stack([stereo] * 12)
    folder = clips_with(tmp_path, sound_file(stereo), "wav")
    dataset = torch.utils.data.TensorDataset(torch.tensor(batch).mT, torch.tensor(LABELS))
    for source, new in [(folder, folder), ((batch, LABELS), batch), (dataset, dataset)]:
        data = load_data(source)
        assert np.abs(data.inputs[-1, 0].numpy() - stereo[:, 0]).max() < 1e-4 and "cancel" in doubts(data)
        inputs, said = read(new, data)
        assert inputs.equal(data.inputs) and "cancel" in said


def test_sound_that_resampling_removes_earns_a_warning(tmp_path):
    call = sound_file(np.sin(2 * np.pi * 30_000 * np.arange(9600) / 96_000) / 2, rate=96_000)
    data = load_data(folder_of(tmp_path, [call] * 8, "wav"))
    assert "above 8,000 Hz" in doubts(data) and "above 8,000 Hz" in read(tmp_path, data)[1]
    assert not doubts(load_data(f"{tmp_path}:rate=96000"))


def test_spectra_see_all_levels_and_all_sound(tmp_path, benford):
    done = benford(
        "spectrum",
        folder_of(tmp_path / "deep", [*map(png, at_depth(COLOUR, 1023))], "png"),
        folder_of(tmp_path / "plain", [*map(image_file, COLOUR.astype(np.uint8))], "png"),
        folder_of(tmp_path / "stereo", [sound_file(np.stack([NOISE, -NOISE], axis=1), subtype="FLOAT")], "wav"),
        folder_of(tmp_path / "mono", [sound_file(NOISE, subtype="FLOAT")], "wav"),
        "--json",
    )
    deep, plain, stereo, mono, *_ = (row["counts"] for row in json.loads(done.stdout))
    assert (deep, stereo) == (plain, mono) and "1023 as white" in done.stderr and "cancel" in done.stderr


def test_other_numbers_get_another_fingerprint(tmp_path):
    "The fingerprints are those of the first release."
    stereo = (np.arange(8000)[:, None] % 50 - 25) * [300, 200]
    grey = np.arange(12 * 140).reshape(12, 10, 14) * 2
    cases = {
        "stereo": ([sound_file(stereo.astype("i2"))] * 8, "wav"),
        "cancelling": ([sound_file((stereo * [1, -1]).astype("i2"))] * 8, "wav"),
        "deep grey": ([b"P5 14 10 65535\n" + image.astype(">u2").tobytes() for image in grey], "pgm"),
        "deep colour": ([tiff(np.dstack([image * 19, image, image])) for image in grey], "tif"),
    }
    found = {name: load_data(folder_of(tmp_path / name, *case)).fingerprint for name, case in cases.items()}
    released = {"stereo": "f8924ae9d44933eb", "cancelling": "f82f19dda2a93e4b"}
    released |= {"deep grey": "fb51241481cbeee8", "deep colour": "b77ba8f8c6d040c1"}
    assert [name for name in cases if found[name] == released[name]] == ["stereo", "deep grey"], found


def test_the_cache_keeps_the_warnings_and_serves_no_other_revision(tmp_path, monkeypatch):
    monkeypatch.setenv("BENFORD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("benford_research.datasets.own.files.WORTH_SECONDS", 0)
    folder = clips_with(tmp_path / "clips", sound_file(np.stack([TONE, -TONE], axis=1)), "wav")
    first, second = load_data(folder), load_data(folder)
    assert "cancel" in doubts(second) and (first.notes, first.fingerprint) == (second.notes, second.fingerprint)
    monkeypatch.setattr("benford_research.datasets.own.decoding.DECODING_REVISION", 1)
    load_data(folder)
    assert len(list((tmp_path / "cache" / "decoded").iterdir())) == 2


BYTES = GREY.astype(np.uint8)


def test_one_image_is_never_a_batch_of_its_rows():
    grey, colour = load_data((BYTES, LABELS)), load_data((COLOUR.astype(np.uint8), LABELS))
    for data, image in (grey, COLOUR[0]), (colour, np.dstack([COLOUR[0], GREY[0]])):
        with pytest.raises(br.InputError, match="An image has . channels"):
            read(image, data)
    for data, image in (grey, GREY[0]), (grey, GREY[0, ..., None]), (colour, COLOUR[0]), (colour, colour.inputs[0]):
        inputs, said = read(image, data)
        assert inputs.equal(data.inputs[:1]) and not said
    assert "flattened" in read(GREY.reshape(12, -1), grey)[1]
    assert "flattened" in read(COLOUR.reshape(12, -1), colour)[1]
    for size in None, 8:
        narrow = load_data((BYTES[..., :3], LABELS), image_size=size)
        assert read(BYTES[..., :3], narrow)[0].equal(narrow.inputs)


def test_one_stereo_clip_is_not_silently_two():
    data = load_data((np.tile(TONE[:100], (12, 1, 1)), LABELS))
    stereo = np.stack([TONE[:100]] * 2)
    assert "stereo" in read(stereo, data)[1]
    for source, count in (stereo.T, 1), (stereo[None], 1), (stereo[:, None], 2):
        inputs, said = read(source, data)
        assert inputs.equal(data.inputs[:count]) and not said


class Pictures(torch.utils.data.Dataset):
    "Like torchvision's data sets, which are slow to import."

    def __init__(self, labels=LABELS, **attributes):
        self.labels = labels
        vars(self).update(attributes)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return BYTES[index, :, 2:12], self.labels[index]


def test_class_names_are_trusted_only_where_they_can_be_right():
    def named(dataset):
        data = load_data(dataset)
        return data.classes, "renumbered" in doubts(data)

    def files(folders):
        samples = [(f"root/{folders[label]}/{i}.png", label) for i, label in enumerate(LABELS)]
        return Pictures(classes=[*"abcd"], root="root", loader=None, samples=samples)

    assert named(files("bd")) == (("0", "1"), True)
    assert named(files("ab")) == (("a", "b"), False)
    assert named(Pictures(classes=[*"ab"], targets=1 - LABELS)) == (("0", "1"), True)
    assert named(Pictures(classes=[*"ab"], targets=LABELS, target_transform=int)) == (("a", "b"), False)
    assert named(Pictures(classes=[*"ab"], target_transform=int)) == (("a", "b"), True)
    assert named(Pictures(classes=[*"abc"], targets=LABELS)) == (("a", "b"), True)
    three = Pictures(np.arange(12) % 3, classes=[*"abc"], targets=np.arange(12) % 3)
    assert named(torch.utils.data.Subset(three, [0, 1, 3, 4, 6, 7])) == (("a", "b"), False)


def test_files_that_missed_the_transform_earn_a_warning(tmp_path):
    data = load_data(Pictures())
    for source in folder_of(tmp_path / "whole", [*map(image_file, BYTES)], "png"), BYTES, Image.fromarray(BYTES[0]):
        assert "transform crops" in read(source, data)[1]
        assert not read(source, load_data((BYTES[..., 2:12], LABELS)))[1]
    for source in folder_of(tmp_path / "cropped", [*map(image_file, BYTES[..., 2:12])], "png"), Pictures():
        assert not read(source, data)[1]


def test_masks_on_another_scale_earn_a_warning(tmp_path):
    flags, ones = GREY > 128, (GREY > 128).astype(np.uint8)
    files = folder_of(tmp_path, [*map(image_file, ones)], "png")
    for old, same, other in ((ones, LABELS), files, flags), (files, ones, flags), ((flags, LABELS), flags, files):
        data = load_data(old)
        assert "same scale" in read(other, data)[1] and not read(same, data)[1]


@pytest.mark.parametrize("values", [at_depth(GREY, 16383), (4 * GREY + 29_000).astype("u2")])
def test_pixels_that_missed_the_models_range_earn_a_warning(values, tmp_path):
    data = load_data(folder_of(tmp_path / "deep", [*map(png, values)], "png"))
    export = (values >> 8).astype(np.uint8)
    for source in values / 65535, [*export], folder_of(tmp_path / "export", [*map(image_file, export)], "png"):
        assert "pass the deep files" in read(source, data)[1]


def laid_out(folder, paths):
    for pixels, path in zip(BYTES, paths, strict=True):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(image_file(pixels))
    return folder


def test_folders_within_classes_suggest_a_group_that_works(tmp_path):
    laid_out(tmp_path, [f"{'ab'[i // 6]}/patient_{i // 2}/{i}.png" for i in range(12)])
    pattern = doubts(load_data(tmp_path)).split("--group '")[1].split("'")[0]
    data = load_data(tmp_path, group=pattern)
    assert data.groups.tolist() == [i // 2 for i in range(12)] and not doubts(data)


def test_masks_beside_their_images_earn_a_warning(tmp_path):
    beside = laid_out(tmp_path / "1", [f"{'ab'[i // 6]}/{i // 2}{'_mask' * (i % 2)}.png" for i in range(12)])
    alone = laid_out(tmp_path / "2", [f"{'ab'[i // 6]}/{i}_mask.png" for i in range(12)])
    assert "a/0_mask.png" in doubts(load_data(beside)) and not doubts(load_data(alone))


@pytest.mark.parametrize("tops", [("train", "eval", "test"), ("train", "val", "eval")])
def test_a_folder_named_eval_is_a_part_of_the_split(tops, tmp_path):
    data = load_data(laid_out(tmp_path, [f"{tops[i // 4]}/{'ab'[i // 2 % 2]}/{i:02}.png" for i in range(12)]))
    assert data.parts.tolist() == [i // 4 for i in range(12)] and gap(data.inputs, GREY) == 0


def test_long_group_ids_are_not_lookalikes():
    data = load_data((GREY[:, 0], LABELS), group=1234567890123456700 + np.arange(12) // 2)
    assert len(set(data.groups)) == 6 and "spell" not in doubts(data)


def test_signed_bytes_do_not_wrap_round(tmp_path):
    ramp = np.tile(np.arange(-80, 80, 10, dtype=np.int8), (16, 1))
    Image.fromarray(ramp.view(np.uint8)).save(tmp_path / "signed.tif", tiffinfo={ExifTags.Base.SampleFormat: 2})
    inputs = read_new(tmp_path / "signed.tif", {"kind": "image", "channels": 1, "size": [16, 16]}, say=str)[1]
    assert (inputs[0, 0, 0].int().diff() > 0).all()


def image_folder(root, classes, channels=3):
    for name in classes:
        (root / name).mkdir(parents=True)
        for number, pixels in enumerate(COLOUR.astype(np.uint8)):
            Image.fromarray(pixels[..., [0, 1, 2, 0][:channels]] ^ ord(name)).save(root / name / f"{number}.png")
    return ImageFolder(root, ToTensor())


@pytest.mark.parametrize("channels", [3, 4])
def test_files_that_the_training_loader_read_otherwise_are_named(tmp_path, channels):
    said = []
    read_new(tmp_path / "a", load_data(image_folder(tmp_path, "ab", channels)).reading, said.append)
    assert any("cannot be repeated" in line for line in said) == (channels == 4)


def test_joined_data_sets_must_number_their_classes_alike(tmp_path):
    train, valid = image_folder(tmp_path / "train", "abc"), image_folder(tmp_path / "valid", "ac")
    for source in train + valid, DataLoaders.from_dsets(train, valid), DataLoaders(*map(DataLoader, (train, valid))):
        with pytest.raises(br.InputError, match="label 1 is 'b' in one data set and 'c'"):
            load_data(source)
    assert len(load_data(DataLoaders(*map(DataLoader, (train, image_folder(tmp_path / "two", "ab")))))) == 60


def test_three_planes_for_a_grey_model_earn_a_doubt():
    said, reading = [], load_data((GREY.astype(np.uint8)[:, None], LABELS)).reading
    assert len(read_new(GREY[:3].astype(np.uint8), reading, said.append)[1]) == 3 and "three grey" in said[0]


def test_a_folder_whose_test_part_has_fewer_bits_is_doubted(tmp_path):
    for part, top in {"train": 16383, "test": 4095}.items():
        for number, pixels in enumerate(GREY):
            (folder := tmp_path / part / str(number % 2)).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.png").write_bytes(png(at_depth(pixels, top)))
    data, said = load_data(tmp_path), []
    assert "bit depth differ" in str(data.notes) and "12 reach only" in str(data.notes)
    read_new(tmp_path, data.reading, said.append)
    assert "12 reach only" in said[0]


@pytest.mark.parametrize("dtype", [np.uint16, float])
def test_a_dark_frame_of_counts_is_read_alone_as_in_company(dtype):
    counts = GREY.astype(dtype)
    counts[0] %= 2
    data = load_data((counts, LABELS))
    for source in counts[:1], list(counts):
        assert read_new(source, data.reading, say=str)[1][0].equal(data.inputs[0])


def test_classes_that_are_the_labels_in_another_order_do_not_rename_them():
    dataset = TensorDataset(torch.tensor(GREY).byte(), torch.tensor(LABELS))
    dataset.classes = np.array([1, 0])
    data = load_data(dataset)
    assert [data.classes[label] for label in data.labels] == list(map(str, LABELS)) and "order" in str(data.notes)


def test_samplers_choose_the_samples_of_their_loaders():
    dataset = TensorDataset(torch.tensor(GREY).byte(), torch.tensor(LABELS))
    loaders = (DataLoader(dataset, sampler=SubsetRandomSampler(part)) for part in (range(4, 12), range(4)))
    assert load_data(DataLoaders(*loaders)).inputs[:, 0].equal(dataset.tensors[0].roll(-4, 0))


def test_a_transform_that_keeps_the_size_is_not_forgotten(tmp_path):
    dataset, said = image_folder(tmp_path, "ab"), []
    dataset.transform = lambda image: ToTensor()(image).flip(2)
    read_new(tmp_path / "a", load_data(dataset).reading, said.append)
    assert "cannot be repeated" in said[0]


@pytest.mark.parametrize("colour, warned", [((200, 10, 10), True), ((90, 90, 90), False)])
def test_colours_that_a_grey_model_cannot_see_are_pointed_out(tmp_path, colour, warned):
    Image.new("RGB", (8, 8), colour).save(tmp_path / "new.png")
    _, remarks = ImageFormat(1, (8, 8)).read(str(tmp_path / "new.png"))
    assert any("colours" in str(remark) for remark in remarks) == warned


def test_a_jpeg_that_lost_its_second_half_is_refused_or_pointed_out(tmp_path):
    path, read = tmp_path / "photo.jpg", lambda: ImageFormat(3, (64, 64)).read(str(path))[1]
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)).save(path)
    whole = path.read_bytes()
    half = whole[: len(whole) // 2]
    path.write_bytes(whole + bytes(100))
    assert not read()
    path.write_bytes(half + b"\xff\xd9")
    assert "cut short" in str(read())
    path.write_bytes(half + bytes(len(half)))
    with pytest.raises(br.InputError, match="photo.jpg: its end is missing"):
        read()


@pytest.mark.parametrize("deflate", [False, True])
def test_signed_big_endian_tiffs(tmp_path, deflate):
    ramp = np.tile(np.arange(16) * 200 - 1000, (16, 1))
    (tmp_path / "a.tif").write_bytes(tiff(ramp, ">", deflate, more={258: [16], 262: [1], 277: [1], 339: [2]}))
    inputs = read_new(tmp_path / "a.tif", {"kind": "image", "channels": 1, "size": [16, 16]}, say=str)[1]
    assert (inputs[0, 0, 0].int().diff() > 0).all()


def test_a_stack_of_imagej_is_not_its_first_frame(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "a.tif", description="ImageJ=1.53\nimages=5\nslices=5\n")
    with pytest.raises(br.InputError, match="several frames"):
        ImageFormat(1, (8, 8))(str(tmp_path / "a.tif"))


def test_a_damaged_page_of_ogg_is_refused(tmp_path):
    content = bytearray(sound_file(TONE, "OGG"))
    content[-100] ^= 255
    with pytest.raises(br.InputError, match="cut off or damaged"):
        load_data(clips_with(tmp_path, content, "ogg"))


def test_sound_beyond_what_a_header_states_is_named(tmp_path):
    stale = bytearray(sound_file(TONE, "AU"))
    stale[8:12] = struct.pack(">I", len(stale) // 8 * 2)
    for suffix, content in {"au": stale, "flac": 2 * sound_file(TONE, "FLAC")}.items():
        assert "stops early" in doubts(load_data(clips_with(tmp_path / suffix, content, suffix)))


FIELDS, HALVES = np.random.default_rng(0).normal(size=(20, 16, 16)), np.arange(20) % 2


def test_arrays_far_from_zero_are_not_padded_with_it():
    assert [load_data((FIELDS + offset, HALVES)).augment for offset in (0, 1, 300)] == ["crop", "crop", "none"]


def test_tiny_values_are_kept():
    data = load_data((tiny := np.abs(FIELDS) * 1e-12, HALVES))
    assert np.allclose(data.inputs[:, 0], tiny, atol=0)


def test_new_images_that_were_not_normalised_are_named():
    data = load_data((FIELDS, HALVES))
    assert "negative values" in read(np.abs(FIELDS), data)[1] and not read(FIELDS, data)[1]


def test_new_pictures_that_missed_the_training_transform_are_named(tmp_path):
    dataset = image_folder(tmp_path, "ab")
    dataset.transform = ImageOps.invert
    assert "cannot be repeated" in read([Image.open(tmp_path / "a/0.png")], load_data(dataset))[1]


def test_unsigned_tiffs_of_32_bits(tmp_path):
    ramp = np.tile(np.arange(16, dtype="<u4") << 28, (16, 1))
    (tmp_path / "a.tif").write_bytes(tiff(ramp.view("<u2"), more={256: [16], 258: [32], 262: [1], 277: [1]}))
    inputs = read_new(tmp_path / "a.tif", {"kind": "image", "channels": 1, "size": [16, 16]}, say=str)[1]
    assert (inputs[0, 0, 0].int().diff() > 0).all()


def test_a_cut_file_is_refused_whatever_pillow_was_told(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    Image.fromarray(COLOUR[0].astype(np.uint8)).save(path := tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(br.InputError, match="truncated"):
        ImageFormat(3, (8, 8))(str(path))
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_an_empty_line_in_a_list_of_files_is_named(tmp_path):
    Image.fromarray(GREY[0].astype(np.uint8)).save(tmp_path / "a.png")
    (tmp_path / "list.csv").write_text('file\na.png\n""\na.png\n')
    said = []
    assert len(find_samples(tmp_path / "list.csv", said.append)[1]) == 2 and said[0] == "Skipped as blank: row 3."
    assert len(said) == 2 and "several rows name one file" in said[1]


def half_copied(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


@pytest.mark.parametrize("kind", ["TIFF", "BMP", "WAV", "AIFF"])
def test_a_file_that_ends_in_zeros_is_warned_of(kind, tmp_path):
    whole = (
        sound_file(TONE, kind) if kind in ("WAV", "AIFF") else image_file(COLOUR[0].astype(np.uint8).repeat(4, 0), kind)
    )
    data = load_data(folder_of(tmp_path, [whole] * 11 + [half_copied(whole)], kind.lower()))
    assert f"('b/11.{kind.lower()}') is all zeros" in doubts(data)


def test_a_png_that_ends_in_zeros_is_refused(tmp_path):
    (tmp_path / "a.png").write_bytes(half_copied(image_file(COLOUR[0].astype(np.uint8))))
    with pytest.raises(br.InputError, match="zeros stand in its place"):
        ImageFormat(3, (8, 8))(str(tmp_path / "a.png"))


@pytest.mark.parametrize("as_file", [True, False])
@pytest.mark.parametrize("alpha", [0, 255])
def test_predict_says_that_it_lays_an_image_on_white(as_file, alpha, tmp_path):
    data = load_data(folder_of(tmp_path / "set", [image_file(pixels.astype(np.uint8)) for pixels in COLOUR], "png"))
    image = Image.fromarray(COLOUR[0].astype(np.uint8)).convert("RGBA")
    image.putpixel((0, 0), (0, 0, 0, alpha))
    image.save(tmp_path / "new.png")
    said = []
    read_new([tmp_path / "new.png" if as_file else image], data.reading, said.append)
    assert any("transparency on white" in line for line in said) == (alpha == 0)


@pytest.mark.parametrize("top, warns", [(1, True), (255, False)])
@pytest.mark.parametrize("given", ["array", "dataset", "files"])
def test_small_values_that_resizing_rounds_away_are_pointed_out(given, top, warns, tmp_path):
    masks = (top * (np.random.default_rng(0).random((12, 64, 64)) < 0.05)).astype(np.uint8)
    for number, mask in enumerate(masks):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        Image.fromarray(mask).save(tmp_path / f"{number % 2}/{number}.png")
    source = {"array": (masks, LABELS), "dataset": list(zip(masks[:, None], LABELS, strict=True)), "files": tmp_path}
    assert any("rounds away" in note.text for note in load_data(source[given], image_size=8).notes) == warns


def test_clips_far_quieter_than_the_training_files_are_pointed_out(tmp_path):
    for number in range(12):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        (tmp_path / f"{number % 2}/{number}.wav").write_bytes(sound_file(np.roll(NOISE[:4000], number)))
    reading, values = load_data(tmp_path).reading, NOISE[None, None, :4000] * 32767
    (tmp_path / "new.wav").write_bytes(sound_file(values.ravel().astype(np.int32), subtype="PCM_32"))
    for new, warns in [(values.astype(np.int16), False), (values.astype(np.int32), True), (tmp_path / "new.wav", True)]:
        said = []
        read_new(new, reading, said.append)
        assert any("same scale" in line for line in said) == warns


def test_one_clip_of_16_bit_values_in_32_bits_is_pointed_out(tmp_path):
    for number in range(12):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        values = (np.roll(NOISE[:4000], number) * 32767).astype(np.int16 if number else np.int32)
        (tmp_path / f"{number % 2}/{number}.wav").write_bytes(sound_file(values, subtype="PCM_32"))
    assert "nearly only silence in 1 clip" in str(load_data(tmp_path).notes)


@pytest.mark.parametrize("option", ["sampler", "batch_sampler"])
def test_a_loader_that_lists_its_samples_gives_only_those(option):
    dataset = TensorDataset(torch.tensor(GREY[:, None], dtype=torch.uint8), torch.tensor(LABELS))
    parts = [[*range(8)], [*range(8, 12)]]
    loaders = [DataLoader(dataset, **{option: part if option == "sampler" else [part]}) for part in parts]
    assert load_data(DataLoaders(*loaders)).inputs[:, 0].tolist() == GREY.tolist()


def test_a_header_that_leaves_out_a_twentieth_of_the_sound_gets_a_warning(tmp_path):
    content = sound_file(np.resize(NOISE, 16_000))
    data = load_data(
        folder_of(tmp_path, [content[:40] + (30_400).to_bytes(4, "little") + content[44:], *[content] * 7], "wav")
    )
    assert "the decoder stops early in 1 clip" in str(data.notes)


def test_new_clips_that_lose_most_of_their_sound_are_pointed_out(tmp_path):
    clips = [sound_file(np.roll(NOISE[:4000], number), rate=8000) for number in range(8)]
    reading, said = load_data(folder_of(tmp_path / "clips", clips, "wav")).reading, []
    turns = 2 * np.pi * np.arange(24_000) / 48_000
    (tmp_path / "new.wav").write_bytes(sound_file(0.3 * np.sin(6000 * turns) + 0.17 * np.sin(60 * turns), rate=48_000))
    read_new(tmp_path / "new.wav", reading, said.append)
    assert "lost in resampling" in " ".join(said)


@pytest.mark.parametrize("fill", [np.finfo("f4").min, 1e20, -9999, None])
def test_a_fill_value_in_an_array_of_images_gets_a_warning(fill):
    images = (280 + COLOUR[..., 0] / 50).astype("f4")
    images[5, 0, 0] = fill or 290
    assert ("Replace such fill values" in str(load_data((images, LABELS)).notes)) == bool(fill)


@pytest.mark.parametrize("bright, remarked", [(200, True), (1, False)])
def test_a_faint_channel_beside_a_bright_one_is_pointed_out(tmp_path, bright, remarked):
    files = [png(pixels // [4, 1, 1] * [1, 1, bright] + 300) for pixels in COLOUR]
    assert ("of the 256 shades" in str(load_data(folder_of(tmp_path, files, "png")).notes)) == remarked


def test_a_faint_sample_that_the_probe_missed_gets_a_warning():
    images = torch.tensor(np.resize(GREY > 128, (100, 1, 10, 14))).float()
    images[1] *= 0.0015
    assert "round to zero" in str(load_data([(x, i % 2) for i, x in enumerate(images)]).notes)


def test_joined_caf_files_get_a_warning(tmp_path):
    content = sound_file(NOISE[:4000], "CAF")
    assert "stops early in 1 clip" in str(load_data(folder_of(tmp_path, [2 * content, *[content] * 7], "caf")).notes)


def test_an_ultrasonic_call_under_louder_noise_gets_a_warning(tmp_path):
    turns = 2 * np.pi * np.arange(48_000) / 192_000
    clips = [sound_file(0.5 * np.sin((300 + i) * turns) + 0.1 * np.sin(40_000 * turns), rate=192_000) for i in range(8)]
    notes = load_data(folder_of(tmp_path, clips, "wav")).notes
    assert any("some of the sound" in note.text and note.level == "warning" for note in notes)


def test_what_arrays_of_signals_lose_is_said():
    signals = NOISE[:2400].reshape(12, 2, 100)
    assert "averaged" in str(load_data((signals, LABELS)).notes)
    assert load_data((signals[:, None], LABELS)).inputs[:, 0].equal(torch.tensor(signals).float())
    for offset in (0, 1e8):
        notes = str(load_data((signals[:, :1] + offset, LABELS)).notes)
        assert "averaged" not in notes and ("too little for float32" in notes) == bool(offset)


@pytest.mark.parametrize("top, doubted", [(4095, False), (2047, True)])
def test_images_with_one_bit_fewer_than_the_models_get_a_warning(tmp_path, top, doubted):
    data = load_data(folder_of(tmp_path / "old", [png(at_depth(pixels, 4095)) for pixels in GREY], "png"))
    new = folder_of(tmp_path / "new", [png(at_depth(pixels, top)) for pixels in GREY], "png")
    assert ("bit depth" in read(new, data)[1]) == doubted


def test_a_signal_that_cancels_under_a_common_hum_gets_a_warning(tmp_path):
    hum = 0.4 * np.sin(2 * np.pi * 50 * np.arange(32_000) / 16_000)
    stereo = np.stack([hum + 0.4 * TONE, hum - 0.4 * TONE], axis=1)
    assert "cancels when the channels are mixed" in doubts(load_data(clips_with(tmp_path, sound_file(stereo), "wav")))
    unrelated = sound_file(np.stack([NOISE, NOISE[::-1]], axis=1))
    assert not doubts(load_data(clips_with(tmp_path, unrelated, "wav")))


def test_samples_on_two_scales_get_a_warning():
    mixed = GREY / np.resize([1, 1, 255], (12, 1, 1))
    assert "4 of 12 samples reach at most 1" in doubts(load_data((mixed, LABELS)))
    assert "4 of 12 samples reach at most 1" in read(mixed, load_data((GREY, LABELS)))[1]


def test_an_opaque_picture_of_12_bits_keeps_its_colours(tmp_path):
    files = [png(np.dstack([at_depth(pixels, 4095), np.full(pixels.shape[:2], 4095)])) for pixels in COLOUR]
    assert gap(load_data(folder_of(tmp_path, files, "png")).inputs, COLOUR) == 0


def test_a_hot_pixel_does_not_hide_that_only_the_upper_bits_are_read(tmp_path):
    values = at_depth(COLOUR, 1023)
    values[:, 3, 3] = 65535
    files = [tiff(pixels, deflate=True, planar=True) for pixels in values]
    assert "only the upper 8 bits" in doubts(load_data(folder_of(tmp_path, files, "tif")))


@pytest.mark.parametrize("kind, suffix", [("JPEG2000", "jp2"), ("AVIF", "avif")])
def test_deep_files_that_pillow_cuts_to_bytes_get_a_warning(tmp_path, kind, suffix):
    content = bytearray(image_file(COLOUR[0].astype(np.uint8), kind))
    assert not doubts(load_data(folder_of(tmp_path, [content] * 8, suffix)))
    if kind == "AVIF":  # Pillow writes no deep files, so only the header's flag is set
        content[content.index(b"av1C") + 6] |= 64
        assert _lost_bits(SimpleNamespace(format=kind, fp=io.BytesIO(content))) == [UPPER_BITS]
    else:
        start = content.index(b"\xff\x4f\xff\x51") + 42
        content[start : start + 9 : 3] = [11] * 3
        assert "brightest values" in doubts(load_data(folder_of(tmp_path, [content] * 8, suffix)))


def test_zeroed_blocks_within_a_file_get_a_warning(tmp_path):
    content = sound_file(NOISE)
    assert "whole blocks" in doubts(
        load_data(clips_with(tmp_path, content[:8192] + bytes(4096) + content[12288:], "wav"))
    )


@pytest.mark.parametrize("kind, subtype", [("CAF", "PCM_16"), ("W64", "PCM_16"), ("WAV", "FLOAT")])
def test_a_zeroed_end_gets_a_warning_in_each_container(tmp_path, kind, subtype):
    content = sound_file((NOISE * 32768).round() / 32768, kind, subtype=subtype)
    assert "all zeros" in doubts(load_data(clips_with(tmp_path, content[:30_001].ljust(len(content), b"\0"), "wav")))


def test_joined_mp3_files_of_two_rates_get_a_warning(tmp_path):
    joined = sound_file(NOISE, "MP3", 44_100) + sound_file(NOISE, "MP3", 22_050)
    assert "sound may be missing" in doubts(load_data(clips_with(tmp_path, joined, "mp3")))


def test_a_phones_recording_under_another_ending_is_named(tmp_path):
    with pytest.raises(br.InputError, match="compressed audio"):
        load_data(clips_with(tmp_path, b"\0\0\0\x20ftypM4A " + bytes(200), "wav"))


def test_a_second_picture_in_a_pgm_file_is_not_dropped(tmp_path):
    with pytest.raises(br.InputError, match="several frames"):
        load_data(folder_of(tmp_path, [2 * image_file(pixels.astype(np.uint8), "PPM") for pixels in GREY], "pgm"))


def test_a_deep_file_anywhere_in_an_image_folder_gets_a_warning(tmp_path):
    files = [image_file(pixels.astype(np.uint8)) for pixels in GREY[:-1]] + [png(at_depth(GREY[-1], 4095))]
    assert "spoils images" in doubts(load_data(ImageFolder(folder_of(tmp_path, files, "png"))))


@pytest.mark.parametrize("kind, subtype", [("CAF", "PCM_16"), ("WAV", "PCM_U8"), ("WAV", "ULAW"), ("AIFF", "PCM_16")])
def test_sound_past_the_end_that_the_header_gives_gets_a_warning(tmp_path, kind, subtype):
    content = sound_file(TONE[:8000], kind, subtype=subtype)
    assert "stops early" in doubts(load_data(clips_with(tmp_path, content + b"B@@@" * 4000, "wav")))
    assert not doubts(load_data(clips_with(tmp_path, content + b"ID3" + b"tag " * 400, "wav")))


def test_files_on_two_scales_get_a_warning(tmp_path):
    files = [image_file(np.uint8(pixels > 128) * np.uint8([1, 255][i % 2])) for i, pixels in enumerate(GREY)]
    assert "6 of 12 samples reach at most 1" in doubts(load_data(folder_of(tmp_path, files, "png")))


def test_a_hot_pixel_in_arrays_gets_a_warning():
    data, hot = load_data((at_depth(GREY, 1023), LABELS)), at_depth(GREY, 1023)
    hot[:, 3, 3] = np.linspace(1500, 4000, 12)
    assert not doubts(data) and "lone pixels reach 4000" in doubts(load_data((hot, LABELS)))
    assert "lone pixels" in read(hot, data)[1].lower()


def test_new_images_in_other_units_get_a_warning(tmp_path):
    celsius = np.resize(GREY, (40, 10, 14)) / 255 + np.arange(40)[:, None, None] / 40 + 36
    model = br.fit((celsius, np.arange(40) % 2), "mlp", epochs=1, out=tmp_path, verbose=False)
    with pytest.warns(UserWarning, match="deviations from the training mean"):
        model.predict(1.8 * celsius + 32)


def test_a_stuck_column_in_arrays_gets_a_warning():
    stuck = at_depth(GREY, 1023)
    stuck[:, :, 3] = 65535
    assert "the images hold 65535" in doubts(load_data((stuck, LABELS)))


@pytest.mark.parametrize("top", [2047, 4095, 8191])
def test_arrays_with_one_bit_more_or_less_get_a_warning(top):
    assert ("bit depth" in read(at_depth(GREY, top), load_data((at_depth(GREY, 4095), LABELS)))[1]) == (top != 4095)


def test_a_photograph_with_a_preview_that_ends_in_zeros_is_refused(tmp_path):
    pixels = np.resize(COLOUR, (64, 64, 3)).astype(np.uint8)
    content = image_file(pixels, "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    with pytest.raises(br.InputError, match="zeros stand in its place"):
        load_data(folder_of(tmp_path, [content[:1500].ljust(len(content), b"\0")] * 8, "jpg"))


def test_a_clear_shade_in_a_deep_grey_image_is_laid_on_white(tmp_path):
    files = [image_file(at_depth(pixels * (pixels > 99), 4095), transparency=0) for pixels in GREY]
    assert gap(load_data(folder_of(tmp_path, files, "png")).inputs, np.where(GREY > 99, GREY, 255)) == 0


def test_a_flac_file_that_states_too_little_gets_a_warning(tmp_path):
    content = sound_file(NOISE, "FLAC")
    assert not doubts(load_data(clips_with(tmp_path, content, "flac")))
    assert "stops early" in doubts(
        load_data(clips_with(tmp_path, content[:22] + (9000).to_bytes(4) + content[26:], "flac"))
    )


def test_an_ogg_file_that_lacks_a_page_gets_a_warning(tmp_path):
    pages = sound_file(np.tile(NOISE, 4), "OGG").split(b"OggS")
    assert "pages are missing" in doubts(load_data(clips_with(tmp_path, b"OggS".join(pages[:3] + pages[4:]), "ogg")))


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_loader_that_spoils_deep_files_is_seen_through_any_wrapper(tmp_path, pixels):
    from fastai.vision.data import ImageDataLoaders

    folder = folder_of(tmp_path, [*map(png, at_depth(pixels, 4095))], "png")
    loaders = ImageDataLoaders.from_folder(folder, valid_pct=0.3, seed=0, bs=2, num_workers=0)
    for source in (loaders, ImageFolder(folder) + ImageFolder(folder)):
        assert "spoils images" in doubts(load_data(source))
    assert "spoils images" not in doubts(load_data(ImageFolder(folder, loader=Image.open)))


def test_an_opened_tiff_is_read_as_its_file(tmp_path):
    stored = [image_file(np.rot90(pixels).astype(np.uint8), "TIFF", tiffinfo={274: 6}) for pixels in GREY]
    paths = sorted(folder_of(tmp_path, stored, "tif").glob("*/*"))
    assert gap(load_data(([*map(Image.open, paths)], LABELS)).inputs, GREY) == 0


def test_folders_of_one_part_are_said_to_be_pooled(tmp_path):
    for top in ("train", "train_masks", "test"):
        folder_of(tmp_path / top, [*map(image_file, GREY.astype(np.uint8))], "png")
    assert "pooled: 'train', 'train_masks'" in doubts(load_data(tmp_path))


def test_a_dark_frame_in_a_list_is_not_brightened(tmp_path):
    data = load_data(folder_of(tmp_path, [*map(image_file, GREY.astype(np.uint8))], "png"))
    assert read([GREY[0] * 1.0, GREY[1] % 2 * 1.0], data)[0][1].max() == 1


def test_new_clips_of_a_lower_rate_get_a_warning(tmp_path):
    data = load_data(folder_of(tmp_path / "old", [sound_file(NOISE)] * 8, "wav"))
    assert "above 4,000 Hz" in read(folder_of(tmp_path / "new", [sound_file(NOISE[::2], rate=8000)], "wav"), data)[1]


def test_channels_that_cancel_for_a_while_get_a_warning(tmp_path):
    stereo = np.stack([NOISE, NOISE * np.where(np.arange(32_000) < 24_000, 1, -1)], axis=1)
    assert "cancel" in doubts(load_data(clips_with(tmp_path, sound_file(stereo), "wav")))


def test_new_floats_with_negative_values_get_a_warning():
    assert "have negative values" in read(GREY / 128.3 - 1, load_data((GREY / 256.7, LABELS)))[1]


def test_whole_numbers_with_a_huge_offset_keep_their_shades(tmp_path):
    files = [image_file((pixels + 2_000_000_000).astype(np.int32), "TIFF") for pixels in GREY]
    assert gap(load_data(folder_of(tmp_path, files, "tif")).inputs, GREY) == 0
    assert "too little for float32" in doubts(load_data((GREY + 2_000_000_000, LABELS)))


def test_a_second_view_of_full_size_gets_a_warning(tmp_path):
    left, right = COLOUR[:2].astype(np.uint8)
    content = image_file(left, "MPO", save_all=True, append_images=[Image.fromarray(right)])
    assert "only the first view" in doubts(load_data(folder_of(tmp_path, [content] * 8, "jpg")))


def test_predict_says_what_it_mixes_or_flattens(tmp_path):
    data = load_data(folder_of(tmp_path / "old", [sound_file(TONE)] * 8, "wav"))
    assert "down to mono" in read(folder_of(tmp_path / "new", [sound_file(np.stack([TONE] * 2, 1))], "wav"), data)[1]
    faint = [png(pixels * [256, 256, 8]) for pixels in COLOUR]
    assert "of the 256 shades" in read(folder := folder_of(tmp_path / "faint", faint, "png"), load_data(folder))[1]


def test_deep_pictures_that_pillow_has_already_cut_get_a_warning():
    pictures = [Image.open(io.BytesIO(png(pixels))).convert("RGB") for pixels in at_depth(COLOUR, 1023)]
    assert "If the files have 16 bits" in doubts(load_data((pictures, LABELS)))


def test_stacks_in_an_image_folder_get_a_warning(tmp_path):
    more = {"save_all": True, "append_images": [Image.new("L", (14, 10))]}
    files = [image_file(pixels.astype(np.uint8), "TIFF", **more) for pixels in GREY]
    assert "several frames" in doubts(load_data(ImageFolder(folder_of(tmp_path, files, "tif"))))


def test_big_endian_sound_is_the_same_sound():
    clips = (NOISE[:1200].reshape(12, 1, 100) * 30_000).astype(np.int16)
    assert load_data((clips.astype(">i2"), LABELS)).inputs.equal(load_data((clips, LABELS)).inputs)


def test_a_fourth_band_that_is_hardly_ever_opaque_gets_a_warning(tmp_path):
    files = [image_file(np.dstack(pair).astype(np.uint8), "TIFF") for pair in zip(COLOUR, GREY, strict=True)]
    assert "taken for transparency" in doubts(load_data(folder_of(tmp_path, files, "tif")))


def test_zeros_after_a_quiet_part_get_a_note(tmp_path):
    content = sound_file(NOISE / 10_000)
    data = load_data(clips_with(tmp_path, content[:30_000].ljust(len(content), b"\0"), "wav"))
    assert any("is all zeros" in note.text and "odd.wav" in note.text for note in data.notes)


def test_new_images_that_lack_the_offset_of_the_training_images(tmp_path):
    signed, unsigned = ([image_file(np.float32(x / 127.5 + low), "TIFF") for x in GREY] for low in (-1, 0))
    data = load_data(folder_of(tmp_path / "old", signed, "tif"))
    assert "no negative values" in read(folder_of(tmp_path / "new", unsigned, "tif"), data)[1]
    assert not read(tmp_path / "old", data)[1]


def test_a_jpeg_whose_photoshop_block_is_cut_short(tmp_path):
    files = [image_file(np.uint8(x), "JPEG") for x in COLOUR]
    block = b"Photoshop 3.0\x008BIM\x04\x04"
    damaged = [file[:2] + b"\xff\xed" + struct.pack(">H", len(block) + 2) + block + file[2:] for file in files]
    found, clean = (load_data(folder_of(tmp_path / name, some, "jpg")) for name, some in [("1", damaged), ("2", files)])
    assert found.inputs.equal(clean.inputs)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_that_lost_a_block_gets_a_warning(progressive, tmp_path):
    whole = image_file(np.uint8(np.tile(COLOUR[0], (9, 9, 1))), "JPEG", progressive=progressive)
    said = doubts(load_data(folder_of(tmp_path, [whole] * 7 + [whole[:2048] + whole[2560:]], "jpg")))
    assert "damage in 1 image ('b/07.jpg')" in said


@pytest.mark.parametrize("kind, place", [("WAV", 40), ("AU", 8)])
def test_a_sound_that_states_no_length_gets_a_note(kind, place, tmp_path):
    content = sound_file(NOISE, kind)
    data = load_data(clips_with(tmp_path, content[:place] + b"\xff" * 4 + content[place + 4 : 30_000], kind.lower()))
    assert any("states no length" in note.text for note in data.notes)


def test_predicting_says_what_resampling_removes(tmp_path):
    data = load_data(folder_of(tmp_path / "old", [sound_file(TONE)] * 8, "wav"))
    assert "above 8,000 Hz" in read(folder_of(tmp_path / "new", [sound_file(TONE, rate=48_000)], "wav"), data)[1]


@pytest.mark.parametrize("kind", ["MP3", "VOC", "IRCAM"])
def test_a_format_whose_length_cannot_be_checked_gets_a_note(kind, tmp_path):
    content = sound_file(
        NOISE, kind, **({"bitrate_mode": "CONSTANT", "compression_level": 0.5} if kind == "MP3" else {})
    )
    data = load_data(clips_with(tmp_path, content.replace(b"Info", bytes(4), 1), "wav"))
    assert any("a cut would go unseen" in note.text for note in data.notes)


def test_mp3_in_a_wav_file_that_the_decoder_leaves_early(tmp_path):
    frames = sound_file(np.concatenate([NOISE[:4000], np.zeros(64_000)]), "MP3")
    frames = frames[frames.index(frames[:2], frames.index(b"Xing") + 100) :]  # without the frame that states the length
    header = struct.pack("<HHIIHHHHIHHH", 0x55, 1, 16_000, 4000, 576, 0, 12, 1, 2, 144, 1, 1393)
    body = b"WAVEfmt " + struct.pack("<I", len(header)) + header + b"data" + struct.pack("<I", len(frames)) + frames
    assert "stops early" in doubts(
        load_data(clips_with(tmp_path, b"RIFF" + struct.pack("<I", len(body)) + body, "wav"))
    )


def test_a_hot_pixel_does_not_hide_a_missing_bit(tmp_path):
    old, new = at_depth(GREY, 4095), at_depth(GREY, 2047)
    new[:, 3, 3] = 4095
    data = load_data(folder_of(tmp_path / "old", [*map(png, old)], "png"))
    assert "bit depth" in read(folder_of(tmp_path / "new", [*map(png, new)], "png"), data)[1]


def test_flac_frames_whose_numbers_start_again(tmp_path):
    first, second = sound_file(NOISE, "FLAC"), sound_file(NOISE[::-1], "FLAC")
    assert "stops early" in doubts(load_data(clips_with(tmp_path, first + second[second.index(b"\xff\xf8") :], "flac")))


def test_samples_of_three_bytes_in_slots_of_four(tmp_path):
    content = sound_file(NOISE / 256, subtype="PCM_32")
    assert "may be misread" in doubts(load_data(clips_with(tmp_path, content[:34] + b"\x18" + content[35:], "wav")))


def test_a_constant_is_silence(tmp_path):
    assert "only silence" in doubts(load_data(clips_with(tmp_path, sound_file(0 * TONE + 0.05), "wav")))


def test_a_flac_file_that_lacks_a_frame(tmp_path):
    content = sound_file(NOISE, "FLAC")
    start = content[content.index(b"\xff\xf8") :][:4]
    lost = content[: content.index(start + b"\2")] + content[content.index(start + b"\3") :]
    assert "are missing from" in doubts(load_data(clips_with(tmp_path, lost, "flac")))


def test_small_counts_near_a_whole_number_are_not_rounded_in_silence(tmp_path):
    counts = np.random.default_rng(0).poisson(3, (12, 64, 64))
    assert "rounds away" in doubts(load_data(folder_of(tmp_path, [*map(png, counts)], "png"), image_size=4))


def test_deep_images_beside_others_are_said_to_have_a_guessed_white(tmp_path):
    files = [*(image_file(np.uint8(x // 5)) for x in GREY[:6]), *map(png, at_depth(GREY[6:] // 5, 4095))]
    assert "differ in brightness" in str(load_data(folder_of(tmp_path, files, "png")).notes)


def test_one_image_in_twelve_with_fewer_bits_is_pointed_out(tmp_path):
    exposed = GREY * np.linspace(0.5, 1, 12)[:, None, None]
    deep = at_depth(exposed, 4095)
    data = load_data(folder_of(tmp_path / "old", [*map(png, deep)], "png"))
    new = folder_of(tmp_path / "new", [*map(png, deep[:-1]), png(deep[-1] // 4)], "png")
    assert "1 reach only" in read(new, data)[1] and "1 reach only" in str(load_data(new).notes)
    assert "reach only" not in read(tmp_path / "old", data)[1]


def test_the_clear_shade_of_a_png_with_two_bits_is_laid_on_white(tmp_path):
    chunks = {b"IHDR": struct.pack(">IIBBBBB", 4, 4, 2, 0, 0, 0, 0), b"tRNS": b"\0\1"}
    chunks |= {b"IDAT": zlib.compress(bytes([0, 0b00011011]) * 4), b"IEND": b""}
    (tmp_path / "a.png").write_bytes(png_of(chunks))
    assert ImageFormat(1, (4, 4))(str(tmp_path / "a.png"))[0, 0].tolist() == [0, 255, 170, 255]


def test_a_turn_of_the_wrong_type_is_a_damaged_tag(tmp_path):
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\1" + struct.pack(">HHI4sI", 274, 2, 2, b"6", 0)
    files = [image_file(pixels, "JPEG", exif=exif) for pixels in GREY.astype(np.uint8)]
    assert "EXIF block" in doubts(load_data(folder_of(tmp_path, files, "jpg")))


def test_a_sphere_file_with_no_count_is_said_to_have_none(tmp_path):
    content = sound_file(TONE, "NIST").replace(b"sample_count", b"sample_other")
    assert "states no length" in str(load_data(clips_with(tmp_path, content, "sph")).notes)


def test_a_soft_glint_that_flattens_the_rest_is_pointed_out(tmp_path):
    rows, columns = np.ogrid[:64, :64]
    glint = 60_000 * np.exp(-((rows - 20) ** 2 + (columns - 20) ** 2) / 18)
    pictures = np.random.default_rng(0).integers(1000, 3000, size=(6, 64, 64))
    for name, added, remarked in ("glint", glint, True), ("plain", 0, False):
        data = load_data(folder_of(tmp_path / name, [*map(png, pictures + added)], "png"))
        assert ("a few of the 256 shades" in str(data.notes)) == remarked


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_an_exif_block_that_ends_within_its_tags_is_damaged(tmp_path):
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\2\x01\x0f\0"
    files = [image_file(pixels, "JPEG", exif=exif) for pixels in GREY.astype(np.uint8)]
    assert "EXIF block" in doubts(load_data(folder_of(tmp_path, files, "jpg")))


@pytest.mark.parametrize("gamma", [45455, 100_000])
def test_an_unusual_gamma_is_pointed_out(gamma, tmp_path):
    (tags := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", gamma))
    files = [image_file(pixels, pnginfo=tags) for pixels in GREY.astype(np.uint8)]
    assert ("unusual gamma" in str(load_data(folder_of(tmp_path, files, "png")).notes)) == (gamma == 100_000)


@pytest.mark.parametrize("other", [lambda x: x, lambda x: x // 2, lambda x: x + 1024], ids=["same", "bit", "offset"])
def test_parts_and_classes_of_deep_images_in_other_ranges_are_pointed_out(other, tmp_path):
    old = at_depth(GREY, 3000)
    for part, values in ("train", old), ("test", other(old)):
        folder_of(tmp_path / "split" / part, [*map(png, values)], "png")
    by_class = load_data(folder_of(tmp_path / "classes", [*map(png, [*old, *other(old)])], "png"))
    differs = not np.array_equal(old, other(old))
    assert ("differs by part" in doubts(load_data(tmp_path / "split"))) == differs
    assert ("differs by class" in str(by_class.notes)) == differs


@pytest.mark.parametrize("top", [10_000, 30_000])
def test_one_export_of_8_bits_is_doubted_where_training_did_not_fill_its_range(top, tmp_path):
    deep = at_depth(GREY, top)
    deep[0, :2, :2] = 30_000
    data = load_data(folder_of(tmp_path / "old", [*map(png, deep)], "png"))
    (tmp_path / "new.png").write_bytes(image_file(GREY[1].astype(np.uint8)))
    assert "cannot be applied to 1 image" in read(tmp_path / "new.png", data)[1]
    assert not read(tmp_path / "old/a/01.png", data)[1]


def test_a_stereo_array_is_said_to_be_mixed():
    data = load_data((np.stack([NOISE[i : i + 800] for i in range(12)])[:, None], LABELS))
    assert "down to mono" in read(NOISE[:1600].reshape(1, 2, 800), data)[1]


@pytest.mark.parametrize("unit, top", [(3e-6, 255), (3e-9, 1)])
def test_a_faint_channel_beside_a_mask_keeps_its_values(unit, top):
    x = np.stack([GREY * unit, top * (GREY > 127)], axis=1).astype(np.float32)
    assert np.array_equal(load_data((x, LABELS)).inputs, x)


def test_grey_images_for_a_model_of_colour_are_pointed_out(tmp_path):
    data = load_data(folder_of(tmp_path / "old", [*map(image_file, COLOUR.astype(np.uint8))], "png"))
    grey = GREY.astype(np.uint8)
    for source in grey, list(grey), folder_of(tmp_path / "new", [*map(image_file, grey)], "png"):
        assert "no colour in 12 images" in read(source, data)[1]


def test_a_data_set_does_not_fill_up_cut_files(tmp_path, monkeypatch):
    files = [image_file(pixels) for pixels in COLOUR.astype(np.uint8)]
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(br.InputError, match="Sample 11 of the data set cannot be read"):
        load_data(ImageFolder(folder_of(tmp_path, [*files[:11], files[11][:250]], "png")))
    assert ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("top", [4095, 65535])
def test_16_bits_that_a_transform_wraps_round_get_a_warning(top, tmp_path):
    dataset = ImageFolder(folder_of(tmp_path, [*map(png, at_depth(GREY, top))], "png"), ToTensor(), loader=Image.open)
    assert ("spoils images" in doubts(load_data(dataset))) == (top == 65535)


def test_two_w64_files_that_were_joined_get_a_warning(tmp_path):
    assert "stops early" in doubts(load_data(clips_with(tmp_path, 2 * sound_file(TONE, "W64"), "w64")))


def test_deep_colour_that_pillow_has_cut_gets_a_warning(tmp_path):
    folder = folder_of(tmp_path, [*map(png, at_depth(COLOUR, 1023))], "png")
    assert "spoils images" in doubts(load_data(ImageFolder(folder, ToTensor(), loader=Image.open)))
    cut = np.stack([np.array(Image.open(path)) for path in sorted(folder.glob("*/*"))])
    assert "reach only 3 of 255" in doubts(load_data((cut, LABELS)))
    clipped = [Image.fromarray(values).convert("RGB") for values in at_depth(GREY, 16383)]
    assert "pure white" in doubts(load_data((clipped, LABELS)))


@pytest.mark.parametrize("rows", [5, 10])
def test_a_png_with_too_few_rows_gets_a_warning(rows, tmp_path):
    chunks = {b"IHDR": struct.pack(">IIBBBBB", 14, 10, 8, 0, 0, 0, 0)}
    chunks |= {b"IDAT": zlib.compress((b"\0" + b"\x50" * 14) * rows), b"IEND": b""}
    assert ("rows are missing" in doubts(load_data(folder_of(tmp_path, [png_of(chunks)] * 6, "png")))) == (rows == 5)


def test_a_tag_before_a_wav_does_not_hide_sound_past_its_stated_end(tmp_path):
    content = b"ID3\3\0\0\0\0\1\0" + bytes(128) + sound_file(TONE[:8000]) + (32767 * NOISE).astype("<i2").tobytes()
    assert "stops early" in doubts(load_data(clips_with(tmp_path, content, "wav")))


@pytest.mark.parametrize("offset", [0, 1024, 2048])
def test_new_deep_images_with_another_black_get_a_warning(offset, tmp_path):
    data = load_data(folder_of(tmp_path / "old", [*map(png, at_depth(GREY, 2000) + 1024)], "png"))
    said = read(folder_of(tmp_path / "new", [*map(png, at_depth(GREY, 2000) + offset)], "png"), data)[1]
    assert ("If their offset differs" in said) == (offset != 1024)


def test_new_arrays_of_another_shape_are_said_to_be_resized():
    windows = np.random.default_rng(0).normal(size=(12, 50, 6))
    data = load_data((windows, LABELS))
    for other in windows.transpose(0, 2, 1), windows[..., :5], list(windows[..., :5]):
        assert "to the model's 50x6" in read(other, data)[1]
    assert not read(windows, data)[1]


@pytest.mark.parametrize("count, shifted", [(12, 4), (12, 1), (5, 1)])
def test_another_offset_in_some_deep_images_gets_a_warning(count, shifted, tmp_path):
    old = at_depth(GREY, 2000)
    data = load_data(folder_of(tmp_path / "old", [*map(png, old)], "png"))
    assert "offset" not in doubts(data)
    old[:shifted] += 1024
    mixed = folder_of(tmp_path / "new", [*map(png, old[:count])], "png")
    assert "If their offset" in read(mixed, data)[1]
    assert count < 8 or "If their offset" in doubts(load_data(mixed))


RAMP = np.add.outer(np.arange(20) * 37, np.arange(24) * 101) + np.random.default_rng(3).integers(99, size=(20, 24))
PGMS = {
    "": b"P5\n# by hand\n24 20\n65535\n" + RAMP.astype(">u2").tobytes() + b"\n",
    "Windows line ends": b"P5\r\n24 20\r\n65535\r\n" + RAMP.astype(">u2").tobytes(),
    "a wrong largest value": b"P5 24 20 255\n" + RAMP.astype(">u2").tobytes(),
    "above the largest": b"P5 24 20 1023\n" + RAMP.astype(">u2").tobytes(),
    "other byte order": b"P5 24 20 65535\n" + RAMP.astype("<u2").tobytes(),
}


@pytest.mark.parametrize("cause", PGMS)
def test_a_pgm_whose_header_does_not_fit_its_pixels_gets_a_warning(cause, tmp_path):
    data = load_data(folder_of(tmp_path, [PGMS[cause]] * 6, "pgm"))
    said = " ".join(note.text for note in data.notes if note.level == "warning" and "pgm" in note.text)
    assert cause in said if cause else not said


@pytest.mark.parametrize("shape, spread, factor", [((1, 12, 12), 4, 4), ((1, 400), 30, 256)], ids=["images", "sound"])
def test_some_new_samples_of_another_depth_are_found_among_varied_ones(shape, spread, factor):
    rng = np.random.default_rng(0)
    gains = np.geomspace(4000 / spread, 4000, 60).reshape(-1, *[1] * len(shape))
    samples = (rng.random((60, *shape)) * rng.permutation(gains)).astype(np.float32)
    data = load_data((samples, np.arange(60) % 2))
    assert not read(samples, data)[1]
    samples[::3] /= factor
    assert "units or bit depth differ" in read(samples, data)[1]


@pytest.mark.parametrize("fault", ["long text", "bad checksum"])
def test_a_pngs_texts_do_not_stop_its_pixels_from_being_read(fault, tmp_path):
    whole = png(at_depth(GREY[0], 4095))
    text = png_of({b"zTXt": b"XML\0\0" + zlib.compress(b"x" * (3_000_000 if fault == "long text" else 9))})[8:]
    text = text if fault == "long text" else text[:-4] + bytes(4)
    clean = load_data(folder_of(tmp_path / "clean", [whole] * 6, "png"))
    data = load_data(folder_of(tmp_path / "odd", [whole[:33] + text + whole[33:]] * 6, "png"))
    assert data.inputs.equal(clean.inputs)


def test_a_bright_class_is_told_from_its_copy_with_one_bit_fewer(tmp_path):
    old = at_depth(GREY, 1500) + np.where(LABELS, 2200, 700).astype(np.uint16)[:, None, None]
    data = load_data(folder_of(tmp_path / "old", [*map(png, old)], "png"))
    bright = np.concatenate([old[1::2], old[1::2]])
    assert not read(folder_of(tmp_path / "same", [*map(png, bright)], "png"), data)[1]
    assert "bit depth" in read(folder_of(tmp_path / "new", [*map(png, bright // 2)], "png"), data)[1]


def test_a_gsm_files_padding_is_not_read_as_sound(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", 0.1 * TONE[:8000], 8000, "GSM610")
    content = path.read_bytes()
    start = content.index(b"data") + 8
    blocks = content[start : start + 25 * 65] + b"\0"  # SoX counts the byte that makes their size even
    content = content[: start - 4] + struct.pack("<I", len(blocks)) + blocks
    content = b"RIFF" + struct.pack("<I", len(content) - 8) + content[8:]
    data = load_data(folder_of(tmp_path / "set", [content] * 6, "wav"))
    assert data.shape == (1, 8000) and data.inputs.abs().max() < 0.1


def test_an_exif_block_without_its_prefix_gets_a_warning(tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 3
    Image.fromarray(GREY[0].astype(np.uint8)).save(file := io.BytesIO(), "JPEG", exif=exif.tobytes()[6:])
    assert "EXIF block" in doubts(load_data(folder_of(tmp_path, [file.getvalue()] * 6, "jpg")))


def test_some_new_bytes_with_fewer_bits_get_a_warning():
    pictures = GREY.astype(np.uint8)
    data = load_data((pictures, LABELS))
    assert "bit depth" in read(np.concatenate([pictures, pictures[:4] // 4]), data)[1]


def test_a_dark_picture_gets_no_warning_where_training_had_one():
    pictures = GREY.astype(np.uint8)
    pictures[0] //= 4
    assert not read(pictures[:1], load_data((pictures, LABELS)))[1]


def test_new_bytes_that_were_clipped_get_a_warning():
    data = load_data((GREY.astype(np.uint8), LABELS))
    assert "pure white" in read((4 * GREY).clip(max=255).astype(np.uint8), data)[1]


def test_one_overshoot_does_not_turn_new_shares_black():
    (shares := GREY / 255)[0, 0, 0] = 1.02
    with pytest.raises(br.InputError, match="from 0 to 1.02"):
        read(shares, load_data((GREY.astype(np.uint8), LABELS)))


@pytest.mark.parametrize("other, warns", [(0 * TONE, True), (-0.4 * TONE, True), (TONE, False), (NOISE, False)])
def test_a_mix_that_is_much_quieter_gets_a_warning(other, warns, tmp_path):
    data = load_data(clips_with(tmp_path, sound_file(np.stack([TONE, other], 1)), "wav"))
    assert ("much quieter" in doubts(data)) == warns


def test_a_batch_at_half_of_a_steady_loudness_gets_a_warning():
    clips = np.tile(TONE[:400], (12, 1, 1)).astype(np.float32)
    assert "far outside the old ones'" in read(clips / 2, load_data((clips, LABELS)))[1]


def test_a_little_sound_past_the_stated_end_gets_a_note(tmp_path):
    content = sound_file(TONE) + (32767 * NOISE[:250]).astype("<i2").tobytes()
    assert any("past the stated end" in note.text for note in load_data(clips_with(tmp_path, content, "wav")).notes)
