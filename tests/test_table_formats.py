"""Each way to store a table or arrays is read whole, or is named for what it is."""

import bz2
import gzip
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import torch

from benford_research import InputError
from benford_research.datasets.data import TEST, TRAIN, VALID
from benford_research.datasets.load import load_data, read_new
from benford_research.datasets.own import table_files

FRAME = pd.DataFrame({"x": np.arange(30) % 7 / 2, "remark": [f"note, {i}" for i in range(30)], "label": [*"ab"] * 15})


@pytest.fixture(scope="module")
def clean():
    return load_data(FRAME)


def unquoted(remarks, separator="\t"):
    rows = (f"{x}{separator}{remarks.get(i, f'note {i}')}{separator}{label}" for i, x, _, label in FRAME.itertuples())
    return "\n".join([separator.join(FRAME), *rows])


@pytest.mark.parametrize(
    "remarks",
    [{10: '"opens', 19: 'closes"'}, {10: '"opens', 11: 'closes"'}, {0: '"never, ever'}, {4: '"Yes" she said'}],
)
def test_quotation_marks_are_text_in_a_file_without_quoting(remarks, clean, tmp_path):
    (tmp_path / "t.tsv").write_text(unquoted(remarks))
    assert load_data(tmp_path / "t.tsv").fingerprint == clean.fingerprint


def test_quotation_marks_join_no_fields_of_one_row(tmp_path):
    rows = [f"a{i}\tb{i}\t{i % 7}\t{'ab'[i % 2]}" for i in range(12)]
    rows[3] = '"one\ttwo"\t3\tb'
    (tmp_path / "t.tsv").write_text("\n".join(["first\tsecond\tx\tlabel", *rows]))
    assert load_data(tmp_path / "t.tsv").inputs[:, 0].tolist() == [i % 7 for i in range(12)]


@pytest.mark.parametrize("separator", ",;|")
def test_other_files_name_the_rows_that_a_quote_joins(separator, tmp_path):
    (tmp_path / "t.csv").write_text(unquoted({10: '"opens', 19: 'closes"'}, separator))
    with pytest.raises(InputError, match="joins rows 12 to 21"):
        load_data(tmp_path / "t.csv")


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("order", [["remark", "x", "label"], ["x", "remark", "label"], ["label", "x", "remark"]])
def test_a_quoted_file_keeps_its_line_breaks_and_tabs(separator, order, clean, tmp_path):
    remarks = [["two\nlines", "a\ttab", 'say "hi", then\n\ngo'][i % 3] + str(i) for i in range(30)]
    FRAME.assign(remark=remarks)[order].to_csv(tmp_path / "t.tsv", sep=separator, index=False)
    assert load_data(tmp_path / "t.tsv").fingerprint == clean.fingerprint


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_compressed_csv(ending, clean, tmp_path):
    FRAME.to_csv(path := tmp_path / f"notes.csv.{ending}", index=False)
    data = load_data(path)
    assert (data.name, data.fingerprint) == ("notes", clean.fingerprint)
    assert read_new([path], data.reading, str)[1].equal(clean.inputs)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cannot be read as a (gzip|bzip2|xz|ZIP)"):
        load_data(path)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_the_limit_holds_for_the_unpacked_size(module, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_BYTES", 1000)
    (tmp_path / "t.csv").write_bytes(module.compress(b"1,a\n" * 1000))
    with pytest.raises(InputError, match="unpacked, has more than 1,000 bytes"):
        load_data(tmp_path / "t.csv")


PIXELS = np.random.default_rng(0).integers(0, 256, (24, 28, 28, 3), np.uint8)
Y = np.arange(24) % 2


@pytest.mark.parametrize("names", [("{}_images", "{}_labels"), ("x_{}", "y_{}")])
def test_an_npz_keeps_its_split(names, tmp_path):
    parts = {"test": slice(18, 24), "train": slice(12), "val": slice(12, 18)}
    arrays = {
        n.format(p): a[rows] for p, rows in parts.items() for n, a in zip(names, (PIXELS, Y[:, None]), strict=True)
    }
    np.savez_compressed(tmp_path / "bloodmnist.npz", **arrays)
    data = load_data(tmp_path / "bloodmnist.npz")
    assert data.inputs.equal(torch.from_numpy(PIXELS).permute(0, 3, 1, 2)) and data.labels.tolist() == Y.tolist()
    assert (data.name, data.parts.tolist()) == ("bloodmnist", [TRAIN] * 12 + [VALID] * 6 + [TEST] * 6)


def test_an_npz_of_features_with_a_named_target_and_group(tmp_path):
    x, path = PIXELS[:, 0, :4, 0] / 4, tmp_path / "t.npz"
    np.savez(path, x, Y)
    assert load_data(path).fingerprint == load_data((x, Y)).fingerprint
    np.savez(path, X=x, grade=np.array([b"low", b"high"])[Y], donor=np.arange(24) // 2, spare=Y)
    data = load_data(path, target="grade", group="donor")
    assert (data.classes, data.groups.max(), data.notes[1].text) == (("high", "low"), 11, "Not used: 'spare'.")
    assert read_new(path, data.reading, str)[1].equal(data.inputs)


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"x": PIXELS}, "which array holds the labels. It holds 'x' .24, 28, 28, 3."),
        ({"x": PIXELS, "data": PIXELS, "y": Y}, "which array holds the inputs"),
        ({"x_train": PIXELS, "y_train": Y[1:], "x_test": PIXELS[1:], "y_test": Y}, "differ in length"),
        ({"x_train": PIXELS, "y_train": Y, "x_test": PIXELS / 255, "y_test": Y}, "differ in shape or type"),
        ({"x": PIXELS, "y": np.ones((24, 14))}, "one class for each sample"),
        ({"x": PIXELS, "y": Y.astype(object)}, "holds Python objects"),
    ],
)
def test_an_unclear_npz_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "t.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path / "t.npz")


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("t", connection)


