import pytest

from shadow.core.errors import UserError
from shadow.core.file_rows import read_rows


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        rows = read_rows(tmp_path / name)
        return [(row.text("id"), row.text("user_note"), row.number("my_score", 1, 5)) for row in rows]

    return read


@pytest.mark.parametrize(
    "content",
    [
        "id,user_note,my_score\n1,café,4.5\n2,,\n",
        "\ufeffID,User Note ,myScore\r\n1, café ,4.5\r\n\r\n2,,n/a\r\n,,\r\n",
        "id;user_note;my_score\r1;cafe\u0301;4,5\r2;;",
        "id\tuser_note\tmy_score\t\n1\tcafé\t45e-1\t\n2\n",
        "Scores, by hand\n\nid,user_note,my_score\n1,café,4.5\n2,,\n",
        "sep=;\nid;user_note;my_score\n1;café;4.5\n2;;\n",
        ",id,user_note,my_score\n0,1,café,4.5\n1,2,,\n",
        '[\n {"id": 1, "user_note": "café", "my_score": 4.5},\n {"id": 2}\n]',
        ",id,user_note,my_score\nfirst,1,café,4.5\nsecond,2,,\n",
        '{"id": 1.0, "User note": "café", "my_score": "4.5"}\n\n{"id": 2, "my_score": NaN}',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert read(content) == [("1", "café", 4.5), ("2", "", None)]


def test_long_text_with_separators_and_line_breaks_stays_whole(read):
    note = "one, two; three\tfour\n" * 20_000 + "end"
    assert read(f'id,user_note,my_score\n1,"{note}",2\n') == [("1", note, 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,my_score\n1,4\n\n2,7\n", "row 4, column my_score: 7 is out of range"),
        ("id,my_score\n1,inf\n", "out of range"),
        ("id,my_score\n1,true\n", "'true' is not a plain number"),
        ("id;my_score\n1;1,250\n", "'1,250' is not a plain number"),
        ("id,my_score\n1,4\n2,4,5\n3,1\n", "row 3 has more cells than the header"),
        ('id,user_note,my_score\n1,"open,4\n2,b,4\n3,c,4\n', "row 2 runs into the rows below"),
        ("id,my_score\n1,1\nTotal,1\n", "row 3 is a row of totals"),
        ("id,My Score,my_score\n1,2,3\n", "named my_score"),
        ("id,my_score\n", "no rows of data"),
        ("", "no rows of data"),
        ("id,my_score\n1,4\n".encode("utf-16"), "not UTF-8"),
        ('{"id": 1}\n{"id": 2,}\n', "row 2 is not JSON"),
        ('{"id": 1}\n[1]\n', "row 2 is not an object"),
        ('[{"id": 1}, {"id": 2]', "begins as a JSON array, but is not one"),
        ('[{"id": 1}, 2]', "item 2 of the array is not an object"),
        pytest.param('{"id": ' + "[" * 100_000, "row 1 is not JSON", id="deep"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv: No such file"):
        next(read_rows(tmp_path / "absent.csv"))


@pytest.mark.parametrize("first", ["", "#", "_id"])
def test_a_first_column_with_no_real_name_keeps_the_header(tmp_path, first):
    path = tmp_path / "table.csv"
    path.write_text(f"{first},input,production,candidate\n" + "q0,Where is it?,Friday,Monday\n" * 4)
    assert [row.text("candidate") for row in read_rows(path)] == ["Monday"] * 4


@pytest.mark.parametrize(
    ("content", "is_count", "values"),
    [
        ("a;b\n2.850;4,5\n", False, None),
        ("a;b\n2.850;1\n950;4,5\n", False, None),
        ("a;b\n2.850;1\n", False, None),
        ("a,b\n2.850,1\n", True, None),
        ("a;b\n2.850;4.5\n", False, [2.85, 4.5]),
        ("a,b\n2.850,1\n", False, [2.85, 1]),
        ("a;b\n2850;4,5\n", True, [2850, 4.5]),
    ],
)
def test_a_point_that_may_separate_thousands_is_refused(tmp_path, content, is_count, values):
    def read():
        return [row.number(name, is_count=is_count) for row in read_rows(path) for name in "ab"]

    path = tmp_path / "table.csv"
    path.write_text(content)
    if values:
        assert read() == values
    else:
        with pytest.raises(UserError, match=r"row 2, column a: 2\.850 may mean 2850"):
            read()
