"""The formats that are not CSV with a header, saved as people save them."""

import gzip
import io
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from gpuknn.tables.dataset import Choices
from gpuknn.tables.files import DataFile
from gpuknn.tables.source import Dialect, FrameSource
from gpuknn.tables.training import read_like, read_training

NUMBERS, LABELS = [[1.5, 7], [2.25, 4], [-3, 4], [0.125, 9]], ["a", "b", "a", "b"]
ROWS = [[*numbers, label] for numbers, label in zip(NUMBERS, LABELS, strict=True)]


def text_of(rows, separator=",", start="", end="\n"):
    return "".join(start + separator.join(map(str, row)) + end for row in rows)


@pytest.fixture
def read(tmp_path):
    def read_file(text, label="y", name="t.data", ignore=(), **dialect):
        if text is not None:
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        source = DataFile(tmp_path / name, name, Dialect(**dialect)).table([label] if label else [])
        return read_training(source, Choices(label, ignore))

    return read_file


def assert_is_the_table(data):
    assert data.rows.numbers.tolist() == NUMBERS
    assert data.classes[data.codes].tolist() == LABELS


STYLES = [
    {},
    {"separator": ", ", "end": "\r\n"},
    {"separator": "\t"},
    {"separator": ";", "end": ";\n"},
    {"separator": " "},
    {"separator": "   ", "start": "  ", "end": " \r\n"},
]


@pytest.mark.parametrize("style", STYLES)
def test_with_and_without_a_header(style, read):
    assert_is_the_table(read("A title\n" + text_of([["u", "v", "Y"], *ROWS], **style)))
    text = text_of(ROWS, **style) + "\n"
    for label in ("3", "last"):
        data = read(text, label, has_header=False)
        assert_is_the_table(data)
        assert (data.schema.names, data.lines.tolist()) == (["1", "2"], [1, 2, 3, 4])
    for label in ("y", "last", "3", "b", "4"):
        with pytest.raises(ValueError, match=r"no header\. Pass --no-header") as caught:
            read(text, label)
        assert "1.5" not in str(caught.value)


def test_first_and_last_are_no_padding(read):
    rows = [["u", "v", "y"], *ROWS]
    assert_is_the_table(read(text_of(rows, start=",", end=",,\n"), "last"))
    assert_is_the_table(read(text_of([[y, *x] for *x, y in rows], start=","), "first"))


def test_runs_of_tabs_and_quoted_spaces(read):
    assert_is_the_table(read(text_of(ROWS, "\t").replace("\t", "\t\t", 1), "3", has_header=False))
    data = read('x  y\n1  "New  York"\n2  Oslo\n')
    assert data.classes.tolist() == ["New  York", "Oslo"]


def test_a_separator_beyond_ascii(read):
    assert read('x§y\n1§"a§b"\n2§c\n', separator="§").classes.tolist() == ["a§b", "c"]


def test_words_alone_with_no_header(read):
    with pytest.raises(ValueError, match="--no-header"):
        read("low,big,ok\nhigh,big,bad\nlow,small,ok\n", "last")


@pytest.mark.parametrize("header", [[0, 1, 2], [2019, 2020, "y"], [400.5, 401.5, 2021]])
def test_numbers_may_name_columns(header, read):
    assert_is_the_table(read(text_of([header, *ROWS]), str(header[-1])))


ARFF = f"""\
% It's a comment
@RELATION things

@ATTRIBUTE 'u u'\tREAL
@Attribute v numeric
@attribute y {{a, b}}
@DATA
% So's this
{text_of(ROWS).replace("a", " 'a'")}%
"""
KEEL = f"""\
@relation things
@attribute u real [-3.0, 2.25]
@attribute v integer[4,9]
@attribute y{{a, b}}
@inputs u, v
@outputs y
@data
{text_of(ROWS, ", ")}"""


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_arff_and_keel(end, read):
    data = read(ARFF.replace("\n", end), "last")
    assert_is_the_table(data)
    assert (data.schema.names, data.lines.tolist()) == (["u u", "v"], [9, 10, 11, 12])
    assert_is_the_table(read(KEEL.replace("\n", end), None))