def write_tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(__file__, "t.csv")


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name in "cat/1.png", "dog/2.png":
            archive.writestr(name, "")


WRITERS = {
    "a single NumPy array": lambda path: np.save(path, Y),
    "a MATLAB file": lambda path: scipy.io.savemat(path, {"y": Y}, appendmat=False),
    "a NetCDF file": lambda path: scipy.io.netcdf_file(path, "w").close(),
    "a Python pickle": lambda path: path.write_bytes(pickle.dumps(FRAME)),
    "a file of torch.save": lambda path: torch.save(torch.ones(2), path),
    "an SQLite database": write_sqlite,
    "an Arrow or Feather file": FRAME.to_feather,
    "an ORC file": FRAME.to_orc,
    "a Stata file": FRAME.to_stata,
    "a JSON file": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "an HTML page": FRAME.to_html,
    "an XML file": lambda path: FRAME.to_xml(path, parser="etree"),
    "an ARFF file": lambda path: path.write_text("% Notes\n\n@RELATION t\n@DATA\n" + "1,2,a\n3,4,b\n" * 9),
    "a LIBSVM file": lambda path: path.write_text("1 1:0.5 2:3\n0 1:0.25 3:1\n" * 9),
    "a rich-text document": lambda path: path.write_text("{\\rtf1\\ansi\n" + "1,2,a\\par\n" * 9),
    "an SQL script": lambda path: path.write_text(
        "-- dump\nCREATE TABLE t (a, b);\n" + "INSERT INTO t VALUES (1, 2);\n" * 9
    ),
    "a FASTA file": lambda path: path.write_text(">one\nACGT\n>two\nGGTA\n" * 9),
    "a tar archive": write_tar,
    "a ZIP archive of 'cat/1.png'": write_zip,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_another_format_is_named(kind, tmp_path):
    WRITERS[kind](tmp_path / "t.npy")  # numpy insists on this ending, and no reader goes by it
    with pytest.raises(InputError, match=f"t.npy is {kind}"):
        load_data(tmp_path / "t.npy")


MATRIX = np.column_stack([Y, np.random.default_rng(0).normal(size=(24, 3))])


@pytest.mark.parametrize("separator", " ,\t")
@pytest.mark.parametrize("rows", [6, 24])
def test_the_header_of_savetxt_names_the_right_columns(separator, rows, tmp_path):
    np.savetxt(tmp_path / "t.txt", MATRIX[:rows], delimiter=separator, header=separator.join(["label", *"abc"]))
    data = load_data(tmp_path / "t.txt", target="label")
    assert data.reading["features"] == [*"abc"] and data.labels.tolist() == Y[:rows].tolist()
    np.testing.assert_equal(data.inputs.numpy(), MATRIX[:rows, 1:].astype(np.float32))


def test_a_column_may_be_called_by_a_hash(tmp_path):
    FRAME[["x", "label"]].rename_axis("#").to_csv(tmp_path / "t.txt", sep=" ")
    assert load_data(tmp_path / "t.txt").inputs[:, 0].tolist() == FRAME.x.tolist()


def test_a_header_that_fits_no_row_is_refused(tmp_path):
    for header, message in [
        ("label,a,b,c,d", "every row has fewer fields"),
        ("a,b,label", "4 fields, but row 1 has 3"),
    ]:
        np.savetxt(tmp_path / "t.csv", MATRIX[:, ::-1], delimiter=",", header=header, comments="")
        with pytest.raises(InputError, match=message):
            load_data(tmp_path / "t.csv")


def test_a_short_header_above_whole_numbers_gets_a_warning(tmp_path):
    (tmp_path / "t.csv").write_text("id,x,label\n" + "".join(f"{i},{i % 7},{i % 2},{i % 3}\n" for i in range(24)))
    notes = load_data(tmp_path / "t.csv").notes
    assert any(note.level == "warning" and "last name" in note.text for note in notes)


def test_the_numbers_that_pandas_gives_to_columns_are_a_header(tmp_path):
    pd.DataFrame(MATRIX).to_csv(tmp_path / "t.csv")
    assert load_data(tmp_path / "t.csv", target="0").fingerprint == load_data((MATRIX[:, 1:], Y)).fingerprint


@pytest.mark.parametrize(
    "train, test, differ",
    [
        (PIXELS / 1, PIXELS / 255, True),
        (PIXELS, PIXELS * np.uint16(16), True),
        (MATRIX, MATRIX * 100, True),
        (np.int16(MATRIX[:, None] * 999), np.int32(MATRIX[:, None] * 999 * 2**16), True),
        (PIXELS / 255, np.float32(PIXELS[::-1] / 255), False),
    ],
)
def test_parts_on_different_scales_get_a_warning(train, test, differ, tmp_path):
    np.savez(tmp_path / "t.npz", x_train=train, y_train=Y, x_test=test, y_test=Y)
    notes = load_data(tmp_path / "t.npz").notes
    assert any(note.level == "warning" and "same scale" in note.text for note in notes) == differ
    assert any("differ in type" in note.text for note in notes) == (train.dtype != test.dtype)


def test_a_sparse_npz_is_named(tmp_path):
    scipy.sparse.save_npz(tmp_path / "t.npz", scipy.sparse.csr_matrix(np.eye(4)))
    for read in load_data, lambda path: read_new(path, load_data((MATRIX, Y)).reading):
        with pytest.raises(InputError, match="t.npz is a SciPy sparse matrix"):
            read(tmp_path / "t.npz")


def test_masked_values_are_missing():
    x = np.ma.masked_equal([[-999, 2], *[[1, 2], [3, 4]] * 6], -999)
    y = np.ma.masked_equal([0, 9, *Y[:11]], 9)
    for rows in x, list(x):
        data = load_data((rows, y))
        assert (len(data), data.classes) == (12, ("0", "1"))
        np.testing.assert_equal(data.inputs[0].numpy(), [np.nan, 1, 2])
    np.testing.assert_equal(read_new(x[:1], data.reading, str)[1].numpy(), [[np.nan, 1, 2]])


def test_cells_merged_down_a_column_share_their_value(tmp_path):
    frame = FRAME.sort_values("label")
    frame.set_index(["label", "remark"]).to_excel(tmp_path / "t.xlsx", merge_cells=True)
    data = load_data(tmp_path / "t.xlsx")
    assert data.fingerprint == load_data(frame).fingerprint and "A2:A16" in data.notes[0].text


@pytest.mark.parametrize("end", [12_288, None])
def test_zeros_in_place_of_rows_are_refused(tmp_path, end):
    content = bytearray(pd.concat([FRAME] * 40).to_csv(index=False).encode())
    content[8192:end] = bytes(len(content[8192:end]))
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match="interrupted copy"):
        load_data(tmp_path / "table.csv")


