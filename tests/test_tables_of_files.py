"""A table that names files is trained on those files, wherever they are kept, or the reading stops."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from benford_research import InputError
from benford_research.cli import app
from benford_research.datasets.load import load_data, read_new

NUMBERS = list(range(1, 13))
NAMES = [f"scan_{number}" for number in NUMBERS]


@pytest.fixture
def lay_out(tmp_path):
    "Write twelve images, each as bright as its number, and a table of `ids`."

    def write(table, images, ids, column="id", **columns):
        for number in NUMBERS:
            (path := tmp_path / "set" / images.format(number)).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), number).save(path)
        (path := tmp_path / "set" / table).parent.mkdir(parents=True, exist_ok=True)
        frame = pd.DataFrame({column: ids, "age": np.arange(12) * 5 % 7 + 40, **columns, "label": [*"ab"] * 6})
        frame.to_csv(path, index=False)
        return path

    return write


def brightness(data):
    assert data.kind == "image"
    return data.inputs[torch.arange(len(data))][:, 0, 0, 0].tolist()


@pytest.mark.parametrize(
    "table, images, ids, column",
    [
        ("t.csv", "{}.png", NUMBERS, "id"),
        ("t.csv", "images/{:04}.png", NUMBERS, "id"),
        ("t.csv", "train/part 1/scan_{}.png", NAMES, "Aufnahme"),
        ("metadata/t.csv", "slices/fold1/scan_{}.png", NAMES, "id"),
        ("ImageSets/Main/t.csv", "JPEGImages/scan_{}.png", NAMES, "name"),
        ("annotations/v1/final/t.csv", "images/{}.png", NUMBERS, "id"),
        ("sheets/t.csv", "train/scan_{}.png", NAMES, "id"),
        ("version 2/t.csv", "images/scan_{}.png", [f"images/{name}.png" for name in NAMES], "path"),
    ],
)
def test_files_are_found_where_data_sets_keep_them(lay_out, table, images, ids, column):
    assert brightness(load_data(lay_out(table, images, ids, column))) == NUMBERS


@pytest.mark.parametrize(
    "table, images, ids, column, message",
    [
        ("a/t.csv", "b/scan_{}.png", [f"{name}.png" for name in NAMES], "x", "Name their folder with --files"),
        ("a/t.csv", "b/scan_{}.png", NAMES, "image", "Name their folder with --files"),
        ("t.csv", "scan_{}.png", NUMBERS, "id", "only part of the names"),
        ("t.csv", "scan_{}/left.png", NAMES, "id", "only part of the names"),
        ("t.csv", "scan_{}.png", [*NAMES[:4], *"cdefghij"], "id", "8 of 12 files are missing"),
        ("t.csv", "{}.png", NUMBERS, "dose", "Give --files 'dose' to learn from those, or else --keep"),
    ],
)
def test_the_reading_stops_where_they_are_not(lay_out, table, images, ids, column, message):
    path = lay_out(table, images, ids, column)
    with pytest.raises(InputError, match=message):
        load_data(path)
    assert load_data(path, ignore=[column]).reading["features"] == ["age"]


def test_ids_that_match_none_of_the_files_beside_them_get_a_warning(lay_out):
    notes = load_data(lay_out("t.csv", "{}.png", [f"k{number}x" for number in NUMBERS])).notes
    assert any(note.startswith("Warning") and "--files" in note for note in map(str, notes))


def test_ignoring_the_files_settles_the_other_ids_too(lay_out):
    path = lay_out("t.csv", "scan_{}.png", NAMES, "image", lesion_id=[f"k{number}x" for number in NUMBERS])
    assert not any("--files" in str(note) for note in load_data(path, ignore="image").notes)


def test_files_names_a_column_or_a_folder(lay_out, tmp_path):
    path = lay_out("a/t.csv", "b/scan_{}.png", NAMES)
    assert brightness(load_data(path, files=tmp_path / "set/b")) == NUMBERS
    assert brightness(load_data(pd.read_csv(path), files=tmp_path / "set/b")) == NUMBERS
    path = lay_out("t.csv", "b/scan_{}.png", NAMES, other=NAMES[::-1])
    assert brightness(load_data(path, files="other")) == NUMBERS[::-1]
    for options, message in [
        ({}, "several columns of files"),
        ({"files": "c"}, "neither a folder nor a column"),
        ({"files": "a"}, "No column of t.csv names"),
        ({"files": "id", "keep": "age"}, "'age' cannot be kept"),
    ]:
        with pytest.raises(InputError, match=message):
            load_data(path, **options)


def test_a_table_of_files_points_out_their_sources(lay_out):
    notes = load_data(lay_out("t.csv", "scan_{}.png", NAMES, "image", lesion_id=[*"pqrs"] * 3)).notes
    assert any(note.startswith("Warning") and "--group: 'lesion_id'" in note for note in map(str, notes))


def test_no_listed_file_is_taken_for_a_header_or_a_footnote(lay_out):
    path = lay_out("t.csv", "scan_{}.png", NAMES, "image")
    reading = load_data(path).reading
    for text in "scan_1.png\nscan_2.png\nscan_3.png\n", "image,age,label\nscan_1,40,a\nscan_2,41,b\nscan_3,,\n":
        path.write_text(text)
        assert read_new(path, reading, str)[1][:, 0, 0, 0].tolist() == [1, 2, 3]


def test_fit_and_predict_take_files(lay_out, tmp_path):
    path = lay_out("a/t.csv", "b/scan_{}.png", NAMES)
    files, model = ["--files", str(tmp_path / "set/b")], str(tmp_path / "model")
    fitted = CliRunner().invoke(app, ["fit", str(path), *files, "--model", "mlp", "--epochs", "1", "--out", model])
    assert fitted.exit_code == 0, fitted.output
    rows = CliRunner().invoke(app, ["predict", model, str(path), *files]).stdout.splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == [str(tmp_path / f"set/b/{name}.png") for name in NAMES]


def moved(tmp_path, old, new):
    (tmp_path / "set" / new).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "set" / old).rename(tmp_path / "set" / new)


@pytest.mark.parametrize("images, namesake", [("{}.png", "old/5.png"), ("train/cat/{}.png", "test/cat/5.png")])
@pytest.mark.parametrize("absolute", [False, True])
def test_no_namesake_stands_in_for_a_missing_file(lay_out, tmp_path, images, namesake, absolute):
    names = [str(tmp_path / "set" / name) if absolute else name for name in map(images.format, NUMBERS)]
    path = lay_out("t.csv", images, names)
    reading = load_data(path).reading
    moved(tmp_path, images.format(5), namesake)
    for read in load_data, lambda path: read_new(path, reading):
        with pytest.raises(InputError, match="row 6.*1 of 12 files are missing"):
            read(path)


def test_a_path_in_another_case_is_the_same_file(lay_out):
    names = ["Images/SCAN_1.PNG", "images/scan_2", *(f"images/{name}.png" for name in NAMES[2:])]
    assert brightness(load_data(lay_out("t.csv", "images/scan_{}.png", names))) == NUMBERS


def test_the_folders_that_a_search_found_are_named(lay_out, tmp_path):
    path = lay_out("t.csv", "images/scan_{}.png", NAMES, "image")
    assert "The files were found in: images (12)." in map(str, load_data(path).notes)
    moved(tmp_path, "images/scan_5.png", "rejected/scan_5.png")
    warnings = [note.text for note in load_data(path).notes if note.level == "warning"]
    assert len(warnings) == 1 and "row 6 (rejected)" in warnings[0]


def test_lost_zeros_do_not_choose_between_folders(lay_out):
    lay_out("t.csv", "thumbs/{}.png", NUMBERS)
    path = lay_out("t.csv", "images/{:04}.png", NUMBERS)
    with pytest.raises(InputError, match="could be .*images.0001.png or .*thumbs.1.png"):
        load_data(path)
    path = lay_out("t.csv", "images/{:04}.png", [f"{number:04}" for number in NUMBERS])
    assert "The files were found in: images (12)." in map(str, load_data(path).notes)


@pytest.mark.parametrize("folder", ["", "images/"])
def test_ids_that_name_files_of_another_kind_get_a_warning(lay_out, folder):
    table = lay_out("t.csv", folder + "scan_{}.png", NAMES)
    for image in list(table.parent.rglob("*.png")):
        np.save(image.with_suffix(".npy"), np.asarray(Image.open(image)))
        image.unlink()
    assert any("Warning" in note and "scan_1.npy are not used" in note for note in map(str, load_data(table).notes))


def test_a_first_file_is_not_taken_for_a_header(lay_out):
    table = lay_out("list.csv", "scan_{}.png", NAMES)
    reading = load_data(table, target="label").reading
    table.write_text("\n".join(NAMES))
    with pytest.raises(InputError, match="has no header"):
        read_new(table, reading)


def test_paths_and_labels_in_another_order_are_refused(lay_out):
    folder = lay_out("list.csv", "scan_{}.png", NAMES).parent
    paths, labels = pd.Series([str(folder / f"{name}.png") for name in NAMES]), pd.Series([*"ab"] * 6)
    with pytest.raises(InputError, match="in another order"):
        load_data((paths, labels[::-1]))


def test_ids_in_the_middle_of_the_names_stop_the_reading(lay_out):
    with pytest.raises(InputError, match="only part of the names"):
        load_data(lay_out("t.csv", "img/scan_P{}_L.png", [f"P{number}" for number in NUMBERS], "case"))


@pytest.mark.parametrize(
    "table, images, ids, said",
    [
        ("t.csv", "img/case_{}.png", NUMBERS, "only part of the names"),
        ("clinic/t.csv", "xrays/scan_{}.png", NAMES, "xrays"),
    ],
)
def test_files_that_may_be_meant_are_not_passed_over_in_silence(lay_out, table, images, ids, said):
    notes = load_data(lay_out(table, images, ids, "case")).notes
    assert any(note.level == "warning" and said in note.text for note in notes)


@pytest.mark.parametrize("options", [{"files": "image_id"}, {"ignore": ["mask"]}])
def test_new_files_come_from_the_column_of_the_training_files(lay_out, options):
    table = lay_out("t.csv", "images/scan_{}.png", NAMES, "image_id", mask=[f"{name}_mask.png" for name in NAMES])
    for name in NAMES:
        Image.new("L", (8, 8), 20).save(table.with_name(f"{name}_mask.png"))
    reading, said = load_data(table, **options).reading, []
    assert read_new(table, reading, said.append)[1][:, 0, 0, 0].tolist() == NUMBERS
    assert said == ["The files were found in: images (12)."]
    pd.read_csv(table).drop(columns="image_id").to_csv(table, index=False)
    read_new(table, reading, said.append)
    assert "lacks the column 'image_id', so the files in 'mask' are read" in said[1]


def test_ids_whose_files_are_out_of_reach_point_to_the_option(lay_out):
    table = lay_out("clinical/t.csv", "raw/xrays/{}.png", NUMBERS)
    assert "kept elsewhere, give that folder as --files: 'id'" in str(load_data(table).notes)
    assert brightness(load_data(table, files=table.parents[1] / "raw")) == NUMBERS
    table.with_name("train.zip").touch()
    assert any("train.zip are not used" in note.text for note in load_data(table).notes if note.level == "warning")


def test_codes_point_to_the_option_whatever_their_header(lay_out):
    table = lay_out("clinical/t.csv", "raw/xrays/{}.png", NUMBERS)
    pd.read_csv(table).assign(id=[f"S-{n}" for n in NUMBERS]).rename(columns={"id": "case"}).to_csv(table, index=False)
    assert "kept elsewhere, give that folder as --files: 'case'" in str(load_data(table).notes)
    for number in NUMBERS:
        Image.new("L", (8, 8)).save(table.with_name(f"scan{number}x.png"))
    assert any("are not used" in note.text for note in load_data(table).notes if note.level == "warning")


@pytest.mark.parametrize(
    "table, images, ids, column",
    [
        ("t.csv", "images/{}.png", NUMBERS, ""),
        ("t.csv", "{}.5.png", [number + 0.5 for number in NUMBERS], "id"),
        ("data/t.csv", "raw/{}.png", NUMBERS, "scan"),
        ("data/t.csv", "raw/a/scan_{}.png", NAMES, "lesion"),
    ],
)
def test_files_that_a_column_of_any_kind_names_are_pointed_out(lay_out, table, images, ids, column):
    notes = load_data(lay_out(table, images, ids, column)).notes
    assert any(note.level == "warning" and "are not used. If they should be" in note.text for note in notes)


def test_an_index_of_file_names_is_a_column_of_files(lay_out):
    path = lay_out("t.csv", "images/{}.png", [f"images/{number}.png" for number in NUMBERS])
    pd.read_csv(path, index_col=0).rename_axis(None).to_parquet(path := path.with_suffix(".parquet"))
    assert brightness(load_data(path)) == NUMBERS


def test_a_column_of_labels_wins_over_flags_that_add_up_to_one(lay_out):
    sex = np.arange(12) // 6
    assert load_data(lay_out("t.csv", "scan_{}.png", NAMES, male=sex, female=1 - sex)).classes == ("a", "b")


def test_a_list_of_plain_words_with_no_header_loses_no_file(lay_out, tmp_path):
    reading = load_data(lay_out("t.csv", "scan_{}.png", NAMES)).reading
    for word in (words := ["alpha", "beta", "gamma", "delta"]):
        Image.new("L", (8, 8), 9).save(tmp_path / f"{word}.png")
    (tmp_path / "list.txt").write_text("\n".join(words))
    with pytest.raises(InputError, match="has no header"):
        read_new(tmp_path / "list.txt", reading)


def test_new_numbers_that_name_training_files_are_said_to(lay_out):
    path = lay_out("t.csv", "train/{}.png", NUMBERS)
    path.with_name("test.csv").write_text("id\n1\n2\n3\n")
    with pytest.warns(UserWarning, match="found in: train"):
        read_new(path.with_name("test.csv"), load_data(path).reading)


def test_files_in_the_working_directory_do_not_win_over_the_tables_own(lay_out, tmp_path, monkeypatch):
    path = lay_out("t.csv", "images/scan_{}.png", [f"{name}.png" for name in NAMES])
    monkeypatch.chdir(path.parent / "images")
    assert brightness(load_data(path)) == NUMBERS
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        Image.new("L", (8, 8), 200).save(f"{name}.png")
    with pytest.raises(InputError, match="could be ./scan_1.png or .*images"):
        load_data(path)


def test_files_that_may_be_masks_get_a_warning(lay_out):
    lay_out("annotations/t.csv", "images/scan_{}.jpg", NAMES)
    assert "If those are masks" in str(load_data(lay_out("annotations/t.csv", "annotations/scan_{}.png", NAMES)).notes)


def test_the_only_other_column_is_named_as_the_labels(lay_out):
    assert "only other column, 'label'" in str(load_data(lay_out("t.csv", "scan_{}.png", NAMES), ignore="age").notes)


def test_patients_in_the_names_of_files_get_a_warning(tmp_path):
    paths = [f"{'ab'[i // 3 % 2]}/P{i // 3:02}_{i}.png" for i in range(60)]
    for number, path in enumerate(paths):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), 100 + number).save(tmp_path / path)
    pd.DataFrame({"file": paths, "label": [path[0] for path in paths]}).to_csv(tmp_path.parent / "t.csv", index=False)
    for source in (tmp_path, tmp_path.parent / "t.csv"):
        assert "which patient or source" in str(load_data(source).notes)
        assert "which patient or source" not in str(load_data(source, group=r"P(\d+)").notes)


def test_ids_that_repeat_do_not_hide_the_files(lay_out):
    assert "are not used" in str(load_data(lay_out("t.csv", "images/{}.png", np.repeat(NUMBERS[:6], 2), "scan")).notes)


def test_numbers_beside_packed_images_get_a_warning(lay_out):
    (path := lay_out("t.csv", "{}.bmp.png", [4700 + number for number in NUMBERS], "case")).with_name(
        "images.zip"
    ).touch()
    assert "images.zip are not used" in str(load_data(path).notes)


@pytest.mark.parametrize(
    "images, ids", [("{:05}/T1/a/1.png", NUMBERS), ("Acer_{}.png", [f"Acer {n}" for n in NUMBERS])]
)
def test_as_many_files_as_rows_are_never_passed_over(lay_out, images, ids):
    assert "are not used" in str(load_data(lay_out("t.csv", images, ids, "case")).notes)


def test_namesakes_of_new_files_are_pointed_out(lay_out):
    lay_out("t.csv", "cropped/scan_{}.png", NAMES)
    path = lay_out("t.csv", "scan_{}.png", [f"{name}.png" for name in NAMES])
    with pytest.warns(UserWarning, match="not namesakes such as .*cropped"):
        read_new(path, load_data(path, files="cropped").reading)


def test_namesakes_in_a_folder_of_images_next_door_get_a_warning(lay_out):
    lay_out("data/t.csv", "images/scan_{}.jpg", NAMES)
    assert "not their namesakes" in str(load_data(lay_out("data/t.csv", "data/scan_{}.png", NAMES)).notes)


def test_one_file_for_two_ids_gets_a_warning(lay_out):
    ids = ["012", *map(str, NUMBERS[1:])]
    assert "stand in for missing ones" in str(load_data(lay_out("t.csv", "{}.png", ids)).notes)


@pytest.mark.parametrize(
    "images, ids",
    [("images/IMG_{}.png", [*NUMBERS[:-1], 1]), ("data/raw/png/{}.png", [*NUMBERS[:-1], 1]), ("x/{}a.png", [0.5] * 12)],
)
def test_images_below_a_table_of_features_are_always_mentioned(lay_out, images, ids):
    table = lay_out("t.csv", images, ids, "specimen")
    assert any(str((table.parent / images).parent) in note.text for note in load_data(table).notes)


@pytest.mark.parametrize(
    "folders, words",
    [
        (["train", "train", "test"], "named for a split"),
        (["p1", "p2", "p3"], "whole"),
        ("ba", ""),
        ("aab", "names another"),
    ],
)
def test_what_only_the_folders_of_the_files_tell(folders, words, tmp_path):
    paths = [f"{folders[number % len(folders)]}/scan_{number}.png" for number in NUMBERS]
    for number, path in enumerate(paths):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), 100 + number).save(tmp_path / path)
    pd.DataFrame({"file": paths, "label": [*"ab"] * 6}).to_csv(tmp_path / "t.csv", index=False)
    said = " ".join(note.text for note in load_data(tmp_path / "t.csv").notes if note.level == "warning")
    assert words in said and bool(said) == bool(words)


def test_numbered_figures_of_a_neighbour_are_not_taken_for_the_samples(lay_out):
    assert "not used" not in str(load_data(lay_out("a/t.csv", "b/figure_{}.png", NUMBERS, "")).notes).lower()


def test_unused_images_beside_the_folder_of_a_table_are_pointed_out(lay_out):
    table = lay_out("metadata/t.csv", "images/P0_{}.png", ["P0", "P1"] * 6, "patient")
    assert "the images or sounds in" in str(load_data(table).notes)


def test_rows_that_name_one_file_get_a_warning(lay_out):
    table = lay_out("t.csv", "scan_{}.png", [f"{name}.png" for name in NAMES[:6]] * 2, "file", folder=[*"......dddddd"])
    assert "several rows name one file" in str(load_data(table).notes)


def test_the_working_folder_does_not_stand_in_for_the_files_near_a_table(lay_out, tmp_path, monkeypatch):
    table = lay_out("metadata/t.csv", "images/scan_{}.png", [f"images/{name}.png" for name in NAMES], "file")
    monkeypatch.chdir(tmp_path / "set")
    assert brightness(load_data(table)) == NUMBERS
    shutil.copytree(tmp_path / "set/images", tmp_path / "images")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="could be"):
        load_data(table)


def test_new_names_that_lead_to_the_training_files_are_pointed_out(lay_out):
    data = load_data(lay_out("t.csv", "train/images/scan_{}.png", NAMES))
    new, said = lay_out("new.csv", "train/images/scan_{}.png", [f"test/images/{n}.png" for n in NAMES]), []
    read_new(new, data.reading, said.append)
    assert "found in: train (12)" in " ".join(said)


def test_unused_images_with_a_folder_each_are_pointed_out(lay_out):
    table = lay_out("t.csv", "images/{}/scan.png", NUMBERS, "")
    assert "the images or sounds in" in str(load_data(table).notes)


def test_files_that_no_row_names_and_archives_are_pointed_out(lay_out):
    table = lay_out("t.csv", "scan_{}.png", NAMES)
    shutil.copy(table.with_name("scan_1.png"), table.with_name("scan_1_rgb.png"))
    assert "No row names 1 of the files" in str(load_data(table).notes)
    table.with_name("part1.zip").touch()
    assert "part1.zip" in str(load_data(table, ignore=["id"]).notes)


def test_folders_of_images_that_a_column_names_are_pointed_out(lay_out):
    table = lay_out("clinical/t.csv", "raw/P{}/slice.png", [f"P{n % 4 + 1}" for n in NUMBERS], "patient")
    assert "raw are not used" in str(load_data(table).notes)


def test_absolute_paths_do_not_overrule_the_folder_that_was_given(lay_out, tmp_path):
    table = lay_out("t.csv", "raw/scan_{}.png", [str(tmp_path / f"set/raw/{name}.png") for name in NAMES], "file")
    shutil.copytree(tmp_path / "set/raw", tmp_path / "cleaned")
    assert brightness(load_data(table, files=tmp_path / "set/raw")) == NUMBERS
    with pytest.raises(InputError, match="not in or near .*cleaned"):
        load_data(table, files=tmp_path / "cleaned")


def test_a_column_of_folders_with_namesakes_gets_a_warning(lay_out):
    names = [f"{name}.png" for name in NAMES]
    lay_out("t.csv", "cropped/scan_{}.png", names)
    path = lay_out("t.csv", "scan_{}.png", names, "file", folder="cropped")
    assert any("join folder and name" in note.text for note in load_data(path).notes if note.level == "warning")


def test_folders_of_files_that_no_row_names_are_listed(lay_out):
    lay_out("t.csv", "images/scan_{}_full.png", NAMES)
    notes = load_data(lay_out("t.csv", "scan_{}.png", NAMES)).notes
    assert "Not used: the images or sounds in: images." in map(str, notes)


@pytest.mark.parametrize("images", ["a/b/c/d/e/f/scan_{}.png", ".cache/scan_{}.png"])
def test_files_out_of_the_searchs_reach_get_a_warning(images, lay_out):
    notes = load_data(lay_out("t.csv", images, NAMES)).notes
    assert any("scan_1.png are not used" in note.text for note in notes if note.level == "warning")


def test_files_with_no_ending_get_a_warning(lay_out):
    path = lay_out("t.csv", "train/scan_{}.png", NAMES)
    for file in path.parent.glob("train/*"):
        file.rename(file.with_suffix(""))
    assert any("A column names them" in note.text for note in load_data(path).notes if note.level == "warning")


@pytest.mark.parametrize("folder", ["train", "test"])
def test_a_training_table_with_the_test_images_gets_a_warning(folder, lay_out):
    notes = load_data(lay_out("train.csv", folder + "/scan_{}.png", NAMES)).notes
    assert any("different parts of a split" in note.text for note in notes) == (folder == "test")


def test_a_neighbours_files_that_bear_just_the_tables_numbers_get_a_warning(lay_out):
    notes = load_data(lay_out("clinical/t.csv", "xrays/img_{}.png", NUMBERS)).notes
    assert any("xrays are not used" in note.text for note in notes if note.level == "warning")
