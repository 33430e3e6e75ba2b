"""Files as people save them."""

import re

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labfit.data.tables import files
from labfit.data.tables.files import read_sheet
from labfit.data.write import write_csv
from labfit.errors import LabFitError

HEADER = "power,wavelength,grade\n"
ROWS = [(-0.5 + i / 8, 1550.25 + i, ["good", "très bon"][i % 2]) for i in range(12)]
BODY = "".join(f"{a},{b},{c}\n" for a, b, c in ROWS)
CLEAN = HEADER + BODY
FORMS = {
    "title": lambda text: "Run 3, Monday\n\n" + text,
    "details": lambda text: "Exported,2024-01-31\nRows,12\n" + text,
    "groups": lambda text: "inputs,,result\n" + text,
    "units": lambda text: text.replace("grade\n", "grade\nmW,(nm),\n"),
    "blank rows": lambda text: text.replace("good\n", "good\n\n  \n,,\n"),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "minus signs": lambda text: text.replace("-0", "−0"),
    "loose accents": lambda text: text.replace("è", "e\u0300", 1),
    "no last line end": str.rstrip,
}
DIALECTS = {
    "commas": str,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quotes": lambda text: re.sub(r"[^,\n]+", lambda m: f'"{m[0].replace(".", ",")}"', text),
}


def assert_clean(sheet):
    assert sheet.find(["Power", "wavelength", "grade"]) == sheet.columns
    *numbers, label = sheet.columns
    assert list(zip(*sheet.matrix(numbers).T, sheet.texts(label), strict=True)) == ROWS


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(save, form, dialect):
    assert_clean(read_sheet(save(DIALECTS[dialect](FORMS[form](CLEAN)))))


@given(
    st.sets(st.sampled_from(list(FORMS))),
    st.sampled_from(list(DIALECTS)),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
)
def test_forms_combine(tmp_path_factory, forms, dialect, line_end, mark):
    text = CLEAN
    for name, form in FORMS.items():
        text = form(text) if name in forms else text
    path = tmp_path_factory.mktemp("forms") / "table.CSV"
    path.write_bytes((mark + DIALECTS[dialect](text).replace("\n", line_end)).encode())
    assert_clean(read_sheet(path))


def test_a_workbook_is_read_wherever_its_table_starts(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Measured on bench 2"])
    page = book.create_sheet()
    for row in [[], ["Run 3"], [], HEADER.strip().split(","), *ROWS]:
        page.append([None, *row])
    book.save(tmp_path / "table.xlsx")
    assert_clean(read_sheet(tmp_path / "table.xlsx"))
    page["C7"] = None
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(LabFitError, match=r"row 7, column 3 \(wavelength\): the cell is empty"):
        read_sheet(tmp_path / "table.xlsx").numbers(2)


@pytest.mark.parametrize("header", ["", HEADER, "Title\n\n" + HEADER])
@pytest.mark.parametrize("row", [1, 11])
@pytest.mark.parametrize("bad", ["", "oops", "NaN", "inf", "#DIV/0!", '"1,234"', "9.9e37"])
def test_a_bad_cell_is_named_by_row_and_column(save, header, row, bad):
    text = header + BODY.replace(str(ROWS[row][1]), bad)
    with pytest.raises(LabFitError, match=f"row {header.count(chr(10)) + row + 1}, column 2"):
        read_sheet(save(text)).numbers(1)


def test_a_bad_cell_is_found_far_down_a_long_file(save):
    text = "a;b\n" + "0,5;1,234\n" * 300_000 + "0,5;oops\n"
    with pytest.raises(LabFitError, match=r"row 300002, column 2 \(b\): 'oops'"):
        read_sheet(save(text)).numbers(1)


def test_a_bad_first_row_is_not_taken_for_the_header(save):
    with pytest.raises(LabFitError, match="row 2, column 1"):
        read_sheet(save(HEADER + "oops,oops,good\n" + BODY)).numbers(0)


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("a;b\n0,5;1,234\n0,25;2,345\n", [1.234, 2.345]),
        ("a;b\n1;1.234\n2;2.345\n", [1.234, 2.345]),
        ("power\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
        ("1,5\n2,05\n", [1.5, 2.05]),
        ("a,b\n1,5\n2,25\n", [5, 25]),
        ("  1.0e+00   2.5\n -1.0e+00  -3.5\n", [2.5, -3.5]),
        ("0,1,2\n4,2,7\n5,1,9\n", [7, 9]),
    ],
)
def test_the_file_settles_what_a_mark_means(save, text, last):
    sheet = read_sheet(save(text))
    assert sheet.numbers(sheet.columns[-1]).tolist() == last


@pytest.mark.parametrize("text", ["a;b\n1;1,234\n2;2,345\n", "a;b\n0,5;1.234\n0,25;2.345\n"])
def test_an_ambiguous_number_is_not_guessed(save, text):
    with pytest.raises(LabFitError, match=r"row 2, column 2 \(b\): '1.234' could be"):
        read_sheet(save(text)).numbers(1)


def test_a_detail_above_the_header_is_not_a_row_of_data(save):
    sheet = read_sheet(save("Rows,40\ngrade,power\n" + "good,1.5\npoor,2.5\n" * 20))
    assert (sheet.names, len(sheet.frame)) == (["grade", "power"], 40)


def test_wavelengths_can_be_column_names(save):
    sheet = read_sheet(save("400,410,grade\n" + BODY * 2))
    assert (sheet.names, len(sheet.frame)) == (["400", "410", "grade"], 24)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"", "a.csv", "no rows"),
        (HEADER.encode(), "a.csv", "no rows"),
        (CLEAN.encode("cp1252"), "a.csv", "UTF-8"),
        (CLEAN.encode("utf-16"), "a.txt", "UTF-8"),
        ((CLEAN + BODY * 30 + "1,2,3,4,5,6\n").encode(), "a.csv", "row 374 has more cells"),
        (b"1," * 60_000, "a.csv", "over the limit"),
        (CLEAN.encode(), "a.xlsx", "not a table"),
        (CLEAN.encode(), "a.npy", "not a table"),
        (CLEAN.encode(), "a.xls", "as XLSX or CSV"),
    ],
    ids=range(9),
)
def test_an_unusable_file_gets_its_cause(tmp_path, content, name, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(LabFitError, match=message):
        read_sheet(tmp_path / name)


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(10_000))
    monkeypatch.setattr(files, "MAX_BYTES", 5000)
    with pytest.raises(LabFitError, match="holds over"):
        read_sheet(tmp_path / "a.npz")


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}, {}]))
    with pytest.raises(LabFitError, match="not a table"):
        read_sheet(tmp_path / "a.npz")


def test_written_text_stays_text_and_no_file_is_overwritten(tmp_path):
    path = tmp_path / "out.csv"
    write_csv(path, {"=label": ["@SUM(1)", "-1", "µ, b"], "value": np.float32([-0.1, 2, 3])})
    expected = ["'=label,value", "'@SUM(1),-0.1", "-1,2.0", '"µ, b",3.0']
    with pytest.raises(LabFitError, match="never overwrites"):
        write_csv(path, {"a": [1]})
    assert path.read_text("utf-8-sig").splitlines() == expected


def test_a_first_row_with_a_code_is_no_header_below_a_sparse_row_of_units(save):
    rows = "".join(f"{7131 + i},3.{i},a\n" for i in range(9))
    sheet = read_sheet(save(f"code,mass,kind\n,g,\nQX 7000,3.0,a\n{rows}"))
    assert (sheet.names, len(sheet.frame)) == (["code", "mass", "kind"], 10)
