"""A model reads new rows as its training table settled it, and gives a row for each or says why not."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest

from benford_research import InputError
from benford_research.datasets.load import load_data, read_new


@pytest.fixture
def fitted(tmp_path):
    "From the lines of a training table to a function that reads new text, and gives its inputs and what was said."

    def fit(lines, **options):
        encoding = options.get("encoding", "utf-8")
        (tmp_path / "old.csv").write_text("\n".join(lines), encoding=encoding)
        reading = json.loads(json.dumps(load_data(tmp_path / "old.csv", **options).reading))

        def read(new):
            if isinstance(new, str):
                (tmp_path / "new.csv").write_text(new, encoding=encoding)
                new = tmp_path / "new.csv"
            said = []
            return read_new(new, reading, said.append)[1].tolist(), " ".join(said)

        return read

    return fit


def table(header, *rows):
    "Twelve rows that cycle through `rows`, with a label after the header's last separator."
    separator = ";" if ";" in header else ","
    return [f"{header}label", *(f"{rows[i % len(rows)]}{separator}{'ab'[i % 2]}" for i in range(12))]


def test_thousands_marks_mean_what_they_meant_in_training(fitted):
    read = fitted(table("price;rooms;", "10.500;1,5", "980;2", "12.000;2,5"))
    assert read("price;rooms\n85.000;3\n")[0] == [[85_000, 3]]
    assert read({"price": "85.000", "rooms": 3})[0] == [[85_000, 3]]
    assert read("price,rooms\n85000.5,3.5\n")[0] == [[85_000.5, 3.5]]
    for unclear in "price;rooms\n85.000;3.5\n", "price,rooms\n85.000,3\n":
        with pytest.raises(InputError, match="row 2, column 'price': '85.000' could be 85 or 85000"):
            read(unclear)
    read = fitted(table("price;rooms;", "10,500;1.5", "980;2", "12,000;2.5"))
    assert read("price;rooms\n85,000;3\n")[0] == [[85_000, 3]]
    with pytest.raises(InputError, match="'85.000' could be 85 or 85000"):
        fitted(table("price;rooms;", "10.500;1.5", "9.125;2"))("price;rooms\n85.000;3,5\n")


def test_a_decimal_comma_in_a_single_column_separates_nothing(fitted):
    assert fitted(table("size;", "1,5", "2,25", "3"))("size\n1,5\n2,25\n")[0] == [[1.5], [2.25]]


def test_a_row_with_a_field_too_many_is_not_shifted(fitted):
    with pytest.raises(InputError, match="row 2: 3 fields"):
        fitted(table("x,y,", "1.5,2", "2.5,3", "4,1"))("x,y\n1,5,2\n")


@pytest.mark.parametrize(
    "trained, new", [("12%", "12"), ("12%", "0.12"), ("12", "12%"), ("$12", "12 €"), ("$12", "12%")]
)
def test_another_unit_is_refused(fitted, trained, new):
    read = fitted(table("rate,x,", f"{trained},1", f"{trained},2"))
    with pytest.raises(InputError, match="row 2, column 'rate'.*the model was trained with"):
        read(f"rate,x\n{new},1\n")


def test_per_cent_cells_of_a_workbook_are_percentages(fitted, tmp_path):
    read = fitted(table("rate,x,", "12%,1", "0,2", "50%,3"))
    book = openpyxl.Workbook()
    for row in ["rate", "x"], [0.25, 1]:
        book.active.append(row)
    book.save(tmp_path / "plain.xlsx")
    book.active["A2"].number_format = "0%"
    book.save(tmp_path / "shown.xlsx")
    assert read(tmp_path / "shown.xlsx")[0] == read("rate,x\n25 %,1\n")[0] == [[0.25, 1]]
    with pytest.raises(InputError, match="has no sign"):
        read(tmp_path / "plain.xlsx")


def test_units_do_not_mix_in_training(fitted):
    with pytest.raises(InputError, match="row 3, column 'rate': '13' has no sign"):
        fitted(table("rate,x,", "12%,1", "13,2"))


@pytest.mark.parametrize("trained, new", [("CD4+", "CD4-"), ("CD4+", "CD4"), ("fat %", "fat"), ("a/b", "a*b")])
def test_a_column_with_another_sign_is_another_column(fitted, trained, new):
    with pytest.raises(InputError, match="lacks columns"):
        fitted(table(f"{trained},x,", "1,2", "3,4"))(f"{new},x\n1,2\n")


def test_an_unused_column_does_not_stand_in_for_its_lookalike(fitted):
    read = fitted(table("T,t,", "1,08:15", "3,09:30"))
    with pytest.raises(InputError, match="needs: 'T'"):
        read("t,x\n1,2\n")


def test_categories_are_told_apart_as_in_training(fitted):
    read = fitted(table("gene,region,", "AA,EU", "Aa,NA", "aa,AS"))
    assert read("gene,region\naa,NA\n") == ([[0, 0, 1, 0, 0, 1]], "")
    inputs, said = read("gene,region\naA,EU\n")
    assert inputs == [[0, 0, 0, 0, 1, 0]] and "'aA' in 'gene'" in said


@pytest.mark.parametrize("rows", [["Ann,1,2", "Bo,3,4", "Sum,5,6"], ["Ann,1,2", "Bo,3,4", "Cy,,"], ["Ann,-,-"] * 3])
def test_every_row_is_a_sample(fitted, rows):
    read = fitted(table("x,y,", "1,2", "3,4", "5,7"))
    assert len(read("\n".join(["name,x,y", *rows]))[0]) == 3


def test_a_row_that_cannot_be_read_is_not_taken_for_a_caption(fitted):
    with pytest.raises(InputError, match="row 2, column 'x': '<5' is not a number"):
        fitted(table("x,y,", "1,2", "3,4", "5,7"))("x,y\n<5,<5\n1,2\n3,4\n5,6\n")


def test_captions_of_the_training_table_and_blank_rows_are_skipped_aloud(fitted):
    header, *rows = table("x,y,", "1,2", "3,4", "5,7")
    inputs, said = fitted([header, "mm,kg,", *rows, "Total,52,"])("New\nx,y\nmm,kg\n1,2\n,\n3,4\nTotal,6\n\n")
    assert inputs == [[1, 2], [3, 4]] and all(f"row {row}" in said for row in (1, 3, 5, 7))


def test_a_true_total_and_a_footnote_are_skipped_aloud(fitted):
    read = fitted(table("x,y,", "1,2", "3,4", "5,7"))
    inputs, said = read("name,x,y\n,-,-\nAnn,1,2\nBo,3,4\nTotal,4,6\nSource: the ward\n")
    assert inputs == [[1, 2], [3, 4]] and all(f"row {row}" in said for row in (2, 5, 6))


def test_rows_with_no_header_keep_their_columns(fitted):
    read = fitted([f"{'ab'[i % 2]},{i % 5}.5,{i % 3}" for i in range(12)], target="column 1")
    assert read("1.5,2\n")[0] == read("a,1.5,2\n")[0] == [[1.5, 2]]
    with pytest.raises(InputError, match="4 columns and no header"):
        read("7,a,1.5,2\n")


def test_the_training_tables_code_page_is_kept(fitted):
    read = fitted(table("town,x,", "Łódź,1", "Poznań,2"), encoding="cp1250")
    assert read("town,x\nŁódź,1\n")[0] == [[0, 1, 1]]


def test_a_plan_of_the_first_release_reads_as_it_did(tmp_path):
    columns = [{"name": "x", "gaps": True}, {"name": "site", "categories": ["aa", "p01"]}]
    reading = {"kind": "table", "features": [], "columns": columns, "row_names": "id", "decimal": ","}
    (tmp_path / "new.csv").write_text("id;X;site\nk;1,125;Aa\nl;0,12;P01\nm;;NA\n")
    names, inputs = read_new(tmp_path / "new.csv", reading, str)
    assert names == ["k", "l", "m"]
    np.testing.assert_allclose(inputs, [[1.125, 0, 1, 0], [0.12, 0, 0, 1], [np.nan, 1, 0, 0]])


HEADERLESS = [f"{i % 5}.5,{i % 3}.25,{i % 2}" for i in range(12)]
NEW = pd.DataFrame([[1.5, 2.25], [3.5, 0.25], [0.5, 1.25]])


@pytest.fixture(params=["file", "array"])
def unnamed(request, fitted, tmp_path):
    "What `fitted` gives, for a model whose columns have no names."
    if request.param == "file":
        return fitted(HEADERLESS, target="column 3")
    rows = np.loadtxt(HEADERLESS, delimiter=",")
    reading = load_data((rows[:, :2], rows[:, 2])).reading

    def read(text):
        (tmp_path / "new.csv").write_text(text)
        said = []
        return read_new(tmp_path / "new.csv", reading, said.append)[1].tolist(), " ".join(said)

    return read


@pytest.mark.parametrize("index", [False, True])
def test_the_numbers_that_pandas_gives_to_columns_are_no_sample(unnamed, index):
    inputs, said = unnamed(NEW.to_csv(index=index))
    assert inputs == NEW.to_numpy().tolist() and "row 1" in said


def test_a_saved_index_does_not_shift_columns_with_no_names(unnamed):
    with pytest.raises(InputError, match="no header.*saved index"):
        unnamed(NEW.to_csv(header=False))
    assert unnamed(NEW.assign(label=[1, 0, 1]).to_csv(header=False, index=False))[0] == NEW.to_numpy().tolist()


def test_an_index_is_pointed_out_where_a_feature_passes_for_the_label(fitted):
    read = fitted(HEADERLESS, target="column 3")
    assert "saved index" in read("0,1.5,1\n1,2.5,0\n2,0.5,1\n")[1]
    assert read("1.5,2,?\n") == ([[1.5, 2]], "")


def test_a_sample_that_looks_like_column_numbers_is_kept(unnamed):
    inputs, said = unnamed("0,1\n3,2\n")
    assert inputs == [[0, 1], [3, 2]] and "may number the columns" in said


def test_a_sample_is_not_taken_for_a_header_of_numbers(fitted):
    read = fitted(table("0,1,", "1.5,2", "3,4", "5,7"))
    assert read("0,1\n5,6\n")[0] == [[5, 6]]
    with pytest.raises(InputError, match="lacks columns"):
        read("5,6\n1,0\n3,4\n")


def test_a_few_rows_with_spaces_between_their_fields(fitted):
    read = fitted(['"x" "y" "label"', *(f'"{i + 1}" {i % 5}.5 {i % 3} "{"ab"[i % 2]}"' for i in range(12))])
    assert read('"x" "y"\n"1" 1.5 2\n"2" 3.5 4\n')[0] == read("# x y\n1.5 2\n3.5 4\n")[0] == [[1.5, 2], [3.5, 4]]


def test_a_model_of_whole_numbers_takes_no_thousands_mark_for_a_decimal_one(fitted):
    read = fitted(table("price;rooms;", "1.000;1", "2.500.000;2", "980;3"))
    assert read("price,rooms\n1500.5,2\n")[0] == [[1500.5, 2]]
    with pytest.raises(InputError, match="'1,500' could be 1500 or 1.5"):
        read('price,rooms\n"1,500",2\n')


def test_a_first_row_that_could_be_a_sample_is_not_taken_for_names_in_silence(fitted):
    read = fitted(table("1,2,3,", "3,1,2", "2,2,1", "1,3,3"))
    inputs, said = read("1,2,3\n2,2,1\n")
    assert inputs == [[2, 2, 1]] and said.startswith("Row 1 is read as the names of the columns. If it is a sample")
    assert "row 1 is read as the names of the columns" in read("3,1,2\n2,2,1\n")[1]


def test_a_model_of_an_array_takes_that_array_as_a_frame():
    x = np.random.default_rng(0).normal(size=(12, 3))
    data = load_data((x, np.arange(12) % 2))
    assert (read_new(pd.DataFrame(x), data.reading)[1] == data.inputs).all()


def test_tables_of_other_libraries_are_read_by_their_names(fitted):
    read = fitted(table("a,b,", "1.5,20", "2.5,30", "3.5,10"))
    assert read(pyarrow.table({"b": [20], "a": [1.5]}))[0] == [[1.5, 20]]
    with closing(sqlite3.connect(":memory:")) as base:
        base.row_factory = sqlite3.Row
        assert read(base.execute("select 20 as b, 1.5 as a").fetchall())[0] == [[1.5, 20]]
    data = load_data((pyarrow.table({"a": [1.5, 2.5, 3.5] * 4, "b": [20, 30, 10] * 4}), [0, 1] * 6))
    assert data.reading["features"] == ["a", "b"]


def test_a_file_with_no_header_that_may_lack_the_id_and_not_the_label_gets_a_warning(fitted):
    lines = [f"{1000 + 7 * i},{i % 5 + 5},{i % 3 + 6},{2 + 2 * (i % 2)}" for i in range(12)]
    read = fitted(lines, target="column 4", ignore=["column 1"])
    inputs, said = read("1001,5,6\n1002,7,8\n")
    assert inputs == [[5, 6], [7, 8]] and said.endswith("this is not used: column 1.") and "Warning" not in said
    assert "'column 3' looks like them" in read("5,6,2\n7,8,4\n")[1]


def test_a_stray_separator_before_an_empty_last_cell_is_pointed_out(fitted):
    read = fitted(table("a,b,", "5.8,4.2", "6.1,3.3"))
    assert "Warning: Wider than the header" in (said := read("a,b,label\n6.1,3.3,\n5,8,4.2,\n")[1]) and "row 3" in said
    assert not read("a,b,label\n6.1,3.3,\n5.8,4.2,\n")[1]


@pytest.mark.parametrize("kind", [np.float64, np.float32, Decimal])
def test_a_number_of_any_type_is_not_read_as_text(fitted, kind):
    assert fitted(table("a;b;", "10.500;1,5", "12.000;2,5"))([[11000, kind("3.125")]])[0] == [[11000, 3.125]]


def test_names_beside_a_new_array_are_said_to_be_unused(fitted, tmp_path):
    np.savez(tmp_path / "new.npz", x=[[4.2, 5.8]], columns=["b", "a"])
    assert "Not used: 'columns'" in fitted(table("a,b,", "5.8,4.2", "6.1,3.3"))(tmp_path / "new.npz")[1]


def test_a_workbooks_currency_must_be_the_models(fitted, tmp_path):
    read, book = fitted(table("price,", "$48", "$12")), openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "price", 48
    book.active["A2"].number_format = '"$"0'
    book.save(tmp_path / "new.xlsx")
    assert read(tmp_path / "new.xlsx")[0] == [[48]]
    book.active["A2"].number_format = "0 [$€-407]"
    book.save(tmp_path / "new.xlsx")
    with pytest.raises(InputError, match="has the sign €"):
        read(tmp_path / "new.xlsx")


def test_a_number_that_moved_under_the_empty_label_is_pointed_out(fitted):
    read = fitted(table("bmi,crp,", "24.5,3.1", "20.5,1.5", "22.5,2.5"))
    assert "row 3" in read("bmi,crp,label\n24.5,3.1,\n25,5,4.2\n")[1]
    assert not read("bmi,crp,label\n24.5,3.1,\n25.5,4.2,\n")[1]


def test_columns_of_one_name_are_said_to_go_by_position(fitted):
    assert "training order" in fitted(table("len,len,", "1.5,3.1", "2.5,1.5", "2.5,2.5"))("len,len\n1.5,2.5\n")[1]


def test_every_field_that_joins_lines_is_pointed_out(fitted):
    read = fitted(table("x,y,", "1.5,3.1", "2.5,1.5", "2.5,2.5"))
    assert "into one at row 2" in read('x,y,note,checked\n1.5,2.5,"big\n1.5,3.5,cut 5",yes\n1.5,2.5,,\n')[1]


def test_a_number_does_not_choose_between_two_codes(fitted):
    read = fitted(table("icd,", "250.1", "250.10", "401.9"), keep=["icd"], as_typed=True)
    assert read(pd.DataFrame({"icd": ["250.10", 401.9]}))[0] == [[0, 1, 0], [0, 0, 1]]
    with pytest.raises(InputError, match="several of the model's codes"):
        read(pd.DataFrame({"icd": [250.10]}))


def test_a_point_between_semicolons_is_said_to_be_decimal(fitted):
    inputs, said = fitted(table("v,age,", '"63,240.7",31', '"1,500.5",45', "20.5,52"))("v;age\n85.000;30\n")
    assert inputs == [[85, 30]] and "decimal point" in said


def test_a_unit_that_never_varied_in_training_is_checked(fitted):
    read = fitted(table("glucose,unit,", "110.5,mg/dL", "95.5,mg/dL", "140.5,mg/dL"))
    assert "'mmol/L' for 'mg/dL'" in read("glucose,unit\n7.8,mmol/L\n")[1]
    assert not read("glucose,unit\n99.5,mg/dL\n")[1]


@pytest.mark.parametrize("formats", [('0" mg/L"', '0" mg/dL"'), ('0"°C"', '0"°F"'), (r"0\ \m\g", r"0\ \g")])
def test_two_units_in_the_formats_of_a_column_are_refused(formats, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["x", "label"])
    for row in range(12):
        book.active.append([row % 5 + 0.5, "ab"[row % 2]])
        book.active.cell(row + 2, 1).number_format = formats[row == 7]
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 9"):
        load_data(tmp_path / "t.xlsx")


def test_a_thousand_is_not_the_category_one_in_silence(fitted):
    read = fitted(table("x;dose;", "1,5;none at all", "2,5;1", "3,5;control", "1,5;10"))
    assert "'1.000' as '1'" in read("x;dose\n5;1.000\n")[1]


def test_a_column_of_codes_that_was_coded_otherwise(fitted):
    header, *rows = table("sex,", "1", "2", "2")
    read = fitted([header, *rows * 3])
    assert "0 in 'sex' (1/2)" in read("sex\n0\n1\n")[1] and not read("sex\n2\n1\n")[1]


def test_a_number_under_a_last_column_of_words_is_pointed_out(fitted):
    read = fitted(table("a,b,", "1.5,2", "3.5,4"))
    assert "cells have moved" in read("a,b,label\n42,100,7\n")[1]
    assert not read("a,b,label\n1.5,2,a\n")[1]


def test_units_that_differ_in_case_are_not_those_of_training(fitted):
    header, *rows = table("a,b,", "1.5,2", "3.5,4")
    read = fitted([header, "mm,mW,", *rows])
    assert read("a,b\nmm,mW\n1.5,2\n")[0] == [[1.5, 2]]
    with pytest.raises(InputError, match="is not a number"):
        read("a,b\nmm,MW\n1.5,2\n")


def test_a_new_spelling_of_a_category_is_pointed_out(fitted):
    read = fitted(table("gene,x,", "Shh,1", "Wnt,2"))
    assert "'SHH' as 'Shh'" in read("gene,x\nSHH,1\n")[1] and not read("gene,x\nShh,1\n")[1]


def test_wavelengths_above_rows_that_had_no_header_are_pointed_out(fitted):
    read = fitted([f"0.{i + 3},0.1,0.9{i},0.2,{'ab'[i % 2]}" for i in range(12)], target="column 5")
    assert "as wavelengths do" in read("400,410,420,430\n0.3,0.1,0.9,0.2\n")[1]
    assert "as wavelengths do" not in read("0.3,0.1,0.9,0.2\n" * 2)[1]


def test_rows_with_no_header_say_which_columns_are_not_used(fitted):
    read = fitted([f"S{i},0.{i + 3},0.1{i},{'ab'[i % 2]}" for i in range(12)], target="column 4")
    assert "this is not used: column 1" in read("0.3,0.1,?\n0.4,0.2,?\n")[1]


def test_a_number_that_is_no_label_may_have_moved(fitted):
    read = fitted(["p,q,label", *(f"{i}.5,{i % 5},{i % 2}" for i in range(12))])
    assert "cells have moved: row 2" in read("p,q,label\n10,5,7\n")[1] and not read("p,q,label\n10.5,7,1\n")[1]


def test_new_rows_may_not_mix_currencies(fitted):
    with pytest.raises(InputError, match="Use one unit"):
        fitted(table("price,", "10", "20"))("price\n$20\n20 €\n")


def test_thousands_that_pandas_has_read_as_fractions_are_pointed_out(fitted):
    read = fitted(table("count;share;", "1.250;0,5", "471;1,5"))
    assert "Read as fractions" in read({"count": 2.25, "share": 0.5})[1] and not read({"count": 2250, "share": 0.5})[1]


def test_categories_that_differ_by_their_quotes_are_pointed_out(fitted):
    read = fitted(table("word,x,", '"""good""",1', "good,2"))
    assert "apart by quotation marks" in read('word\tx\n"good"\t1\n')[1]


def test_an_unused_column_does_not_settle_a_point_in_silence(fitted):
    read = fitted(table("cost,age,", "10.25,40", "3000.5,50"))
    assert "A point before three digits" in read("cost;age;ward\n2.500;40;3.1\n")[1]


def test_a_number_may_move_under_any_of_the_last_columns(fitted):
    assert "under 'note' are not used" in fitted(table("a,b,", "1.5,2", "3.5,4"))("a,b,note,who\n9,1,14,\n")[1]


def test_units_that_have_changed_columns_are_not_skipped(fitted):
    header, *rows = table("a,b,", "1.5,2", "3.5,4")
    with pytest.raises(InputError, match="is not a number"):
        fitted([header, "mg,g,", *rows])("b,a\nmg,g\n1.5,2\n")


def test_a_number_may_move_under_the_id(fitted):
    read = fitted(["a,b,label,id", *(f"{i}.5,{i % 5},{'ab'[i % 2]},S{i}" for i in range(12))])
    assert "cells have moved" in read("a,b,id\n5,5,50\n")[1] and not read("a,b,id\n5.5,50,S1\n")[1]


def test_a_first_column_that_is_taken_for_the_labels_is_named(fitted):
    read = fitted([f"{i % 2},{i // 6},{i % 5}.5" for i in range(12)], target="column 1")
    assert "'column 1' is taken for the labels" in read("1,2.5,0\n0,3.5,1\n")[1]


def test_a_negative_value_in_a_column_that_had_none_is_named(fitted):
    read = fitted(table("a,b,", "5.8,4.2", "6.1,3.3"))
    assert "-1 in 'b', row 2" in read("a,b\n6.1,-1\n")[1]


def test_a_numeral_that_is_taken_for_a_category_with_more_zeros_is_named(fitted):
    read = fitted(
        ["dose,label", *(f"{dose},{'ab'[i % 2]}" for i, dose in enumerate(["1.000", "low", "none at all"] * 6))]
    )
    assert "'1.000'" in read("dose\n1\n")[1] and "'1.000'" not in read("dose\n1.000\n")[1]