def test_new_rows_may_be_sparse():
    matrix = scipy.sparse.csr_matrix(np.eye(30)[:, :3])
    data = load_data((matrix, FRAME.label))
    assert torch.equal(read_new(matrix, data.reading)[1], data.inputs)


def test_joined_files_with_byte_order_marks(tmp_path, clean):
    halves = (half.to_csv(index=False).encode("utf-8-sig") for half in (FRAME[:15], FRAME[15:]))
    (tmp_path / "table.csv").write_bytes(b"".join(halves))
    assert torch.equal(load_data(tmp_path / "table.csv").inputs, clean.inputs)


@pytest.mark.parametrize("separator, others", [(",", 0), (";", 0), (" ", 0), (" ", 2)])
def test_a_quote_that_may_join_two_rows_is_warned_of(separator, others, tmp_path):
    kinds = {10: '"dry', 11: 'wet"'}
    rows = [[kinds.get(i, ["dry", "wet"][i % 3 % 2]), *[str(i % 7)] * others, "ab"[i % 2]] for i in range(30)]
    lines = [["kind", *"xy"[:others], "label"], *rows]
    (tmp_path / "t.csv").write_text("\n".join(map(separator.join, lines)))
    assert any(
        "Warning: quotes join several lines into one at row 12." in str(n) for n in load_data(tmp_path / "t.csv").notes
    )


