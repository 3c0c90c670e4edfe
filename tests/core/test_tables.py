import codecs

import pytest

from adapter.core.errors import UsageError
from adapter.core.records import read_records
from adapter.core.tables import MAX_RECORDS, MEGABYTE

COLUMNS = {"name": ("channel",), "text": (), "limit": ()}
CLEAN = 'name,text,limit\nhr,"Fréquence, à l\'ECG",36.5\nspo2,,90\n'
SEMICOLONS = "name;text;limit\nhr;Fréquence, à l'ECG;36,5\nspo2;;90\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(each.code("name"), each["text"], each.number("limit")) for each in read_records(path, COLUMNS)]

    return read


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "separator line": f"sep=;\n{SEMICOLONS}",
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "UTF-16": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "title": f"Ward 7, codes, draft, not approved, v2\n\n{SEMICOLONS}",
    "empty rows": SEMICOLONS.replace("\n", "\n;;\n\n"),
    "empty columns": SEMICOLONS.replace("\n", ";;\n"),
    "padding": CLEAN.replace('",', '" , ').replace("hr,", " hr , "),
    "other names and case": CLEAN.replace("name,text,limit", "CHANNEL, Text ,Limit"),
    "repeated header": CLEAN.replace("spo2", "name,text,limit\nspo2"),
    "comment": f"{CLEAN}# rr,later,8\n",
    "no last line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == [("hr", "Fréquence, à l'ECG", 36.5), ("spo2", "", 90)]


@pytest.mark.parametrize("text", ["曹泪茧磊" * 3, "Пульс", "می\u200cشود"])
def test_utf_8_is_never_taken_for_another_encoding(read, text):
    assert read(f"name,text\nhr,{text}\nrr,Fréquence\n")[0][1] == text


@pytest.mark.parametrize(
    ("cells", "number"),
    [(("1,234", "0,5"), 1.234), (("1,234", "0.5"), 1234), (("1.234", "0,5"), 1234), (("1 234,5", "1"), 1234.5)],
)
def test_other_numbers_settle_a_mark_that_could_group_thousands(read, cells, number):
    assert read("name;limit\na;{}\nb;{}\n".format(*cells))[0][2] == number


@pytest.mark.parametrize("cell", ["0008", "'0008", '="0008"'])
def test_a_code_keeps_its_zeros(read, cell):
    assert read(f"name\n{cell}\n")[0][0] == "0008"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name;limit\nhr;1,234\n", r"row 2: limit: '1,234' can mean 1.234 or 1234"),
        ("name,limit\nhr,36,5\n", "row 2: more cells than the header"),
        ('name,text\nhr,"open\nrr,x\n', "row 2: a quote is out of place or not closed"),
        ("Title\n\nname,limit\n\nhr,about 5\n", "row 5: limit: 'about 5' is not a number"),
        ("name,text\nhr,#REF!\n", "row 2: .* error mark"),
        ("name,text\nhr,\x1b[2J\n", r"row 2: text: '\\x1b\[2J' holds a character that is not text"),
        ("name\n3.04E+09\n", "turned into a number"),
        ("name\n04-Aug\n", "turned into a date"),
        ("name\n80\u200d8\n", "invisible character"),
        ("name,limt\nhr,5\n", "unknown column 'limt'; did you mean 'limit'"),
        ("name,channel\nhr,rr\n", "two columns for 'name'"),
        ("hr,x,5\n", "no header with a column 'name'"),
        ("", "no header"),
        (b"PK\x03\x04", "a workbook"),
        pytest.param("name\n" + "a\n" * (MAX_RECORDS + 1), "limit of 2000 rows", id="rows"),
        pytest.param("name" + ",a" * 1000, "limit of 1000 columns", id="columns"),
        pytest.param("a" * (MEGABYTE + 1), "limit of 1 MB", id="bytes"),
    ],
)
def test_what_cannot_be_read_names_its_cause(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_a_column_of_the_sites_own_is_named_in_the_log(read, caplog):
    assert read("name,owner,notes\nhr,ICU,fine\n") == [("hr", "", None)]
    assert [message.partition(": ")[2] for message in caplog.messages] == ["column 'owner' is not read"]
