"""`benford spectrum` on known data sets and on a user's folders."""

import json

import numpy as np
import pytest
import soundfile
from PIL import Image

from benford_research.cli.tools import spectrum
from benford_research.core.errors import InputError


@pytest.fixture
def flat(tmp_path):
    "Two flat images of different sizes, in no class folder. Their only coefficients are 16 * 50 and 24 * 100."
    (folder := tmp_path / "flat").mkdir()
    Image.new("L", (16, 16), 50).save(folder / "a.png")
    Image.new("L", (24, 24), 100).save(folder / "b.png")
    return folder


@pytest.fixture
def sounds(tmp_path):
    "A tone of amplitude 0.5 over 400 samples, whose only coefficient is 0.5 * sqrt(400) / 2."
    (folder := tmp_path / "sounds").mkdir()
    soundfile.write(folder / "tone.wav", np.tile([0.5, 0, -0.5, 0], 100), 11_025)
    return folder


def test_folders_and_their_unions(flat, sounds, tmp_path, benford):
    done = benford("spectrum", flat, sounds, "--json", "--plot", tmp_path / "digits.svg")
    images, tone, pooled, equal = json.loads(done.stdout)
    assert images["counts"] == [0, 1, 0, 0, 0, 0, 0, 1, 0] and images["excluded"] == 16**2 + 24**2 - 2
    assert tone["counts"] == [0, 0, 0, 0, 1, 0, 0, 0, 0] and tone["transform"] == "fft"
    assert pooled["shares"][4] == pytest.approx(1 / 3) and equal["shares"][4] == 1 / 2
    assert "JPEG" not in done.stderr and "<svg" in (tmp_path / "digits.svg").read_text()


def test_blocks_and_the_dc_term(flat, capsys):
    spectrum([str(flat)], block=True, json=True)
    assert json.loads(capsys.readouterr().out)[0]["counts"] == [0, 0, 0, 4, 0, 0, 0, 9, 0]
    spectrum([str(flat)], dc=False)
    assert "too few" in capsys.readouterr().out


def test_jpegs_earn_a_warning(flat, capsys):
    Image.new("RGB", (16, 16), "red").save(flat / "c.JPG")
    spectrum([str(flat)])
    assert "Warning: 1 of the 3 files" in capsys.readouterr().err


def test_bad_input(flat, tmp_path):
    (tmp_path / "empty").mkdir()
    (flat / "broken.png").write_bytes(b"not an image")
    for source, message in {
        "mnsit": "Did you mean 'mnist'",
        "iris": "is a table",
        tmp_path / "empty": "no images or sounds",
        flat: "broken.png",
    }.items():
        with pytest.raises(InputError, match=message):
            spectrum([str(source)])


@pytest.mark.slow
def test_known_data_sets(data_dir, capsys):
    spectrum(["cifar10:folder=cifar10-png", "speech-commands", "isic2019"], data_dir=str(data_dir), json=True)
    printed = capsys.readouterr()
    cifar, speech, *_ = json.loads(printed.out)
    assert cifar["n"] + cifar["excluded"] == cifar["samples"] * 3 * 32 * 32
    assert speech["n"] + speech["excluded"] == speech["samples"] * 8001
    assert printed.err.count("are JPEGs") == 1