def test_the_header_is_found_below_a_preamble_as_wide_as_the_table(tmp_path, clean):
    (tmp_path / "t.csv").write_text("Instrument,XR 7,lab\nOperator,Li,night\n" + FRAME.to_csv(index=False))
    assert load_data(tmp_path / "t.csv", target="label").fingerprint == clean.fingerprint


def test_tables_of_arrow_and_dictionaries_of_columns_are_read(clean):
    for source in (pytest.importorskip("pyarrow").table(FRAME), FRAME.to_dict("list")):
        assert load_data(source, target="label").fingerprint == clean.fingerprint


def test_formulas_with_no_value_are_named(tmp_path):
    FRAME.assign(twice=[f"=2*A{row}" for row in range(2, 32)]).to_excel(tmp_path / "t.xlsx", index=False)
    assert "formulas in D2, D3" in str(load_data(tmp_path / "t.xlsx").notes)


def test_hidden_rows_are_said_to_be_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        FRAME.to_excel(writer, index=False)
        writer.sheets["Sheet1"].row_dimensions[3].hidden = True
    assert "hides or filters out are read too" in str(load_data(tmp_path / "t.xlsx").notes)


def test_a_bad_quote_in_a_quoted_tsv_is_refused_by_its_row(tmp_path):
    rows = ['"x"\t"note"\t"label"', *(f'{i}\t"fine"\t"{"ab"[i % 2]}"' for i in range(12)), '1\t"5\\" cut"\t"a"']
    (tmp_path / "t.tsv").write_text("\n".join(rows))
    with pytest.raises(InputError, match="row 14: a field is badly quoted"):
        load_data(tmp_path / "t.tsv")


@pytest.mark.parametrize("module", [bz2, lzma, gzip])
def test_every_stream_of_a_compressed_file_is_read_or_refused(module, clean, tmp_path):
    lines = FRAME.to_csv(index=False).encode().splitlines(keepends=True)
    first, second = (module.compress(b"".join(part)) for part in (lines[:16], lines[16:]))
    (tmp_path / "padded").write_bytes(first + bytes(8) + second)
    assert load_data(tmp_path / "padded").fingerprint == clean.fingerprint
    for broken in (second[:30] + bytes([second[30] ^ 4]) + second[31:], second[:40]):
        (tmp_path / "broken").write_bytes(first + broken)
        with pytest.raises(InputError, match="cannot be read as"):
            load_data(tmp_path / "broken")