def test_what_arff_declares_and_quotes(read):
    head = "@relation r\n@attribute n {1,2}\n@attribute x real\n@attribute y string\n@data\n"
    data = read(head + "1,?,'Zoë\\'s, \"b\"'\n2,<null>,\"it's\"\n1,3,c\n")
    assert (data.schema.numbers, data.schema.categories) == (["x"], ["n"])
    assert data.classes[data.codes].tolist() == ['Zoë\'s, "b"', "it's", "c"]
    for text, cause in [("{1 3}\n", "sparse rows"), ("1,2\n", "line 6 has 2 cell")]:
        with pytest.raises(ValueError, match=cause):
            read(head + text)


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm(first, read, tmp_path):
    dump_svmlight_file(NUMBERS, [1, -1, 1, -1], str(tmp_path / "t"), zero_based=not first)
    data = read(gzip.compress((tmp_path / "t").read_bytes()), None, "t.gz")
    assert data.rows.numbers.tolist() == NUMBERS
    assert data.values[data.codes].tolist() == [1, -1, 1, -1]
    # A later file need not mention every column, and may mention others.
    (tmp_path / "new").write_text(f"+1 {first + 1}:5\r\n-1 8:1\r\n")
    source = DataFile(tmp_path / "new", "new", Dialect()).table(data.schema.names)
    assert read_like(source, data.schema, Choices()).rows.numbers.tolist() == [[0, 5], [0, 0]]


def workbook(suffix):
    """A sheet of notes, then the table under a title. xlwt and odfpy wrote the stored ones."""
    if suffix != "xlsx":
        return (Path(__file__).parent / "workbooks" / f"table.{suffix}").read_bytes()
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Title"], [], [None, "u", "v", "Y", "when"]]:
        sheet.append(row)
    for day, row in enumerate(ROWS, 1):
        sheet.append([None, *row, date(2024, 2, day)])
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_workbook(suffix, read):
    book, name = workbook(suffix), f"t.{suffix}".upper()
    for decimal in (None, ","):
        assert_is_the_table(read(book, name=name, ignore=("when",), decimal=decimal))
    data = read(book)
    assert data.rows.numbers[:, 2].tolist() == [45323, 45324, 45325, 45326]
    assert data.lines.tolist() == [4, 5, 6, 7]
    with pytest.raises(ValueError, match="not a readable spreadsheet"):
        read(book[:900], name=name)


@pytest.mark.parametrize("name", [None, "customer"])
def test_a_stored_index_is_no_feature(name, read, tmp_path):
    index = pd.Index([3, 40, 41, 700], name=name)
    pd.DataFrame(ROWS, index, ["u", "v", "y"]).to_parquet(tmp_path / "t.data")
    assert_is_the_table(read(None))


def test_vectors(read, tmp_path):
    frame = pd.DataFrame({"e": list(np.float32(NUMBERS)), "y": LABELS})
    frame.to_parquet(tmp_path / "t.data")
    assert_is_the_table(data := read(None))
    assert_is_the_table(read_training(FrameSource(frame, Dialect()), Choices("y")))
    with pytest.raises(ValueError, match="no column to learn from"):
        read(None, ignore=("e",))

    def rows_of(*vectors):
        pd.DataFrame({"e": vectors, "y": "a"}).to_parquet(tmp_path / "new")
        source = DataFile(tmp_path / "new", "new", Dialect()).table()
        return read_like(source, data.schema, Choices("y")).rows.numbers

    np.testing.assert_array_equal(rows_of(None, [1, 2]), [[np.nan, np.nan], [1, 2]])
    with pytest.raises(ValueError, match="row 2, column 'e' has 1 values"):
        rows_of([1, 2], [3])
    with pytest.raises(ValueError, match="have 3 values, but the model's have 2"):
        rows_of([1, 2, 3])
