"""No guess about a column or a label destroys data, each can be overruled, and leaks are pointed out."""

import json
import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import benford_research as br
from benford_research.cli import app
from benford_research.datasets.load import load_data, read_new
from benford_research.datasets.own.tables import read_rows
from benford_research.experiments.compare import read_source

N = 120
LABELS = np.resize(["ill", "well"], N)


def random():
    return np.random.default_rng(0)


@pytest.fixture
def saved(tmp_path):
    def save(**columns):
        frame = pd.DataFrame({"x": random().normal(size=N).round(3), "label": LABELS} | columns)
        frame.to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return save


def warnings_of(data):
    return " ".join(text for text in map(str, data.notes) if text.startswith("Warning"))


@pytest.mark.parametrize(
    "name, values",
    [
        ("dose", np.arange(1, N + 1)),
        ("NO", random().integers(5, 90, N)),
        ("index", random().integers(0, 11, N)),
        ("atomic number", random().permutation(N) + 1),
    ],
)
def test_a_measurement_is_not_left_out_as_an_identifier(saved, name, values):
    data = load_data(saved(**{name: values}))
    assert data.reading["features"] == ["x", name] and data.inputs[:, 1].tolist() == values.tolist()


@pytest.mark.parametrize(
    "classes",
    [["AA", "Aa", "aa"], ["AABB", "Aabb", "aabb"], ["CO", "Co", "Ni"], ["E11", "E11.0", "E12"], ["1.1", "1.10", "2"]]
    + [["007", "7", "8"], ["AS", "EU", "NA"], ["alternative", "mixed", "null"], ["!", "+", "?"], ["Polish", "polish"]],
)
def test_classes_that_only_look_alike_or_missing_keep_their_rows(saved, classes):
    labels = np.resize(classes, N)
    data = load_data(saved(label=labels))
    assert [data.classes[label] for label in data.labels] == labels.tolist()


def test_a_rare_mark_among_labels_is_a_gap_with_a_warning_or_a_class_as_typed(saved):
    path = saved(label=["NA"] * 3 + ["Ill"] * 3 + [*LABELS[6:]])
    data = load_data(path)
    assert (len(data), data.classes) == (N - 3, ("ill", "well")) and "--as-typed: 'NA'" in warnings_of(data)
    data = load_data(path, as_typed=True)
    assert (len(data), data.classes) == (N, ("Ill", "ill", "NA", "well")) and not warnings_of(data)


def test_as_typed_reaches_names_rows_and_python_objects(saved):
    path = saved(label=["Ill"] * 4 + [*LABELS[4:]])
    frame = pd.read_csv(path)
    for source in frame, (frame[["x"]], frame.label), (frame[["x"]].to_numpy(), frame.label.tolist()):
        assert load_data(source, as_typed=True).fingerprint == load_data(path, as_typed=True).fingerprint
    with pytest.raises(br.InputError, match="no column 'Label'"):
        load_data(path, target="Label", as_typed=True)
    frame = frame.assign(label=np.arange(N) % 2)
    frame.set_axis([*(f"n{i}" for i in range(N - 1)), "Sum"]).rename_axis("name").to_csv(path)
    assert len(load_data(path, as_typed=True)) == N


def test_a_last_row_with_a_class_is_no_total(tmp_path):
    rows = [f"{name},{i % 7},{LABELS[i]}" for i, name in enumerate([*"ABCDEFGHIJK", "Sum"])]
    (tmp_path / "people.csv").write_text("\n".join(["surname,x,label", *rows]))
    assert len(load_data(tmp_path / "people.csv")) == 12


def test_folders_that_differ_in_case(tmp_path):
    for number, name in enumerate(["A", "a", "cat", "Cat"] * 3):
        (tmp_path / name).mkdir(exist_ok=True)
        Image.new("L", (8, 8), number).save(tmp_path / name / f"{number}.png")
    if len(list(tmp_path.iterdir())) < 4:
        pytest.skip("this file system ignores case")
    data = load_data(tmp_path)
    assert data.classes == ("A", "a", "Cat") and "'A', 'a' are told apart" in warnings_of(data)
    assert load_data(tmp_path, as_typed=True).classes == ("A", "a", "Cat", "cat")


def test_columns_are_ignored_and_kept(saved):
    columns = {"id": np.arange(N), "a, b": 1.5, "c": 2.5, "mode": np.resize(["train", "train", "test"], N)}
    path = saved(**columns, **{"visit date": 45_000 + np.arange(N) % 9})
    data = load_data(path, ignore=["a, b", "C,x"], keep="id,mode,visit date")
    assert data.reading["features"] == ["id", "mode=test", "mode=train", "visit date"]
    assert not data.fixed_test and not warnings_of(data)
    for options, message in [
        ({"ignore": "d"}, "no column 'd' for --ignore"),
        ({"ignore": "c", "keep": "c"}, "'c' is named by two"),
        ({"keep": "label", "target": "label"}, "'label' is named by two"),
    ]:
        with pytest.raises(br.InputError, match=message):
            load_data(path, **options)


@pytest.mark.slow
def test_the_options_reach_workers_the_commands_and_saved_models(saved, tmp_path):
    path = saved(id=np.arange(N), c=1.5, d=2.5, label=np.resize(["ill", "Ill", "well"], N))
    options = {"ignore": ["c", "d"], "keep": ["id"], "as_typed": True}
    source, data = read_source(path, **options)
    assert pickle.loads(pickle.dumps(source)).load().fingerprint == data.fingerprint != load_data(path).fingerprint
    flags = ["--ignore", "c", "--ignore", "d", "--keep", "id", "--as-typed", "--epochs", "1"]
    result = br.compare(path, methods=[], seeds=1, epochs=1, out=tmp_path / "runs", verbose=False, **options)
    listed = CliRunner().invoke(app, ["compare", str(path), *flags, "--dry-run", "--json"])
    assert json.loads(listed.stdout)[0]["run_id"] == result.runs.run_id[0]
    assert CliRunner().invoke(app, ["fit", str(path), *flags, "--out", str(tmp_path / "model")]).exit_code == 0
    model = br.load_model(tmp_path / "model")
    assert list(model.predict({"x": 0.5, "id": 3})) == ["Ill", "ill", "well"]
    assert model.info["reading"]["features"] == ["x", "id"]