def test_a_word_with_and_without_quotes_between_tabs_is_pointed_out(tmp_path):
    (tmp_path / "t.tsv").write_text(unquoted({1: '"yes"', 2: "yes", 3: '5" wide'}))
    assert 'dropped from "yes"' in str(load_data(tmp_path / "t.tsv").notes)
    FRAME.to_csv(tmp_path / "t.tsv", sep="\t", quoting=2)
    assert "dropped from" not in str(load_data(tmp_path / "t.tsv").notes)


@pytest.mark.parametrize("placeholders", [True, False])
def test_a_test_set_with_one_label_is_pointed_out(placeholders, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 3
    np.savez(tmp_path / "t.npz", x_train=x, y_train=y, x_test=x + 1, y_test=0 * y if placeholders else y)
    assert ("no sample of '1', '2'" in str([*map(str, load_data(tmp_path / "t.npz").notes)])) == placeholders


@pytest.mark.parametrize("form, unit", [("[$$-409]0", "$"), ("0 [$zł-415]", "zł"), ("[$-409]0", "")])
def test_a_workbook_may_show_any_currency(form, unit):
    assert table_files.unit_in(form) == unit


def test_arrays_in_cells_get_a_warning():
    frame = FRAME.assign(bits=list(np.eye(30, 2048, dtype=int)))
    assert "arrays in cells are read as their printed text" in str(load_data(frame).notes)


def test_units_beside_a_currency_tell_formats_apart():
    forms = ['"$"0.0"K"', '"$"0.0"M"', '"$"0.0', '"US$"0', '0"€/kg"', '0"€/t"', r"0\'", "0.0"]
    assert len(set(map(table_files.unit_in, forms))) == len(forms)
    assert table_files.unit_in(r'_("$"* #,##0.00_);_("$"* \(#,##0.00\)') == "$"


def test_the_arrays_that_the_options_name_are_the_ones_used(tmp_path):
    arrays = {"x": np.arange(60.0).reshape(30, 2) % 7, "y": np.arange(30) % 2, "id": np.arange(30)}
    arrays |= {"y_val": np.char.encode(np.resize(["bénin", "malin"], 30)), "dev_id": np.resize([*"aAbBc"], 30)}
    np.savez(tmp_path / "t.npz", **arrays)
    assert "give it as --group" in str(load_data(tmp_path / "t.npz").notes)
    data = load_data(tmp_path / "t.npz", target="y_val", group="dev_id", as_typed=True)
    assert data.classes == ("bénin", "malin") and len(set(data.groups)) == 5


def test_a_file_that_is_packed_twice_is_named(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(FRAME.to_parquet()))
    with pytest.raises(InputError, match="itself compressed"):
        load_data(tmp_path / "t.gz")


def test_a_unit_that_only_the_new_workbook_shows_is_pointed_out(tmp_path):
    with pd.ExcelWriter(tmp_path / "new.xlsx") as book:
        FRAME.to_excel(book, index=False)
        book.book.active["A3"].number_format = '0" g"'
    read_new(tmp_path / "new.xlsx", load_data(FRAME).reading, (said := []).append)
    assert said == ["The training table showed no unit, so check: g in 'x'."]


def with_dittos(separator):
    rows = [f"{i % 7}{separator}{i % 5}{separator}{'ab'[i % 2]}" for i in range(30)]
    rows[10:16] = [f'{row}{separator}"' for row in rows[10:16]]
    return "\n".join([separator.join(["x", "z", "label", "note"]), *rows])


def test_ditto_marks_join_no_rows_that_leave_off_their_last_cell(tmp_path):
    (tmp_path / "t.tsv").write_text(with_dittos("\t"))
    assert load_data(tmp_path / "t.tsv").inputs[:, 0].tolist() == [i % 7 for i in range(30)]


def test_a_field_that_starts_with_a_line_break_gets_its_warning(tmp_path):
    (tmp_path / "t.csv").write_text(with_dittos(","))
    said = " ".join(map(str, load_data(tmp_path / "t.csv").notes))
    assert "Warning: quotes join several lines into one at row 12" in said


def test_joined_tables_must_have_one_order(tmp_path):
    rows = ["red,blue,a", "blue,red,b"] * 6
    (tmp_path / "t.csv").write_text("\n".join(["left,right,label", *rows, "right,left,label", *rows]))
    with pytest.raises(InputError, match="row 14 names the columns in another order"):
        load_data(tmp_path / "t.csv")
