import pytest

from shadow.errors import UserError
from shadow.tables import read_rows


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
        pytest.param('{"id": ' + "[" * 100_000, "row 1 is not JSON", id="deep"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv: No such file"):
        next(read_rows(tmp_path / "absent.csv"))
