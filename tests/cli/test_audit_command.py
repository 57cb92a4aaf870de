from pathlib import Path

import pandas as pd

from gpuknn.inputs import encoder


def test_worst_rows_first_by_their_line(run, table_of, people):
    wrong = people.index[people.town == "Oslo"][5]
    people.loc[wrong, "grade"] = "=1+1"
    copied = people[people.grade == "high"].income.idxmax()
    table = pd.concat([people, people.loc[[copied]].assign(id=150, grade="007")])
    Path("train.csv").write_text(text := "Title\n\n" + table.to_csv(index=False), "utf-8")

    output = run("audit", "train.csv", "--label", "grade", "--top", 2).stdout
    header, *worst = (line.split()[:3] for line in output.splitlines()[:3])
    assert header == ["line", "label", "suggested"]
    assert sorted(worst) == sorted([[str(wrong + 4), "=1+1", "007"], ["154", "007", "high"]])
    assert f"conflicting labels:\nlines {copied + 4} (high), 154 (007)\n" in output

    found = table_of("audit", "train.csv", "--label", "grade", "-o", "-").set_index("line")
    assert len(found) == 151
    assert set(found.index[:2]) == {str(wrong + 4), "154"}
    assert found.label[str(wrong + 4)] == "'=1+1"
    assert set(found.index[found.conflict == "1"]) == {str(copied + 4), "154"}
    assert Path("train.csv").read_text("utf-8") == text


def test_rare_categories_make_no_false_duplicates(run, monkeypatch):
    monkeypatch.setattr(encoder, "MOST_CATEGORIES", 1)
    Path("t.csv").write_text("c,y\n" + "usual,a\n" * 5 + "rare,a\nodd,b\n")
    assert "conflicting" not in run("audit", "t.csv", "--label", "y").stdout


def test_the_data_is_never_the_output(refusal, people):
    assert "never overwritten" in refusal(
        "audit", "train.csv", "--label", "grade", "-o", "train.csv"
    )
