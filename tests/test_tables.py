"""Tables and Python objects as people really have them give the same data as clean ones."""

import codecs
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_wine

from benford_research.core.errors import InputError
from benford_research.datasets.batches import Normalizer
from benford_research.datasets.data import TEST, TRAIN, VALID
from benford_research.datasets.load import load_data, read_new
from benford_research.datasets.own.objects import DatasetStream, from_object, read_samples
from benford_research.datasets.own.table_files import readings
from benford_research.datasets.own.tables import read_rows, read_table


@pytest.fixture(scope="module")
def wine():
    "Sixty of the UCI wines, with made-up text, truth values, negative numbers and an empty cell."
    source = load_wine(as_frame=True)
    frame = source.data[["alcohol", "malic_acid", "proline"]].astype({"proline": int})
    frame["class"] = np.array(["Barolo", "Grignolino", "Barbera"])[source.target]
    frame = frame.iloc[::3].reset_index(drop=True)
    frame.insert(3, "région", np.resize(["Côte", "Süd", "North, upper"], 60))
    frame.insert(4, "oak", np.resize([True, False], 60))
    frame.insert(5, "change", (frame.alcohol - 13).round(2))
    frame.loc[4, "alcohol"] = np.nan
    return frame


@pytest.fixture(scope="module")
def clean(wine, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "wine.csv"
    wine.to_csv(path, index=False)
    return read_table(path)


def csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def written(frame, column, style):
    return frame.assign(**{column: frame[column].map(style)})


SAVED = {
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands commas": lambda f: csv(written(f, "proline", "{:,}".format)),
    "thousands points": lambda f: csv(
        written(f, "proline", lambda n: f"{n:,}".replace(",", ".")), sep=";", decimal=","
    ),
    "accountants' minus": lambda f: csv(written(f, "change", lambda n: f"({-n})" if n < 0 else n)),
    "exponents": lambda f: csv(f, float_format="%.6e"),
    "tabs": lambda f: csv(f, sep="\t"),
    "Excel's separator hint": lambda f: "sep=|\n" + csv(f, sep="|"),
    "spaces after separators": lambda f: csv(f, sep=";").replace(";", "; "),
    "all quoted": lambda f: csv(f, quoting=1),
    "byte-order mark": lambda f: codecs.BOM_UTF8 + csv(f).encode(),
    "UTF-16": lambda f: csv(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "Windows-1252": lambda f: csv(f).encode("cp1252"),
    "old Mac line ends": lambda f: csv(f, lineterminator="\r"),
    "title rows": lambda f: "Wines of Piedmont,,,,,,\nExported,2024-01-31\n\n" + csv(f),
    "units": lambda f: csv(f).replace("\n", "\n%,g/l,mg/l,,,%,\n", 1),
    "blank rows": lambda f: csv(f).replace("\n", "\n\n,,,,,,\n  \n"),
    "totals and a footnote": lambda f: csv(f) + "Total,142.5,44694,,,,\nSource: UCI\n",
    "joined files": lambda f: csv(f[:30]) + csv(f[30:]),
    "trailing separators": lambda f: csv(f).replace("\n", ",\n"),
    "saved index": lambda f: csv(f, index=True),
    "index saved twice": lambda f: csv(f.reset_index(names="Unnamed: 0"), index=True),
    "R's row names": lambda f: csv(f, index=True, index_label=False, na_rep="NA"),
    "ids, dates and remarks": lambda f: csv(
        f.assign(
            WineID=f.index * 7 % 61,
            bottled=pd.date_range("2024-01-01", periods=60).strftime("%d/%m/%Y"),
            remark=[f"Tastes of\n{n} things" for n in f.index],
        )
    ),
    "careless labels": lambda f: csv(f).replace("Barolo", " barolo ", 3).replace("Barbera", "BARBERA.", 1),
    "careless categories": lambda f: csv(f).replace("True", "TRUE").replace("Côte", "co\u0302te", 2),
    "upper-case header": lambda f: csv(f.rename(columns=str.upper)),
    "a sheet's error": lambda f: csv(f, na_rep="#DIV/0!"),
    "an unlabelled row": lambda f: csv(f).replace("\n", "\n13.1,2.2,700,Süd,True,0.1,\n", 1),
}


def test_a_clean_table_has_the_right_values(wine, clean):
    regions = [wine["région"] == name for name in ("Côte", "North, upper", "Süd")]
    columns = [wine.alcohol, wine.alcohol.isna(), wine.malic_acid, wine.proline, *regions, ~wine.oak, wine.oak]
    np.testing.assert_equal(clean.inputs.numpy(), np.column_stack([*columns, wine.change]).astype(np.float32))
    assert [clean.classes[label] for label in clean.labels] == wine["class"].tolist()


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_clean_data(form, wine, clean, tmp_path):
    content = SAVED[form](wine)
    (tmp_path / "WINE.CSV").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read_table(tmp_path / "WINE.CSV").fingerprint == clean.fingerprint


def test_workbooks_parquet_and_dataframes_give_the_clean_data(wine, clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "wine.xlsx") as book:
        pd.DataFrame({"About": ["Sixty wines"]}).to_excel(book, sheet_name="Notes")
        written(wine, "malic_acid", lambda n: str(n).replace(".", ",")).to_excel(book, startrow=2, startcol=1)
        book.sheets["Sheet1"]["A1"] = "Wines of Piedmont"
    wine.astype({"class": "category"}).to_parquet(tmp_path / "wine.parquet")
    found = [read_table(tmp_path / "wine.xlsx"), read_table(tmp_path / "wine.parquet")]
    found += [from_object(wine), from_object(wine.convert_dtypes()), from_object((wine.iloc[:, :-1], wine["class"]))]
    assert [data.fingerprint for data in found] == [clean.fingerprint] * 5


@settings(deadline=None, derandomize=True, database=None)
@given(st.integers(-(10**12), 10**12), st.integers(0, 4), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_a_number_in_any_locale_has_its_true_reading(digits, places, marks):
    text = f"{digits / 10**places:,.{places}f}".translate(str.maketrans(",.", marks))
    assert readings(text)[marks[1]] == digits / 10**places


CELLS = st.sampled_from(
    ["", "1", "2", "1.5", "1,5", "1.234", "a", "A", "b", "NA", "-", "inf", "nan", "1e999", "Total", "class", "id"]
    + ["train", "test", '"', "a.png", "...", "\0", "\x1b[0m", "2024-01-31", "é", "9" * 400]
)


@settings(deadline=None, derandomize=True, database=None, max_examples=300)
@given(st.lists(st.lists(CELLS, max_size=4), max_size=8), st.sampled_from(["", "x;y;class\n", "class;x\n"]))
def test_any_file_is_read_or_refused_by_name(tmp_path_factory, rows, header):
    path = tmp_path_factory.getbasetemp() / "odd" / "odd.csv"
    path.parent.mkdir(exist_ok=True)
    path.write_text(header + "\n".join(map(";".join, rows)), encoding="utf-8")
    try:
        data = read_table(path)
    except InputError as error:
        assert "odd" in str(error)
    else:
        assert not data.inputs.isinf().any() and len(data.inputs) == len(data.labels) <= len(rows)


def test_empty_cells_are_filled_from_the_training_rows_alone(wine, clean):
    filled = Normalizer.fit(clean, torch.arange(10))
    assert filled.mean[0].item() == pytest.approx(wine.alcohol[:10].mean())
    assert filled(clean.inputs)[4, 0] == 0


def test_new_rows_are_encoded_like_the_training_rows(wine, clean, tmp_path):
    reading = json.loads(json.dumps(clean.reading, allow_nan=False))
    for rows in ([4], [0], [7, 4], range(60)):
        new = wine.iloc[rows, -2::-1].rename(columns=str.title)
        (tmp_path / "new.csv").write_text(csv(new, sep=";", decimal=","), encoding="utf-16")
        np.testing.assert_equal(read_rows(tmp_path / "new.csv", reading, str)[1].numpy(), clean.inputs[rows].numpy())
    with pytest.warns(UserWarning, match="'East' in 'région'"):
        assert read_rows(wine[:1].assign(région="East"), reading)[1][0, 4:7].tolist() == [0, 0, 0]


def test_a_split_and_a_group_are_honoured_and_are_no_features(wine, clean):
    frame = wine.assign(fold=np.resize(["train", "Train", "val", "test"], 60), grower=np.arange(60) % 20)
    data = from_object(frame, group="grower")
    assert data.reading == clean.reading | {"unused_numbers": ["grower"]}
    assert data.parts.tolist() == [TRAIN, TRAIN, VALID, TEST] * 15
    assert pd.factorize(data.groups)[0].tolist() == frame.grower.tolist()
    assert any("'fold' gives the split" in note.text for note in data.notes)
    with pytest.raises(InputError, match="divides"):
        from_object(frame, group=np.arange(60) // 2)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    "Twelve images in class folders, and their pixels."
    folder = tmp_path_factory.mktemp("photos")
    pixels = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8)
    frame = pd.DataFrame({"file": [f"{'cat' if i < 6 else 'dog'}/p{i % 6}_{i:02}.png" for i in range(12)]})
    for name, image in zip(frame.file, pixels, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / name)
    return folder, frame.assign(animal=frame.file.str[:3]), torch.from_numpy(pixels).permute(0, 3, 1, 2)


def test_a_table_of_files_gives_their_pixels(photos):
    folder, frame, pixels = photos
    one_hot = pd.get_dummies(frame.animal, dtype=float).assign(image=frame.file.str[4:-4])
    for table in (frame, one_hot, frame.assign(file="D:\\study\\" + frame.file.str.replace("/", "\\"))):
        table.to_csv(folder / "labels.csv", index=False)
        data = read_table(folder / "labels.csv", group=r"p(\d)_")
        assert torch.equal(data.inputs[torch.arange(12)], pixels)
        assert [data.classes[label] for label in data.labels] == frame.animal.tolist()
        assert data.groups.tolist() == [*range(6)] * 2
    listed = from_object(([folder / name for name in frame.file], frame.animal), group=np.arange(12) % 6)
    assert listed.fingerprint == data.fingerprint


def test_isic_labels_are_read_as_published(data_dir):
    data = read_table(data_dir / "isic2019/ISIC_2019_Training_GroundTruth.csv", image_size=32)
    truth = pd.read_csv(data_dir / "isic2019/ISIC_2019_Training_GroundTruth.csv", index_col="image").idxmax(axis=1)
    assert [data.classes[label] for label in data.labels] == truth.tolist() and data.shape == (3, 32, 32)


def test_a_large_dataset_streams(photos, monkeypatch):
    _, frame, pixels = photos
    dataset = torch.utils.data.TensorDataset(pixels / 255, torch.arange(12) // 6)
    held = from_object(dataset)
    monkeypatch.setattr(read_samples, "__defaults__", (10_000,))
    streamed = pickle.loads(pickle.dumps(from_object(dataset)))
    assert isinstance(streamed.inputs, DatasetStream) and streamed.shape == held.shape
    assert torch.equal(streamed.inputs[torch.tensor([11, 0])], pixels[[11, 0]])


def test_fastai_loaders_give_their_split_and_unaugmented_images(photos):
    from fastai.vision.augment import FlipItem, Resize
    from fastai.vision.data import ImageDataLoaders

    folder, frame, pixels = photos
    frame = frame.assign(is_valid=np.arange(12) % 3 == 0)
    transforms = [Resize(32), FlipItem(1.0)]
    dls = ImageDataLoaders.from_df(frame, folder, valid_col="is_valid", item_tfms=transforms, bs=2, num_workers=0)
    data, order = from_object(dls), np.argsort(frame.is_valid.to_numpy(), kind="stable")
    assert torch.equal(data.inputs, pixels[order]) and data.parts.tolist() == [TRAIN] * 8 + [TEST] * 4
    assert [data.classes[label] for label in data.labels] == frame.animal[order].tolist()
    flipped = (dls.one_batch()[0][0] * 255).round().byte().as_subclass(torch.Tensor).flip(-1)
    assert any(torch.equal(flipped, image) for image in pixels), "the user's loaders must still augment"


def test_fastai_tabular_loaders_give_the_table(wine, clean):
    from fastai.tabular.core import Categorify, FillMissing, Normalize
    from fastai.tabular.data import TabularDataLoaders

    names = {"cat_names": ["région"], "cont_names": ["alcohol"], "y_names": "class"}
    procs = [Categorify, FillMissing, Normalize]
    data = from_object(TabularDataLoaders.from_df(wine.copy(), procs=procs, valid_idx=[57, 58, 59], bs=4, **names))
    np.testing.assert_allclose(data.inputs, clean.inputs[:, [4, 5, 6, 0, 1]], rtol=1e-6)
    assert data.classes == clean.classes and data.parts.tolist() == [TRAIN] * 57 + [TEST] * 3


@pytest.mark.slow
def test_reading_objects_imports_no_fastai():
    code = "import sys, benford_research.datasets.own.objects; sys.exit('fastai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_new_rows_may_be_dicts_or_several_files(wine, clean, tmp_path):
    rows, paths = wine[:2], [tmp_path / "a.csv", tmp_path / "b.csv"]
    for number, path in enumerate(paths):
        rows[number : number + 1].to_csv(path, index=False)
    for source in rows.to_dict("records"), rows.to_dict("list"), [rows.iloc[0], rows.iloc[1]], paths:
        assert read_new(source, clean.reading, str)[1].equal(clean.inputs[:2])
    assert read_new(rows.iloc[0].to_dict(), clean.reading, str)[1].equal(clean.inputs[:1])
    assert read_new(paths, clean.reading, str)[0] == [f"{path}:2" for path in paths]
    with pytest.raises(InputError, match="from 1 to 2 values"):
        read_new({"alcohol": [1], "proline": [1, 2]}, clean.reading)


def test_a_new_row_keeps_the_training_tables_decimal_comma(wine, tmp_path):
    columns, path = ["alcohol", "proline"], tmp_path / "new.csv"
    wine[[*columns, "class"]].to_csv(tmp_path / "old.csv", sep=";", decimal=",", index=False)
    reading = read_table(tmp_path / "old.csv").reading
    for text in "alcohol;proline\n12,125;900\n", "alcohol,proline\n12.125,900\n":
        path.write_text(text)
        assert read_rows(path, reading, str)[1].tolist() == [[12.125, 0, 900]]
    path.write_text("alcohol;proline\n12,125;900\n")
    with pytest.raises(InputError, match="could be 12125 or 12.125"):
        read_rows(path, {"features": columns}, str)


def test_labels_and_groups_in_another_order_are_refused(wine, clean):
    x, y = wine.drop(columns="class"), wine["class"]
    for source, options in [((x, y[::-1]), {}), (x, {"target": y[::-1]}), ((x, y), {"group": x.proline[::-1]})]:
        with pytest.raises(InputError, match="in another order"):
            from_object(source, **options)
    assert from_object((x.set_axis(x.index + 100), y)).labels.equal(clean.labels)


def test_labels_whose_index_partly_overlaps_get_a_warning(wine, recwarn):
    x, y = wine.drop(columns="class"), wine["class"]
    from_object((x.set_axis(x.index + 1000), y))
    assert not recwarn
    with pytest.warns(UserWarning, match="labels have another index"):
        from_object((x.drop(x.index[3]), y.drop(y.index[-3])))


def test_labels_of_seventeen_digits_keep_them(tmp_path):
    names = [76561198000000101, 76561198000004567]
    frame = pd.DataFrame({"x": np.arange(30) % 7 / 2, "label": names * 15})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in frame, (frame[["x"]].to_numpy(), frame.label.to_numpy()), tmp_path / "t.csv":
        assert load_data(source).classes == tuple(map(str, names))


@pytest.mark.parametrize(
    "encoding, classes",
    [
        ("cp1252", ["männlich", "weiblich"]),
        ("cp1252", ["bénin", "malin"]),
        ("cp1251", ["болен", "здоров"]),
        ("cp1253", ["ναι", "όχι"]),
        ("cp932", ["悪性", "良性"]),
        ("cp949", ["악성", "양성"]),
        ("gb18030", ["恶性", "良性"]),
    ],
)
def test_a_code_page_is_detected_among_many_numbers_and_is_named(encoding, classes, wine, tmp_path):
    frame = wine[["alcohol", "proline"]].assign(label=np.resize(classes, 60))
    (tmp_path / "wine.csv").write_text(csv(frame), encoding=encoding)
    data = read_table(tmp_path / "wine.csv")
    assert list(data.classes) == classes
    assert encoding in data.notes[0].text and "--encoding" in data.notes[0].text


def test_a_named_encoding_is_used_for_training_rows_and_new_ones(wine, tmp_path):
    path = tmp_path / "wine.csv"
    path.write_text(csv(wine[["proline", "class"]].assign(town=np.resize(["Łódź", "Poznań"], 60))), encoding="cp1250")
    data = read_table(path, encoding="cp1250")
    assert data.reading["features"] == ["proline", "town=poznań", "town=łódź"]
    assert read_new(path, data.reading, str, encoding="cp1250")[1].equal(data.inputs)
    with pytest.raises(InputError, match="wine.csv, row 2: .* is not utf-8"):
        read_table(path, encoding="utf-8")
    with pytest.raises(InputError, match="Unknown encoding 'polish'"):
        read_table(path, encoding="polish")


def test_a_data_set_of_rows_may_reuse_its_buffer():
    class Rows(torch.utils.data.Dataset):
        buffer = torch.zeros(2)

        def __len__(self):
            return 30

        def __getitem__(self, index):
            return self.buffer.fill_(index / 7), index % 2

    assert len(from_object(Rows()).inputs.unique()) == 30
