"""`gpuknn update`."""

from pathlib import Path

import pytest

import gpuknn


@pytest.mark.parametrize("method", ["auto", "knn"])
def test_rows_come_and_go_whole_or_not_at_all(method, run, refusal, table_of):
    def nearest():
        found = table_of("predict", "m", "new.csv", "--explain")
        return found.neighbor_1_id.tolist(), found.neighbor_1_label.tolist()

    rows = "".join(f"p{x},{x / 2},{'ab'[x > 9]}\n" for x in range(20))
    Path("t.csv").write_text("key,x,y\n" + rows)
    Path("new.csv").write_text("x\n0\n9.5\n30\n")
    Path("add.csv").write_text("y,key,x\nc,q,30\n,unlabelled,0\nb,p19,9.6\n")
    Path("gone.csv").write_text("key\np19\np0\n")
    run("fit", "t.csv", "--label", "y", "--id", "key", "--method", method, "-o", "m")
    before = Path("m").read_bytes()
    assert "has the id 'p19'" in refusal("update", "m", "--add", "add.csv")
    assert "has the id 'p1'" in refusal("update", "m", "--remove", "gone.csv", "--add", "t.csv")
    assert "no row with the id 'q'" in refusal("update", "m", "--remove", "add.csv")
    assert Path("m").read_bytes() == before
    run("update", "m", "--remove", "gone.csv", "--add", "add.csv")
    assert nearest() == (["p1", "p19", "q"], ["a", "b", "c"])
    Path("gone.csv").write_text("key\np1\np19\n")
    run("update", "m", "--remove", "gone.csv")
    assert nearest() == (["p2", "p18", "q"], ["a", "b", "c"])
    run("fit", "t.csv", "--label", "y", "-k", 1, "-o", "m")
    assert "--id COL" in refusal("update", "m", "--add", "add.csv")


@pytest.mark.parametrize("method", ["auto", "knn"])
def test_lists_of_ids_as_programs_write_them(method, run, refusal):
    def update(gone, added, command=run):
        Path("gone.csv").write_text("key\n" + gone)
        Path("add.csv").write_text("key,x,y\n" + added)
        return command("update", "m", "--remove", "gone.csv", "--add", "add.csv")

    rows = "".join(f"{x},{x / 2},{'ab'[x > 9]}\n" for x in range(20))
    Path("t.csv").write_text(f"key,x,y\n{rows}99,50,c\n")
    run("fit", "t.csv", "--label", "y", "--id", "key", "--method", method, "-o", "m")
    assert "has the id '3.0'" in update("", "3.0,1,a\n", refusal)
    assert "every row of the class 'c'" in update("99\n", "", refusal)
    assert "Removed 3 row(s), and added 1" in update("1\n\n2.0\n1\n99\n", "99,60,c\n").stderr
    assert gpuknn.load("m").ids_.tolist() == ["0", *map(str, range(3, 20)), "99"]


def test_a_model_fitted_with_groups_takes_more_rows(run, table_of):
    rows = "".join(f"p{x},g{x // 2},{x / 2},{'ab'[x > 9]}\n" for x in range(20))
    Path("t.csv").write_text("key,site,x,y\n" + rows)
    Path("add.csv").write_text("key,site,x,y\nq,g0,30,c\n")
    run("fit", "t.csv", "--label", "y", "--id", "key", "--group", "site", "-o", "m")
    run("update", "m", "--add", "add.csv")
    assert table_of("predict", "m", "add.csv", "--explain").neighbor_1_id.tolist() == ["q"]
