"""One table, saved in many ways, is read as one table or refused with the cause."""

import csv
import gzip
import io
import re
import zipfile
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from gpuknn.tables import delimited
from gpuknn.tables.dataset import Choices
from gpuknn.tables.encoder import Encoder
from gpuknn.tables.files import DataFile
from gpuknn.tables.numbers import NumberReader
from gpuknn.tables.schema import Schema
from gpuknn.tables.source import Dialect, FrameSource
from gpuknn.tables.splitting import as_numbers
from gpuknn.tables.training import gather, read_like, read_training

CLEAN = """\
id,name,town,since,income,kids,grade
1,"Ng, A",Köln,2024-01-31,1250.5,0,good
2,"Ng, B",New York,2024-02-01,,2,bad
3,"Ng, C",Köln,2024-02-13,-3.25,1,good
4,"Ng, D",,2024-03-01,9800,0,bad
5,"Ng, E",New York,2024-03-02,7.125,2,007
6,"Ng, F",Köln,2024-03-03,12,3,good
"""
NUMBERS = [
    [1250.5, 0, 45322], [np.nan, 2, 45323], [-3.25, 1, 45335],
    [9800, 0, 45352], [7.125, 2, 45353], [12, 3, 45354],
]  # fmt: skip
TOWNS = ["Köln", "New York", "Köln", np.nan, "New York", "Köln"]
LABELS = ["good", "bad", "good", "bad", "007", "good"]
SEMICOLONS = re.sub(r",(?! )", ";", CLEAN)
HEADER, *BODY = CLEAN.splitlines(keepends=True)

SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3).rstrip(),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": re.sub(r"(1|9)(250|800)", r"\1.\2", SEMICOLONS.replace(".", ",")),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"').replace("9800", '"9,800"'),
    "spaces after commas": SEMICOLONS.replace(";", ", "),
    "title": "Grades, 2024\n\n" + CLEAN,
    "title that is the label": "grade\n" + CLEAN,
    "padded title": "Grades;;;;;;\n;;;;;;\n" + SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "units": HEADER + ",,,,EUR,,\n" + "".join(BODY),
    "totals without a label": CLEAN + "Total,,,,11066.375,8,\n",
    "empty rows": CLEAN.replace("\n3,", "\n\n  \n,,,,,,\n3,") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("bad\n", "bad,,\n"),
    "words for missing": CLEAN.replace("01,,", "01,NA,").replace('D",,', 'D",?,'),
    "letter case": HEADER.upper() + "".join(BODY[:-1]) + BODY[-1].upper(),
    "day first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN),
    "month first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\2/\3/\1", CLEAN),
    "column order": re.sub(r"(?m)^(.*),(\w+),(\w+)$", r"\3,\2,\1", CLEAN),
}  # fmt: skip

REFUSED = {
    "empty": ("\n\n", "is empty"),
    "header only": (HEADER, "header but no rows"),
    "no header": ("".join(BODY), "no header. Pass --no-header"),
    "misspelt": (CLEAN.replace("grade", "grades"), "Did you mean 'grades'"),
    "same name twice": (CLEAN.replace("kids", "income"), "several columns named 'income'"),
    "short row": (CLEAN.replace("9800,0,", "9800,"), "line 5 has 6 cell.*header on line 1 has 7"),
    "long row": (CLEAN.replace("9800", "9,800"), "line 5 has 8 cell"),
    "open quote": (CLEAN.replace('F"', "F"), "line 7: .*quote"),
    "quote closed by the next row": ('x,grade\n1,a\n"2,b\n"3",a\n', "line 3: .*quote"),
    "word among numbers": (CLEAN.replace("9800", "about 9800"), "line 5, column 'income': 'about"),
    "infinity": (CLEAN.replace("9800", "inf"), "line 5, column 'income'"),
    "no such day": (CLEAN.replace("02-13", "02-31"), "line 4, column 'since'.* among dates"),
    "totals": (CLEAN + "Total,,,,11066.375,8,6\n", "line 8.*row of totals"),
    "comma or point": ("x;grade\n2;a\n1.234;b\n", "line 3, column 'x'.*1.234 or 1234.*--decimal"),
    "day or month": ("x,grade\n1/1/2024,a\n1/2/2024,b\n", "line 3, column 'x'.*--dates"),
    "joined files": (CLEAN + "\ufeff" + CLEAN, "line 8 repeats the header"),
    "joined files of words": ("x,grade\nu,a\nv,b\n" * 2, "line 4 repeats the header"),
    "JSON": ('[\n {"x": 1, "grade": "a"}\n]', "is JSON"),
    "JSON lines": ('{"x": 1, "grade": "a"}\n' * 2, "is JSON"),
    "HTML": ("<table>\n<tr><td>grade</td></tr>", "is HTML"),
    "no labels": ("x,grade\n1,\n2,?\n", "No row .* has a label"),
    "nothing to use": ("id,x,grade\n1,0,a\n2,0,b\n", "no column to learn from: 'id' .identifiers"),
    "quantities": ("x,grade\n" + "".join(f"0,{i / 4}\n" * 2 for i in range(30)), "quantities"),
}


