import pytest

from adapter.core.entities import Patient
from adapter.core.errors import UsageError
from adapter.patients.census import read_census
from adapter.patients.settings import Patients


def read(folder, text, encoding="utf-8"):
    (folder / "census.csv").write_text(text, encoding)
    return read_census(folder / "census.csv", Patients(), str, int)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('bed,id,name,birth date,sex\nICU^1,007,"Müller, Jo",1970-03-13,F\nICU^2,,,,\n', "utf-8"),
        (
            "Ward 4\n\nBed;MRN;Surname;First name;DOB;Gender\nICU^1;'007;Müller;Jo;13.3.1970;female\n;;;;;\nICU^2",
            "cp1252",
        ),
        ("ID\tBED\tName\tDate of Birth\tSex\r\n007\tICU^1\tMüller, Jo\t3/13/1970\tf\r\n\tICU^2\r\n", "utf-16"),
        ('bed,id,name,born,sex\nICU^1,007,"Müller,Jo",13 Mar 1970,F\nICU^2\n', "utf-8-sig"),
    ],
)
def test_a_census_is_read_as_people_save_it(tmp_path, text, encoding):
    patient = Patient("007", family="Müller", given="Jo", birth_date="19700313", sex="F")
    assert read(tmp_path, text, encoding) == [("ICU^1", patient, None), ("ICU^2", None, None)]


@pytest.mark.parametrize(("other", "expected"), [("25/12/1960", "19700201"), ("12/25/1960", "19700102")])
def test_the_other_dates_of_a_file_show_whether_the_day_comes_first(tmp_path, other, expected):
    assert read(tmp_path, f"bed,id,dob\na,1,01/02/1970\nb,2,{other}")[0].patient.birth_date == expected


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,2,01/02/1970,", "could have day or month first"),
        ("b,2,1.2.70,", "four digits"),
        ("b,2,March 1970,", "not a whole date"),
        ("b,1.2E+07,,", "turned into a number"),
        ("b,Vacant,,", "for an empty bed, leave the cell empty"),
        ("b,-,,", "for an empty bed, leave the cell empty"),
        ("b,,1970-01-01,", "id is empty"),
        ("b,2,,X", "sex: write F, M, O or U"),
        ("a,2,,", "this bed is in row 2 too"),
        ("b,1,,", "this id is in row 2 too"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(UsageError, match=f"row 3: .*{cause}"):
        read(tmp_path, f"bed,id,dob,sex\na,1,,\n{row}\n")


def test_the_time_of_admission_is_not_taken_for_the_time_in_this_bed(tmp_path):
    assert read(tmp_path, "bed,id,admitted\na,1,5\n") == [("a", Patient("1"), None)]


def test_a_column_of_patients_holds_names_and_not_ids(tmp_path):
    assert read(tmp_path, 'Bed,Patient,MRN\na,"Doe, Jo",1\n')[0].patient == Patient("1", family="Doe", given="Jo")
    with pytest.raises(UsageError, match="needs the columns bed and id"):
        read(tmp_path, 'Bed,Patient\na,"Doe, Jo"\n')


def test_an_id_in_full_width_characters_is_the_same_id(tmp_path):
    assert read(tmp_path, "bed,id\na,\uff21\uff11\uff12\n")[0].patient.id == "A12"