@pytest.mark.parametrize(
    "values",
    [np.arange(N), random().permutation(N) + 5000, np.cumsum(random().integers(1, 40, N)), np.arange(N)[::-1] * 10],
)
def test_a_column_that_numbers_the_samples_gets_a_warning(saved, values):
    assert "number the samples. If so give --ignore" in warnings_of(load_data(saved(Probe=values)))


DONORS = np.random.default_rng(1).integers(0, 24, N)
NAMES = np.array([letter * 2 + "son" for letter in "abcdefghijklmnopqrstuvwx"])


@pytest.mark.parametrize(
    "values, labels",
    [
        (DONORS + 100, DONORS % 2),
        (DONORS, DONORS // 12),
        (DONORS, np.where(np.arange(N) % 10, DONORS % 2, 0)),
        (NAMES[DONORS], DONORS % 2),
        (NAMES[DONORS % 4], DONORS % 2),
        ([f"K{donor}" for donor in DONORS], LABELS),
        (np.sort(DONORS), LABELS),
        ([f"{i * 3 // 5}x" for i in range(N)], np.arange(N) * 3 // 5 % 2),
    ],
)
def test_a_column_that_names_sources_gets_a_warning_until_it_is_the_group(saved, values, labels):
    path = saved(Tier=values, label=labels)
    assert "give it as --group" in warnings_of(load_data(path)) and "'Tier'" in warnings_of(load_data(path))
    assert "source" not in warnings_of(load_data(path, group="Tier"))


def test_ordinary_features_get_no_warning(saved):
    rng = np.random.default_rng(2)
    age = rng.integers(20, 60, N)
    columns = {"age": age, "income": rng.integers(20_000, 90_000, N), "town": NAMES[rng.integers(0, 9, N)]}
    columns |= {f"answer {i}": rng.integers(1, 6, N) for i in range(40)}
    assert not warnings_of(load_data(saved(**columns, label=age + rng.normal(0, 5, N) > 40)))


@pytest.mark.parametrize(
    "index, warned",
    [
        (DONORS + 100, True),
        (NAMES[DONORS], True),
        ([f"P{donor}_{i}" for i, donor in enumerate(DONORS)], True),
        (random().permutation(N), False),
        ([f"sample_{i}" for i in range(N)], False),
        (np.arange(N) % 70, False),  # two tables, one below the other
    ],
)
def test_sources_in_the_row_names_get_a_warning(index, warned, tmp_path):
    frame = pd.DataFrame({"x": random().normal(size=N), "label": DONORS % 2}, index=index)
    frame.to_csv(tmp_path / "t.csv")
    for source in frame, tmp_path / "t.csv", frame.set_index(np.arange(N), append=True):
        data = load_data(source)
        assert ("source" in warnings_of(data)) == warned and data.reading["features"] == ["x"]
        assert "source" not in warnings_of(load_data(source, group=DONORS))


ILL = LABELS == "ill"


@pytest.mark.parametrize(
    "name, values",
    [
        ("Probe", 20_240_000 + random().choice(90_000, N, replace=False)),
        ("Probe", random().choice(40_000, N, replace=False) + 50_000 * ILL),
        ("Probe", np.argsort(np.argsort(ILL ^ (random().random(N) < 0.1))) * 9 + random().integers(0, 9, N)),
        ("seen", 45_000 + random().uniform(0, 90, N) + 80 * ILL),
        ("Probe", 2023 + random().choice(4000, N, replace=False) / 10_000 + 0.5 * ILL),
        ("accession", random().choice(900_000, N, replace=False)),
        ("seen", 1.7e9 + random().uniform(0, 3e6, N) + 2.6e6 * ILL),
        ("seen", 1_700_000_000 + 60 * random().integers(0, 600, N) + 30_000 * ILL),
    ],
)
def test_serial_numbers_with_gaps_and_time_stamps_get_a_warning(saved, name, values):
    assert "serial number or a time stamp" in warnings_of(load_data(saved(**{name: values})))
    assert "serial number" not in warnings_of(load_data(saved(**{name: values}), keep=name))


@pytest.mark.parametrize("form, strays", [("{}", N // 50), ("S{}", N // 10)])
def test_a_few_sources_that_nearly_fix_the_label_get_a_warning(saved, form, strays):
    sources = random().integers(0, 3, N) + 3 * (ILL ^ (np.arange(N) < strays))
    assert "may name each sample's source" in warnings_of(load_data(saved(z=list(map(form.format, sources)))))


def test_a_hidden_sheet_is_named(saved, tmp_path):
    table = pd.read_csv(saved())
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        table.head(30).to_excel(writer, sheet_name="preview", index=False)
        table.to_excel(writer, sheet_name="all", index=False)
        writer.sheets["all"].sheet_state = "hidden"
    assert "Hidden sheets are not read: 'all'" in str(load_data(tmp_path / "t.xlsx").notes)


def test_differences_that_float32_loses_get_a_warning(saved):
    values = 1e9 + random().normal(size=N)
    for source in saved(f=values), (values[:, None], LABELS):
        assert "Subtract" in warnings_of(load_data(source))
    assert not warnings_of(load_data(saved(f=1e4 + random().normal(size=N), g=0.1)))


def test_labels_that_are_one_number_are_merged_aloud(saved):
    path = saved(label=np.resize(["250", "250.0", "250.00", "401"], N))
    assert "--as-typed: '250' and '250.0' and '250.00'" in warnings_of(load_data(path))
    assert load_data(path, as_typed=True).classes == ("250", "250.0", "250.00", "401")


@pytest.mark.parametrize(
    "words, parts", [("train eval", [0, 2]), ("train eval test", [0, 1, 2]), ("train dev eval", [0, 1, 2])]
)
def test_eval_is_the_part_that_a_split_lacks(saved, words, parts):
    data = load_data(saved(part=np.repeat(words.split(), N // len(parts))))
    assert data.parts.tolist() == np.repeat(parts, N // len(parts)).tolist()


def test_groups_that_differ_in_leading_zeros_are_told_apart_aloud(saved):
    data = load_data(saved(donor=np.repeat(["007", "7", "8", "9"], N // 4)), group="donor")
    assert data.groups.max() == 3 and "'007' and '7'" in warnings_of(data)


def test_points_that_may_mark_thousands_get_a_warning(saved):
    path = saved(x=np.resize(["1.000", "980", "12.500"], N))
    assert "thousands" in warnings_of(load_data(path))
    assert not warnings_of(load_data(saved(x=np.resize(["1.125", "9.800", "12.500"], N))))


def test_thousands_points_are_doubted_beside_a_column_with_decimal_points(tmp_path):
    prices = [f"{value:,}".replace(",", ".") for value in random().integers(100, 9000, N)]
    frame = pd.DataFrame({"price": prices, "version": np.resize(["3.1", "3.2", "4.1"], N), "label": LABELS})
    frame.to_csv(tmp_path / "table.csv", sep=";", index=False)
    said = warnings_of(load_data(tmp_path / "table.csv"))
    assert "thousands" in said and "price" in said and "version" not in said


def test_labels_that_lose_their_zeros_are_named(saved):
    path = saved(label=np.resize(["001", "020"], N))
    assert "leading zeros" in str(load_data(path).notes) and load_data(path, as_typed=True).classes == ("001", "020")


def test_the_other_columns_of_a_one_hot_label_are_a_leak(saved):
    dummies = pd.get_dummies(random().choice(list("abc"), N), "kind", dtype=int)
    path = saved(**dummies)
    assert "kind_b" in warnings_of(load_data(path, target="kind_a"))
    assert "kind_b" not in warnings_of(load_data(path, target="label"))


@pytest.mark.parametrize("form", ["0.0%", "0.0%_);(0.0%)", "0.00%;[Red]-0.00%;-", r"0.0\%", '0.0"%"'])
def test_a_sheet_has_percentages_where_its_format_scales_them(tmp_path, form):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"share": random().random(N), "label": LABELS}).to_excel(book, index=False)
        for cell in book.book.active["A"][1:]:
            cell.number_format = form
    reading, said = load_data(tmp_path / "table.xlsx").reading, []
    assert (reading["columns"][0]["unit"] == "%") == ("0%" in form)
    if form in ('0.0"%"', "0.0\\%"):
        read_new({"share": 0.12}, reading, said.append)
        assert "stored as 12" in said[0]


@pytest.mark.parametrize("bare, refused", [(0.12, False), (12, True)])
def test_a_bare_number_among_a_sheets_percentages_must_be_a_share(tmp_path, bare, refused):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"share": [bare, *random().random(N - 1)], "label": LABELS}).to_excel(book, index=False)
        for cell in book.book.active["A"][2:]:
            cell.number_format = "0%"
    with pytest.raises(br.InputError, match="'12' has no sign") if refused else nullcontext():
        data = load_data(tmp_path / "table.xlsx")
        assert data.inputs[0, 0] == pytest.approx(bare) and "0.12 as 12%" in str(data.notes)


@pytest.mark.parametrize("odd", ["7;a;ok\n", "7;a", "7;a;ok; fine"])
def test_stray_quotes_do_not_join_rows_around_an_odd_line(tmp_path, odd):
    rows = [f"{i % 7};{'ab'[i % 2]};" + {11: '"big', 20: 'was 5"'}.get(i, "ok") for i in range(60)]
    rows[15] = odd
    (tmp_path / "table.csv").write_text("\n".join(["u;label;note", *rows]))
    with pytest.raises(br.InputError, match="joins rows"):
        load_data(tmp_path / "table.csv")


def test_new_rows_with_named_fields_go_by_their_names(saved):
    path = saved(z=random().integers(50, size=N))
    data, frame = load_data(path, target="label"), pd.read_csv(path)[["z", "x"]]
    for rows in list(frame.itertuples(index=False)), frame.to_records(index=False):
        assert read_new(rows, data.reading)[1].equal(data.inputs)


def test_sources_that_are_written_with_a_point_are_a_leak(saved):
    animal = random().permutation(np.arange(N) % 24)
    path = saved(animal=animal // 4 + 1 + (animal % 4 + 1) / 10, label=np.array(["ill", "well"])[animal // 4 % 2])
    assert "--group" in warnings_of(load_data(path, target="label"))


@pytest.mark.parametrize(
    "table, images",
    [("data/t.csv", "test_images"), ("data/t.csv", "images_224"), ("processed/t.csv", "raw"), ("t.csv", "a/b/c/d")],
)
def test_files_are_found_in_more_usual_places(tmp_path, table, images):
    for folder in (tmp_path / table).parent, tmp_path / images:
        folder.mkdir(parents=True, exist_ok=True)
    ids = [f"S{number:03}" for number in range(20)]
    for name in ids:
        Image.new("L", (8, 8), int(name[1:])).save(tmp_path / images / f"{name}.png")
    pd.DataFrame({"id": ids, "age": range(20), "label": LABELS[:20]}).to_csv(tmp_path / table, index=False)
    assert load_data(tmp_path / table).kind == "image"


@pytest.mark.parametrize("fill, low, high, warned", [(-999, 20, 80, True), (9999, 20, 80, True), (999, 1, 990, False)])
def test_a_fill_value_is_kept_and_pointed_out(saved, fill, low, high, warned):
    ages = random().integers(low, high, N)
    ages[::20] = fill
    data = load_data(saved(age=ages))
    assert data.inputs[:, 1].tolist() == ages.tolist() and (f"{fill} in 'age'" in warnings_of(data)) == warned


@pytest.mark.parametrize("codes", [["038.9", "38.9", "250.1", "250.10"], ["01", "1", "001"], ["01", "02", "10"]])
def test_codes_that_look_like_numbers_are_pointed_out_and_can_be_categories(saved, codes):
    path = saved(code=random().choice(codes, N))
    assert "If they are codes" in warnings_of(load_data(path))
    data = load_data(path, keep=["code"], as_typed=True)
    assert sorted(data.reading["features"][1:]) == sorted(f"code={code}" for code in codes)


def test_new_rows_with_another_decimal_mark_are_pointed_out(saved, tmp_path):
    reading, said = load_data(saved()).reading, []
    (tmp_path / "new.csv").write_text("x;label\n1,5;ill\n2.300;well\n")
    read_rows(tmp_path / "new.csv", reading, said.append)
    assert any("not that of the training table" in note for note in said)


def test_values_that_become_zero_are_named(saved):
    data = load_data(saved(p=10.0 ** -np.resize([1, 3, 60, 90, 2], N)), target="label")
    assert any("become 0" in note.text and note.level == "warning" for note in data.notes)


def test_ids_that_start_with_their_source_are_named(saved):
    ids = [f"P{i // 4}_{i % 4}" for i in range(N)]
    for labels, is_leak in [(np.resize(["ill"] * 4 + ["well"] * 4, N), True), (LABELS, False)]:
        notes = load_data(saved(sample_id=ids, label=labels), target="label").notes
        assert any("--group" in note.text for note in notes) == is_leak


def test_a_fold_that_lacks_a_class_is_never_scored_in_silence(tmp_path):
    groups = np.arange(N) // 8
    data, options = (random().normal(size=(N, 3)), groups < 4), {"group": groups, "dry_run": True, "out": tmp_path}
    with pytest.raises(br.InputError, match="no AUROC"):
        br.compare(data, metric="auroc", **options)
    with pytest.warns(UserWarning, match="1 of its 2 classes"):
        br.compare(data, metric="balanced-error", **options)
    assert len(br.compare(data, metric="auroc", splits="random", **options).runs)


def warned(data):
    return " ".join(note.text for note in data.notes if note.level == "warning")


@pytest.mark.parametrize(
    "column, doubt",
    [(np.arange(N), "number the samples"), (LABELS == "ill", "read off"), (np.resize([-999, 1, 2], N), "is missing")],
)
def test_an_arrays_columns_are_checked_too(column, doubt):
    noise = random().normal(size=(N, 2))
    assert doubt in warned(load_data((np.c_[column, noise], LABELS))) and not warned(load_data((noise, LABELS)))


FRACTIONAL = {
    "time_s": random().permutation(N) * 0.02,
    "acquired": 45_000 + random().permutation(N) * 0.13,
    "rounded": np.arange(N) // 5 / 10,
    "sample_id": random().permutation(np.arange(N) // 4 + 1 + np.resize([0.1, 0.2, 0.3, 0.4], N)),
}


@pytest.mark.parametrize("name", FRACTIONAL)
def test_clocks_and_ids_with_decimals_are_named(saved, name):
    assert name in warned(load_data(saved(**{name: FRACTIONAL[name].round(2)}), target="label"))


def test_codes_that_look_like_exponents_are_named(saved):
    data = load_data(
        saved(label=np.resize(["9E10", "4E10"], N), well=np.resize(["1E2", "10E1", "3E1"], N)), target="label"
    )
    said = " ".join(note.text for note in data.notes)
    assert "'9E10'" in said and "'10E1' in 'well'" in said


@pytest.mark.parametrize("distinct", [30, N])
def test_numbers_with_units_earn_a_warning(saved, distinct):
    table = saved(length=[f"{value / 10} cm" for value in random().permutation(N) % distinct])
    assert "with a unit" in warned(load_data(table, target="label"))


@pytest.mark.parametrize("fills", [[-32768], [65535], [-3.4e38], [9.96921e36], [-32768, 32767]])
def test_a_fill_value_is_pointed_out_whatever_its_digits(saved, fills):
    x = random().normal(size=N).round(3)
    assert not warnings_of(load_data(saved(x=np.exp(2 * x))))
    x[: 2 * len(fills)] = 2 * fills
    assert all(f"{fill:.10g} in 'x'" in warnings_of(load_data(saved(x=x))) for fill in fills)


@pytest.mark.parametrize("name", ["Total", "Total ill", "Mean", "ill Average", "min", "Maximum"])
def test_a_subtotal_with_a_class_is_pointed_out(saved, name):
    names = [name if i == 59 else f"s{i}" for i in range(N)]
    assert f"remove them: row 61 ('{name}')." in warnings_of(load_data(saved(sample=names)))
    assert not warnings_of(load_data(saved(grade=random().choice(["poor", "good", "average"], N, p=[0.5, 0.4, 0.1]))))


def test_a_short_block_below_the_table_is_pointed_out(saved):
    (path := saved()).write_text(path.read_text() + "\nx,label\n0.1,ill\n0.2,well\n")
    assert "remove them: row 124, row 125." in warnings_of(load_data(path))


def test_an_accountants_negative_amounts(saved):
    data = load_data(saved(x=np.resize(["($4,127.50)", "$12.00", "(3.50)"], N)))
    assert data.inputs[:3, 0].tolist() == [-4127.5, 12, -3.5]


@pytest.mark.parametrize("name", ["index", "tag"])
def test_the_indices_of_joined_tables_are_no_quiet_feature(name):
    rng = np.random.default_rng(0)
    parts = [pd.DataFrame({"size": rng.normal(size=n), "label": label}) for n, label in [(400, "a"), (100, "b")]]
    frame = pd.concat(parts).sample(frac=1, random_state=0).reset_index(names=name)
    data = load_data(frame)
    assert name not in data.reading["features"] or f"'{name}'" in str(warnings_of(data))


def test_sources_that_were_numbered_class_by_class_get_a_warning():
    rng = np.random.default_rng(0)
    donors = rng.permutation(np.repeat(range(60), rng.integers(3, 9, 60)))
    labels = (donors >= 30) ^ (rng.random(len(donors)) < 0.07)
    assert "--group" in str(warnings_of(load_data(pd.DataFrame({"donor": donors, "label": labels}))))


def test_a_gap_between_spaces_gets_a_warning(tmp_path):
    table = pd.DataFrame({"label": LABELS, "a": [np.nan, *random().random(N - 1)], "b": random().normal(size=N)})
    table.to_csv(tmp_path / "t.txt", sep=" ", index=False)
    assert "Write NA in each gap: row 2" in warnings_of(load_data(tmp_path / "t.txt", target="label"))


@pytest.mark.parametrize(
    "name, values",
    [("Usage", ["Training", "PublicTest", "PrivateTest"]), ("part", ["tr", "va", "te"]), ("partition", [0, 1, 2])]
    + [("strat_fold", range(10))],
)
def test_a_split_in_other_words_is_pointed_out(saved, name, values):
    path = saved(**{name: random().choice(values, N)})
    assert (
        f"may give a split, and is not read as one. Write train, valid or test in it, or give --ignore: '{name}'"
        in (warnings_of(load_data(path)))
    )
    assert not warnings_of(load_data(path, keep=[name]))


def test_answers_of_multiple_choice_do_not_set_the_decimal_mark(tmp_path):
    sizes = np.resize([1.197, 2.503, 4.811], N)
    table = pd.DataFrame({"size": sizes, "ticked": np.resize(["1,2", "3", "1,2,4", "2,3,4", "1,3,4"], N)})
    table.assign(label=LABELS).to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    assert load_data(tmp_path / "t.tsv").inputs[:, 0].tolist() == pytest.approx(sizes)


def test_durations_are_left_out_as_times():
    frame = pd.DataFrame({"x": random().normal(size=N), "stay": pd.to_timedelta(range(N), "h"), "label": LABELS})
    assert "Left out as dates or times" in str(load_data(frame).notes)


NEAR_COPIES = {
    "a blank": [None, *(LABELS == "ill")[1:] * 1],
    "a slip": ["y", *np.where(LABELS == "ill", "x", "y")[1:]],
    "seconds": random().uniform(0, 900, N).round(2) + 1000 * (LABELS == "ill"),
}


@pytest.mark.parametrize("values", NEAR_COPIES.values(), ids=NEAR_COPIES)
def test_a_column_that_nearly_tells_the_label_is_pointed_out(saved, values):
    assert "nearly tells the label" in warnings_of(load_data(path := saved(other=values)))
    assert not warnings_of(load_data(path, keep=["other"]))


def test_flags_for_three_classes_are_pointed_out(saved):
    labels = random().choice([*"abc"], N)
    flags = pd.get_dummies(labels, prefix="was", dtype=int)
    assert "read off these columns together" in warnings_of(load_data(saved(label=labels, **flags)))


def test_a_first_row_with_a_rare_category_is_no_header(tmp_path):
    rows = [f"{30 + i % 7},{'never' if i == 0 else ['gov', 'private'][i % 3 > 0]},{LABELS[i]}" for i in range(N)]
    (path := tmp_path / "t.csv").write_text("\n".join(rows))
    assert len(load_data(path, target="column 3")) == N
    assert "though it looks like a sample" in warnings_of(load_data(path, target="ill"))


@pytest.mark.parametrize("form", ["P{0:02}{2}", "TCGA-AB-{0:04}-01{2}-{1}R-07", "P{0:02}"])
def test_sources_within_ids_or_among_gaps_get_a_warning(saved, form):
    ids = [form.format(i // 4, i, "ABCD"[i % 4]) if i < 50 or "{2}" in form else "NA" for i in range(N)]
    assert "--group" in warnings_of(load_data(saved(donor=ids, label=np.repeat(LABELS[:30], 4))))


def test_a_first_row_of_words_that_is_taken_for_the_header_gets_a_warning(tmp_path):
    rows = [f"{['low', 'high'][i % 3 > 0]},{'q' if i == 0 else 'xz'[i % 5 > 1]},{LABELS[i]}" for i in range(N)]
    (path := tmp_path / "t.csv").write_text("\n".join(rows))
    assert "though it looks like a sample" in warnings_of(load_data(path, target="ill"))


@pytest.mark.parametrize("form", ["S{0:02}/take{1}", "{1}_S{0:02}", "S{0:02}T{1:03}"])
def test_a_source_anywhere_in_an_id_gets_a_warning(saved, form):
    ids = [form.format(i // 4, i) for i in range(N)]
    assert "--group" in warnings_of(load_data(saved(recording=ids, label=np.repeat(LABELS[:30], 4))))


def test_sources_as_a_column_each_get_a_warning(saved):
    flags = pd.get_dummies(np.arange(N) // 4, prefix="subject")
    assert "together name each sample's source" in warnings_of(
        load_data(saved(label=np.repeat(LABELS[:30], 4), **flags))
    )


@pytest.mark.parametrize("name", ["train", "is_training_image", "Train or Test", "holdout", "is_val"])
def test_a_flag_that_may_give_a_split_gets_a_warning(saved, name):
    assert "may give a split" in warnings_of(load_data(saved(**{name: random().choice(["T", "F"], N)})))


def test_a_column_that_tells_a_rare_label_is_pointed_out():
    died = np.arange(5000) % 50 == 0
    frame = pd.DataFrame({"left": np.where(died, "expired", random().choice(["home", "care"], 5000)), "label": died})
    assert "nearly tells the label" in warnings_of(load_data(frame))


def test_a_month_in_another_column_does_not_settle_the_thousands(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "price;month;label\n" + "21.745;03.2023;a\n18.250;04.2023;b\n30.100;05.2023;b\n" * 9
    )
    assert "If they mark thousands" in warnings_of(load_data(path, ignore="month"))


def test_a_number_as_the_target_does_not_make_a_sample_the_header_in_silence(tmp_path):
    np.savetxt(path := tmp_path / "t.data", [[i % 2, 63 + i % 7, i % 3, 145, 23] for i in range(1, N)], "%d", ",")
    assert "though it looks like a sample" in warnings_of(load_data(path, target="1"))


def test_a_last_row_with_a_word_for_its_id_is_pointed_out(saved):
    path = saved()
    pd.read_csv(path).set_axis([*(f"s{i}" for i in range(N - 1)), "Mediaan"]).rename_axis("sample").to_csv(path)
    assert "row 121 ('Mediaan')" in warnings_of(load_data(path))


def test_long_ids_with_a_gap_in_parquet_stay_apart(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    ids = [None, *(10**17 + i // 6 for i in range(1, N))]
    parquet.write_table(pyarrow.table({"x": random().random(N), "g": ids, "label": LABELS}), tmp_path / "t.parquet")
    assert len(set(load_data(tmp_path / "t.parquet", group="g").groups)) == 21


def test_a_repeated_header_of_numbers_is_no_sample(tmp_path):
    half = pd.DataFrame(np.c_[random().normal(size=(60, 4)), np.arange(60) % 5]).to_csv(index=False)
    (tmp_path / "t.csv").write_text(2 * half)
    assert len(load_data(tmp_path / "t.csv", target="4")) == 120


def test_a_given_test_set_in_other_units_gets_a_warning(saved):
    part = np.repeat(["train", "test"], N // 2)
    assert "same scale" in warnings_of(
        load_data(saved(part=part, x=random().random(N) * np.where(part == "test", 1000, 1)))
    )


@pytest.mark.parametrize("form", ["{:.1f}%", "${:.2f}", "{:,.2f}"])
def test_a_number_that_tells_the_label_is_seen_however_it_is_written(saved, form):
    values = [form.format(value) if i % 9 else "" for i, value in enumerate(NEAR_COPIES["seconds"])]
    assert "nearly tells the label" in warnings_of(load_data(saved(other=values)))


def test_a_missing_or_repeated_id_does_not_hide_the_sources(saved):
    ids = ["", "", "S01_0", *(f"S{i // 4:02}_{i % 4}" for i in range(3, N))]
    assert "part of an id" in warnings_of(load_data(saved(barcode=ids, label=np.repeat(LABELS[:30], 4))))


def test_thousands_beside_small_whole_numbers_get_a_warning(saved):
    counts = ["5", "40", *(f"{number:,}".replace(",", ".") for number in random().integers(1000, 900_000, N - 2))]
    assert "If they mark thousands" in warnings_of(load_data(saved(count=counts)))


def test_labels_in_bytes_are_read_as_text():
    assert load_data(pd.DataFrame({"x": random().random(N), "label": LABELS.astype("S").tolist()})).classes == (
        "ill",
        "well",
    )


def test_a_negative_code_among_amounts_gets_a_warning(saved):
    ages = random().integers(20, 80, N)
    assert "-9 in 'age'" in warnings_of(load_data(saved(age=np.where(np.arange(N) % 9, ages, -9))))
    assert "missing" not in warnings_of(load_data(saved(age=ages - 30, sign=np.resize([-1, 0, 1], N))))


def test_the_summary_names_every_input(saved):
    said = CliRunner().invoke(app, ["compare", str(saved(site=np.resize([3, 5, 8], N))), "--dry-run"]).stdout
    assert "Inputs x, site. Check that none" in " ".join(said.split())


def test_every_warning_of_numbered_subjects_names_the_option_that_helps(saved):
    data = load_data(saved(rat=np.arange(N) // 6 + 1, label=random().choice(["ill", "well"], N // 6).repeat(6)))
    said = [note.text for note in data.notes if note.level == "warning"]
    assert said and all("--group" in text for text in said)


def test_an_id_with_a_fraction_is_pointed_out(saved):
    order = random().permutation(N)
    ids, labels = 101 + order // 4 + (order % 4 + 1) / 10, LABELS[order // 4]
    assert "serial number" in warnings_of(load_data(saved(specimen=ids, label=labels)))


def test_whole_numbers_that_are_rounded_together_get_a_warning(saved):
    assert "rounded together" in warnings_of(load_data(saved(count=10**15 + np.arange(N) % 5)))


def test_groups_that_differ_in_their_padding_get_a_warning(saved):
    patients = [f"P{row // 4:0{1 + 2 * (row % 2)}}" for row in range(N)]
    assert "'P001' and 'P1'" in warnings_of(load_data(saved(patient=patients), group="patient"))


def test_a_numeric_id_that_holds_the_subject_is_pointed_out(saved):
    rows, labels = np.arange(N), random().choice(["ill", "well"], N // 4).repeat(4)
    assert "part of an id" in warnings_of(load_data(saved(sample_id=10101 + rows // 4 * 100 + rows % 4, label=labels)))
    assert not warnings_of(load_data(saved(sample_id=10101 + rows, label=np.sort(labels))))


def test_the_labels_one_and_a_thousand_are_not_merged_in_silence(saved):
    assert "'1' and '1.000'" in warnings_of(load_data(saved(label=np.resize(["1", "10", "100", "1.000"], N))))


def test_animals_that_are_numbered_within_cages_are_pointed_out(saved):
    animals = np.sort(random().integers(0, 80, N))
    labels = np.array(["ill", "well"])[random().permutation(80)[animals] % 2]
    assert "--group" in warnings_of(load_data(saved(animal=animals // 4 + (animals % 4 + 1) / 10, label=labels)))


@pytest.mark.parametrize("cells", [["76,720", "34.627"], ["4.192"] * 39 + ["5,12"]])
def test_points_beside_commas_in_one_column_get_a_warning(saved, cells):
    assert "others with commas" in warnings_of(load_data(saved(a=np.resize(cells, N))))
    assert "others with commas" not in warnings_of(load_data(saved(a=np.resize(["1,200.5", "3.125"], N))))


def test_each_way_to_write_a_number_is_shown(saved):
    notes = str([*map(str, load_data(saved(a=np.resize(["1,200", "(350)", "7"], N))).notes)])
    assert "as 1200" in notes and "as -350" in notes


def test_rows_that_were_commented_out_are_pointed_out(tmp_path):
    rows = [f"{'#' * (i == 5)}S{i},{i % 7},{'ab'[i % 2]}" for i in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["id,x,label", *rows]))
    assert "comments, remove them: row 7" in warnings_of(load_data(tmp_path / "t.csv"))


@pytest.mark.parametrize("form", ["rounded", "mostly zero"])
def test_a_number_that_is_constant_for_each_source_is_pointed_out(form):
    rng = random()
    sites = rng.integers(0, 40, 600)
    numbers = rng.uniform(40, 50, 40).round(1) if form == "rounded" else rng.integers(10_000, 99_999, 40)
    column = numbers[sites] * (1 if form == "rounded" else rng.random(600) < 0.4)
    frame = pd.DataFrame({"x": rng.normal(size=600), "where": column, "label": sites % 2})
    assert "--group" in warnings_of(load_data(frame))
    assert "--group" not in warnings_of(load_data(frame.assign(label=rng.permutation(sites % 2))))


@pytest.mark.parametrize("code", [".", "-999", "99", "missing"])
def test_a_code_for_a_missing_label_is_pointed_out(saved, code):
    assert f"there is none, empty their cells: '{code}'" in warnings_of(
        load_data(saved(label=np.resize(["0", "1", code], N)))
    )


@pytest.mark.parametrize("top, codes", [(90, [-999, -998]), (90, [-9, -8]), (10, [77, 88, 99]), (7, [99])])
def test_several_codes_for_a_missing_value_are_all_named(saved, top, codes):
    values = random().integers(1, top + 1, N)
    assert "is missing" not in warnings_of(load_data(saved(a=values)))
    values[:12] = np.resize(codes, 12)
    assert all(f"{code} in 'a'" in warnings_of(load_data(saved(a=values))) for code in codes)


@pytest.mark.parametrize("gap", ["", "NA", "-"])
def test_a_gap_does_not_hide_thousands_marks(saved, gap):
    assert "If they mark thousands" in warnings_of(load_data(saved(a=np.resize(["882", "2.566", "1.947", gap], N))))


@pytest.mark.parametrize("pair", [("Ann Lee", "Ann_Lee"), ("Crohn's", "Crohn’s"), ("18-25", "18–25")])
def test_groups_that_differ_in_a_mark_are_pointed_out(saved, pair):
    data = load_data(saved(who=np.resize([*pair, "Bo", "Cy", "Di"], N)), group="who")
    assert "told apart" in warnings_of(data)


def test_codes_that_are_one_number_stay_apart_when_kept_as_typed(saved):
    data = load_data(saved(icd=np.resize(["250", "250.0", "250.00", "401.9"], N)), as_typed=True, keep=["icd"])
    assert data.reading["features"][1:] == ["icd=250", "icd=250.0", "icd=250.00", "icd=401.9"]


def test_a_copy_of_the_label_with_errors_or_fewer_classes_is_pointed_out(saved):
    earlier = np.where(np.arange(N) % 40, LABELS, "well")
    grades = np.resize(["none", "mild", "severe"], N)
    for columns in {"earlier": earlier}, {"ill": grades != "none", "label": grades}:
        assert "nearly tells the label" in warnings_of(load_data(saved(**columns)))


def test_codes_with_a_decimal_comma_are_pointed_out(saved):
    assert "'1,1' and '1,10'" in warnings_of(load_data(saved(x=1, code=np.resize(["1,1", "1,10", "1,2"], N))))


def test_new_rows_are_named_by_an_id_that_does_not_repeat(saved):
    path = saved(site_id=np.arange(N) % 3, sample_id=[f"S{i}" for i in range(N)])
    assert read_new(path, load_data(path).reading, str)[0][:2] == ["S0", "S1"]


def test_a_new_row_with_no_id_is_named_by_its_number(saved):
    reading = load_data(saved(id=[f"S{i}" for i in range(N)])).reading
    assert read_new(saved(id=["", *range(1, N)]), reading, str)[0][:2] == ["row 2", "1"]


def test_rows_of_means_are_pointed_out_by_a_name_in_the_last_column(saved):
    names = ["Mean" if i in (50, 51) else f"S{i}" for i in range(N)]
    assert "sum up others" in warnings_of(load_data(saved(a=1.5, b=2.5, name=names)))


def test_an_index_that_shares_a_columns_name_is_checked_too():
    mice = pd.Index([f"m{i // 6}" for i in range(N)], name="mouse")
    frame = pd.DataFrame({"mouse": random().normal(size=N), "label": np.arange(N) // 6 % 2}, index=mice)
    assert "index may name each sample's source" in warnings_of(load_data(frame))


def test_points_that_only_other_columns_settle_are_pointed_out(saved):
    data = load_data(saved(income=np.resize(["76.705", "41.770"], N)), ignore=["x"])
    assert "as in other columns: 'income'" in str(data.notes)


def test_a_source_that_crosses_the_given_groups_is_pointed_out():
    animals = np.arange(480) // 12
    frame = pd.DataFrame({"x": random().normal(size=480), "animal": [f"a{i}" for i in animals], "label": animals % 2})
    assert "--group, or else --ignore or --keep: 'animal'" in warnings_of(load_data(frame, group=np.arange(480) % 5))
    assert "each sample's source" not in warnings_of(load_data(frame, group=animals))


def test_labels_that_differ_by_a_shown_unit_are_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as book:
        pd.DataFrame({"label": np.resize([5, 5, 50], N), "x": random().random(N)}).to_excel(book, index=False)
        for i, cell in enumerate(book.book.active["A"][1:]):
            cell.number_format = '0" mg"' if i % 3 else '0" µg"'
    with pytest.raises(br.InputError, match="units mg, µg"):
        load_data(tmp_path / "table.xlsx")


def test_subjects_that_were_numbered_class_by_class_are_pointed_out_despite_a_few_errors():
    rng = random()
    animals = rng.choice(np.delete(np.arange(1, 33), [4, 20]), 360)
    frame = pd.DataFrame({"x": rng.normal(size=360), "n": animals, "label": (animals > 16) ^ (rng.random(360) < 0.04)})
    assert "each sample's source" in warnings_of(load_data(frame))


def test_long_codes_that_are_rounded_together_get_a_warning(saved):
    assert "rounded together" in warnings_of(load_data(saved(code=np.resize([44054006, 195967001, 195967002], N))))


def test_commas_that_only_another_column_settles_get_a_warning():
    columns = {"income": np.resize(["3,171", "850"], N), "choices": np.resize(["1,2", "3", "2"], N), "label": LABELS}
    assert "If they mark thousands" in warnings_of(load_data(pd.DataFrame(columns), ignore=["choices"]))


def test_one_stray_point_does_not_rescale_a_column_in_silence(saved):
    path = saved(x=np.resize(["5,1", "4,25"], N), price=[*np.resize(["2.382", "6.694"], N - 1), "812.5"])
    assert "both decimal points and decimal commas" in warnings_of(load_data(path))


def test_codes_that_are_too_long_for_a_float_get_a_warning(saved):
    codes = np.resize(["900000000000207008", "900000000000207009", "44054006"], N)
    assert "If they are codes" in warnings_of(load_data(saved(code=codes)))


def test_donors_with_uneven_rows_and_a_few_wrong_labels_are_pointed_out():
    rng = random()
    donors = rng.permutation(np.repeat(np.arange(1, 41), np.resize([3, 4, 5, 30], 40)))
    frame = pd.DataFrame({"x": rng.normal(size=420), "n": donors, "label": (donors > 20) ^ (rng.random(420) < 0.04)})
    assert "each sample's source" in warnings_of(load_data(frame))


def test_labels_that_are_merged_get_a_warning():
    frame = pd.DataFrame({"x": np.arange(30) % 7, "label": ["Polish", "polish", "wax"] * 10})
    assert "are one class" in warnings_of(load_data(frame))


FARMS = np.repeat([f"{first}{second}" for first in ("Ash", "Elm", "Oak", "Yew") for second in ("by", "ton", "den")], 9)
BY_FARM = pd.DataFrame({"x": np.arange(108) * 5 % 7, "label": np.arange(108) // 9 % 2})


@pytest.mark.parametrize("form", ["{}", "farm{}", "farm_{}_Farm"])
def test_sources_as_dummies_are_found_by_their_values(form):
    dummies = pd.get_dummies(pd.Series(FARMS).map(form.format), dtype=int)
    assert "may together name each sample's source" in warnings_of(load_data(BY_FARM.join(dummies)))


def test_a_source_that_is_named_in_its_first_row_only_is_pointed_out():
    first_rows = np.where(np.arange(108) % 9, "", FARMS)
    assert "fill it down" in warnings_of(load_data(BY_FARM.assign(farm=first_rows)))


@pytest.mark.parametrize("code", [-1, -9])
def test_a_single_negative_code_is_pointed_out(code, saved):
    ages = np.arange(N) * 7 % 61 + 20
    ages[5] = code
    assert f"{code} in 'age'" in warnings_of(load_data(saved(age=ages)))


def test_a_source_in_the_middle_of_a_wide_table_is_pointed_out():
    frame = pd.DataFrame(random().normal(size=(108, 2400)).round(2)).add_prefix("g")
    frame.insert(1200, "n", np.arange(108) // 9 + 1)
    data = load_data(frame.assign(label=BY_FARM["label"]))
    assert "'n'" in warnings_of(data) and any("get all checks for leaks" in note.text for note in data.notes)


def test_a_column_that_is_filled_for_a_rare_class_alone_is_pointed_out():
    days = np.r_[np.arange(6) * 31 + 40, np.zeros(60)]
    frame = pd.DataFrame({"x": np.arange(66) * 5 % 7, "days": days, "label": days > 0})
    assert "nearly tells the label" in warnings_of(load_data(frame))


def test_integers_that_a_float_merges_get_a_warning():
    assert "rounded together" in warnings_of(load_data(BY_FARM.assign(code=10**17 + np.arange(108) % 3)))


def test_answers_of_multiple_choice_do_not_pass_for_decimals():
    assert "If they list choices" in warnings_of(load_data(BY_FARM.assign(q=["1", "1,2", "2,3", "3"] * 27)))
    assert "choices" not in warnings_of(load_data(BY_FARM.assign(q=["1", "1,2", "2,1", "3"] * 27)))