@pytest.fixture(params=[7, 2**18], ids=["row by row", "whole"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CELLS", request.param)

    def read_text(text, name="t.csv", dialect=Dialect(), **choices):  # noqa: B008
        path = tmp_path / name
        if text is not None:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_training(
            DataFile(path, name, dialect).table(["grade"]), Choices("grade", **choices)
        )

    return read_text


def assert_is_the_table(data):
    np.testing.assert_array_equal(data.rows.numbers, NUMBERS)
    assert pd.Series(data.rows.words[0]).str.title().tolist() == TOWNS
    assert [*map(str.lower, data.classes[data.codes])] == LABELS


@pytest.mark.parametrize("name", SAME)
def test_same_table(name, read, tmp_path):
    data = read(SAME[name])
    assert_is_the_table(data)
    assert data.classes.tolist() == ["007", "bad", "good"]
    assert [*map(str.lower, data.schema.names)] == ["income", "kids", "since", "town"]
    schema = Schema(["income", "kids"], ["since"], ["town"])
    source = DataFile(tmp_path / "t.csv", "t.csv", Dialect()).table([*schema.names, "grade"])
    if name != "units":  # whose "EUR" is no number; only training drops such a row first
        assert_is_the_table(read_like(source, schema, Choices("grade")))


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_the_cause(name, read):
    text, cause = REFUSED[name]
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_lines_are_those_of_the_file(read):
    text = "Title\n\n" + CLEAN.replace("Ng, B", "Ng,\r\nB\n").replace("\n5,", "\n\n5,")
    assert read(text).lines.tolist() == [4, 5, 8, 9, 11, 12]


def test_encodings_and_containers(read):
    assert_is_the_table(read(gzip.compress(CLEAN.encode()), "t.CSV.GZ"))
    with pytest.raises(ValueError, match="not a whole gzip"):
        read(gzip.compress(CLEAN.encode())[:-20], "t.csv.gz")
    with pytest.raises(ValueError, match="not a readable spreadsheet"):
        read(b"PK\x03\x04", "t.xlsx")
    assert_is_the_table(read(gzip.compress(CLEAN.encode("utf-16")), "t.csv"))
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        marked = f"\ufeff{SAME['column order']}".encode(encoding)
        for named in ("utf-8", "cp1252", encoding):
            assert_is_the_table(read(marked, dialect=Dialect(encoding=named)))
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN.replace("ö", "o").encode("utf-16-le"))
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("grades.csv", CLEAN)
    with pytest.raises(ValueError, match=r"ZIP archive of 'grades\.csv'"):
        read(archive.getvalue())
    for encoding in ("cp1252", "utf-16-le"):
        with pytest.raises(ValueError, match="--encoding"):
            read(CLEAN.encode(encoding))
        assert_is_the_table(read(CLEAN.encode(encoding), dialect=Dialect(encoding=encoding)))


@pytest.mark.parametrize("name", ["t.parquet", "[t]*?.parquet", "grade=1/it's.data"])
def test_parquet(name, read, tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN, "utf-8")
    (tmp_path / "grade=1").mkdir()
    pd.read_csv(tmp_path / "t.csv", parse_dates=["since"]).to_parquet(tmp_path / "first")
    pd.DataFrame({"matched_by_a_pattern": [1]}).to_parquet(tmp_path / "tt.parquet")
    (tmp_path / "first").rename(tmp_path / name)
    assert_is_the_table(read(None, name))
    with pytest.raises(ValueError, match="not a readable Parquet"):
        read((tmp_path / name).read_bytes()[:-9], "cut.parquet")


def test_parquet_types(read, tmp_path):
    columns = {
        "a": [Decimal("1.5"), Decimal(2), Decimal(0)],
        "b": [True, False, True],
        "c": [3, None, 1],
        "d": [datetime.fromisoformat("2024-01-31 07:00+01:00"), None, None],
        "e": [{"nested": 1}] * 3,
        "grade": [9007199254740993, 2, None],
    }
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    data = read(None, "t.parquet")
    np.testing.assert_array_equal(
        data.rows.numbers, [[1.5, 1, 3, 45322.25], [2, 0, np.nan, np.nan]]
    )
    assert data.classes.tolist() == ["2", "9007199254740993"]


ODD_CELLS = [
    "", " 1 ", "nan", "-nan", "NA", "n/A", "?", "-", ".", "inf", "1e200", "1e999", "1_0", "0x1",
    "+.5", "1.", "1,", "1.5", "1,5", "1.234", "1,234", "-999", "-999.00", "True", '"2"', ' "3"',
    '"a\nb"', '"a\r\nb"', '"', '"a""b"', 'a"b', '"a"b', "\n", "#1", "1\0", "\uff11", "\r", '"1,5"',
    '"1;5"', "1d2", "\x1c", " a", "a ", "\t", "\ufeff1", "9007199254740993", "1" * 25, "1e", "- 1",
    "1e2", '""',
]  # fmt: skip
READERS = [
    NumberReader(),
    NumberReader(None, False),
    NumberReader(",", False),
    NumberReader(gaps=frozenset(["", "-999", "a"])),
]


@pytest.mark.parametrize("reader", READERS)
def test_numbers_read_in_bulk_are_those_read_one_by_one(reader):
    in_bulk = {cell: as_numbers(pa.chunked_array([[cell]]), reader) for cell in ODD_CELLS}
    assert all(in_bulk[cell] is not None for cell in ("", " 1 ", "1e2"))
    for cell, values in in_bulk.items():
        if values is not None:
            expected = reader.read(np.array([cell], object))
            np.testing.assert_array_equal(reader.read(values), expected, cell)


@pytest.mark.parametrize("decimal", ".,")
def test_numbers_are_read_to_the_last_bit(decimal, read, rng):
    numbers = rng.normal(size=40) * 10.0 ** rng.integers(-30, 30, 40)
    cells = [repr(each).replace(".", decimal) for each in numbers.tolist()] + ["", "NA"]
    data = read("x;grade\n" + "".join(f'{cell};"a;""{i % 2}"\r\n' for i, cell in enumerate(cells)))
    np.testing.assert_array_equal(data.rows.numbers[:, 0], [*numbers, np.nan, np.nan])
    assert data.classes.tolist() == ['a;"0', 'a;"1']


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_cells_and_lines_are_those_of_the_standard_reader(end, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CELLS", 30)
    cells = [each for each in ODD_CELLS if each.strip() == each and "," not in each]
    rows, stream = rng.choice(np.array([*cells, 'a,"b', "a\n\nb"], object), (200, 3)), io.StringIO()
    for row in [["a", "b", "c"], *rows]:
        csv.writer(stream).writerow(row)
        stream.seek(stream.tell() - 2)
        stream.write(end)
        stream.truncate()
    (tmp_path / "t").write_bytes(stream.getvalue().encode())
    reader = csv.reader(io.StringIO(stream.getvalue(), newline=""))
    ends = [reader.line_num for _ in reader]
    source = DataFile(tmp_path / "t", "t", Dialect()).table(["a", "b", "c"])
    columns, lines = gather(source, source.names, set(source.names))
    assert [[*each] for each in columns.values()] == rows.T.tolist()
    assert (lines - 1).tolist() == ends[:-1]


def test_missing_values_in_a_wide_table(read):
    rows = [[*map("x{}".format, range(40)), "grade"], *([cell] * 40 + ["a"] for cell in "1?2")]
    numbers = read("".join(",".join(row) + "\n" for row in rows) + "NA," * 40 + "b").rows.numbers
    np.testing.assert_array_equal(numbers.T, [[1, np.nan, 2, np.nan]] * 40)


def test_a_number_that_stands_for_a_missing_value(read):
    dialect = Dialect(gaps=frozenset(["", "-999"]))
    numbers = read("x,grade\n1,a\n-999,b\n-9.99e2,a\n2,b\n", dialect=dialect).rows.numbers
    np.testing.assert_array_equal(numbers[:, 0], [1, np.nan, np.nan, 2])


def test_two_columns_with_decimal_commas(read):
    assert read("x;grade\n1,5;2,5\n3,5;4,5\n").rows.numbers.tolist() == [[1.5], [3.5]]


@pytest.mark.parametrize("form", ["{} kg", "12:{:02}", '"=""{}"""'])
def test_numbers_that_are_set_aside_as_text_are_pointed_out(form, read):
    data = read("x,z,grade\n" + "".join(f"{form.format(i)},{i % 3},a\n" for i in range(9)))
    assert data.schema.names == ["z"]
    assert "'x' counts as text" in data.notes[0]


def test_labels(read):
    def classes(*labels, **options):
        rows = "".join(f"{i % 2},{label}\n" for i, label in enumerate(labels))
        return read("x,grade\n" + rows, **options).classes.tolist()

    assert classes("10", "9", "007", "7", "9.0", "9", "NA") == ["007", "7", "9", "10"]
    assert classes("AA", "Aa", "aa", "None") == ["AA", "Aa", "None", "aa"]
    assert classes("EU", "NA", "?") == ["EU", "NA"]
    assert classes("yes", "NA", "Yes", "Yes") == ["Yes"]
    assert classes("yes", "Yes", match_case=True) == ["Yes", "yes"]
    codes = ["250", "250.0", "250.00", "EMEA", "NA", "Na"]
    assert (classes(*codes), classes(*codes, match_case=True)) == (["250", *codes[3:]], codes)
    assert classes("null", "x", dialect=Dialect(gaps=frozenset([""]))) == ["null", "x"]


def test_what_is_set_aside(rng):
    frame = pd.DataFrame(
        {
            "": np.arange(60), "serial": rng.permutation(60) + 100,
            "UserID": rng.permutation(999)[:60],
            "note": [f"text {i % 50}" for i in range(60)], "same": 1.0, "void": np.nan,
            "paid": rng.permutation(999)[:60], "store_id": rng.integers(0, 4, 60),
            "doors": rng.choice(["2", "3", "4", "5more"], 60), "flag": [1, np.nan] * 30,
            "grade": rng.integers(0, 2, 60),
        }
    )  # fmt: skip
    schema = read_training(FrameSource(frame, Dialect()), Choices("grade")).schema
    assert (schema.numbers, schema.categories) == (["flag", "paid", "store_id"], ["doors"])
    choices = Choices("grade", ("paid", "flag"), ("store_id", "note"), ("serial",))
    schema = read_training(FrameSource(frame, Dialect()), choices).schema
    assert (schema.numbers, schema.categories) == (["serial"], ["doors", "note", "store_id"])


@pytest.mark.parametrize(
    ("scaling", "spread", "mark"), [("standard", 1, 1), ("range", 2, 0.5**0.5)]
)
def test_encoding(scaling, spread, mark, read):
    rows = read("x,c,grade\n1,b,u\n3,a,u\n,a,u\n9,z,u\n5,,u\n").rows
    encoded = Encoder.learn(rows.take(slice(0, 3)), scaling).encode(rows)
    # x, whether x is missing, a, b
    expected = [[-1, 0, 0, 1], [1, 0, 1, 0], [0, 1, 1, 0], [7, 0, 0, 0], [3, 0, 0, 0]]
    np.testing.assert_allclose(encoded, np.multiply(expected, [1 / spread, mark, mark, mark]))
