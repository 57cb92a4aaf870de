"""What single cells mean, and how they are written."""

import csv
import io

import numpy as np
import pytest

from gpuknn.tables.dates import DateReader
from gpuknn.tables.numbers import AmbiguousCellError, NumberReader, decimal_marks
from gpuknn.tables.output import inert, write_columns
from gpuknn.tables.words import Vocabulary

MISSING, NEITHER = np.nan, np.inf


def cells(*texts):
    return np.array(texts, object)


@pytest.mark.parametrize("reader", [NumberReader(), NumberReader(",", False), NumberReader(None)])
def test_numbers_with_one_reading(reader):
    values = {
        " 12.5 ": 12.5, "12,5": 12.5, "0.125": 0.125, "0,125": 0.125, "1234,567": 1234.567,
        "1,234.0": 1234, "1.234,5": 1234.5, "1\u00a0234,5": 1234.5, "1'234.5": 1234.5,
        "1,234,567": 1234567, "1.5E3": 1500, "1,5e-1": 0.15, "\u22123": -3, "(3.5)": -3.5, "3-": -3,
        "-$1,200.50": -1200.5, "12,5 €": 12.5, "7%": 0.07, "\uff11\uff12": 12, ".5": 0.5, "007": 7,
        "TRUE": 1, "false": 0, " $-   ": 0, " -   € ": 0,
        "": MISSING, " ?": MISSING, "NA": MISSING, "n/a": MISSING, "NaN": MISSING,
        "-": MISSING, "#DIV/0!": MISSING,
        "inf": NEITHER, "1e200": NEITHER, "1_000": NEITHER, "12 kg": NEITHER, "1,23,4": NEITHER,
        "(3": NEITHER, "-3-": NEITHER, "<0.5": NEITHER, "2024-01-31": NEITHER, "1e2%": NEITHER,
    }  # fmt: skip
    np.testing.assert_array_equal(reader.read(cells(*values)), list(values.values()))
    # Alone, a cell may take the fast way.
    np.testing.assert_array_equal([reader.read(cells(t))[0] for t in values], list(values.values()))


def test_numbers_with_two_readings():
    both = cells("1,234", "1.000")
    assert NumberReader().read(both).tolist() == [1234, 1]
    assert NumberReader(",", False).read(both).tolist() == [1.234, 1000]
    assert NumberReader(None, True).value("1.234") == 1.234
    for text, trusts_point in [("1,234", True), ("1.234", False)]:
        with pytest.raises(AmbiguousCellError, match="--decimal"):
            NumberReader(None, trusts_point).read(cells(text))
    assert decimal_marks(["1,234", "1.234", "192.168.100.200", "31.01.2024", "a,1"]) == set()
    assert (decimal_marks(["1,5"]), decimal_marks(["1,234,567"])) == ({","}, {"."})


def test_missing_values_that_the_user_names():
    reader = NumberReader(gaps=frozenset(["", "-999"]))
    np.testing.assert_array_equal(
        reader.read(cells("-999.0", "", "?")), [MISSING, MISSING, NEITHER]
    )
    np.testing.assert_array_equal(
        reader.read(np.array([-999.0, 2, MISSING])), [MISSING, 2, MISSING]
    )


def test_dates_count_as_in_a_spreadsheet():
    texts = ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31/1/24"]
    texts += ["31 Jan 2024", "31-JAN-2024", "January 31, 2024", "2024-01-31T01:00+01:00"]
    texts += ["31-Jan-24", "31-Jan-24 0:00", "Wednesday, January 31, 2024"]
    for text in texts:
        assert DateReader().read(cells(text)).tolist() == [45322], text
    days = DateReader().read(
        cells("2024-01-31 06:00:00", "1/31/2024 6:00 PM", "NA", "2024-02-30", "7")
    )
    np.testing.assert_array_equal(days, [45322.25, 45322.75, MISSING, NEITHER, NEITHER])


def test_the_order_of_day_and_month():
    with pytest.raises(AmbiguousCellError, match="--dates"):
        DateReader().read(cells("01/02/2024"))
    assert DateReader(day_first=True).read(cells("01/02/2024")).tolist() == [45323]
    reader = DateReader()
    assert reader.read(cells("01/02/2024", "01/31/2024")).tolist() == [45293, 45322]
    assert reader.read(cells("01/03/2024", "31/01/2024")).tolist() == [45294, NEITHER]


def test_vocabulary():
    known = Vocabulary(["New York", "Köln", "a", "A", "1", "007", "1.10"])
    texts = [" new\u00a0york.", "KO\u0308LN", "a", "A", "1.0", "007", "7", "1.1"]
    assert [*map(known.position, texts)] == [0, 1, 2, 3, 4, 5, -1, -1]
    assert Vocabulary(["AA", "aa"]).position("Aa") == -1


def test_formulas_stay_text():
    for text in ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "\uff1d1"]:
        assert inert(text) == "'" + text
    for text in ["-1", "+1", "-1.5e3", "+", "-", "<=50K", "007", "a=b"]:
        assert inert(text) == text


def test_any_text_survives_the_writer():
    texts, stream = ['a,"b"', "a\rb", "a\r\nb", "a\nb", "", "é"], io.StringIO(newline="")
    write_columns(stream, [cells(*texts)], ",")
    stream.seek(0)
    assert [*csv.reader(stream)] == [[text] for text in texts]
