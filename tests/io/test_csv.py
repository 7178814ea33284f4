"""CSV as people save it gives the clean file's rows, or a message with the cause and the remedy."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastcluster_jit as fcj

ROWS = [[1.5, -2], [3, 4], [50.25, 6]]
BODY = "1.5,-2\n3,4\n50.25,6\n"
CLEAN = "a,b\n" + BODY


@pytest.fixture
def scan(tmp_path):
    def of_text(text, **options):
        (tmp_path / "x.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return fcj.scan(tmp_path / "x.csv", **options)

    return of_text


def rows_of(stream):
    return np.concatenate(list(stream))


def savetxt(**options):
    text = io.StringIO()
    np.savetxt(text, ROWS, **options)
    return text.getvalue()


NAMED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "last rows of delimiters": CLEAN + ",\n\n,\n",
    "a long cell": f'a,note,b\n1.5,{"x" * 2**20},-2\n3,"{"y, " * 2**18}",4\n50.25,z,6\n',
    "a company named Total": "a,b,firm\n1.5,-2,Shell\n3,4,BP\n50.25,6,Total\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": "a,b\n" + BODY.replace("\n", ",\n"),
    "quoted": '"a","b"\n"1.5","-2"\n"3","4"\n"50.25","6"\n',
    "title": "Sales by region\n" + CLEAN,
    "padded titles": "Sales,\nExported 2024-03-01,\n,\n" + CLEAN,
    "title with a comma": "Sales, by region\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "savetxt with a header": savetxt(header="a b"),
    "savetxt with commas": savetxt(header="Measured in 2024\na,b", delimiter=","),
    "text": 'a,city,b\n1.5,"Oslo, Norway",-2\n3,"two\nlines",4\n50.25,St John\'s,6\n',
    "dates": "day;a;b\n01.02.2024;1.5;-2\n02.02.2024;3;4\n03.02.2024;50.25;6\n",
    "pandas index": ",a,b\n0,1.5,-2\n1,3,4\n2,50.25,6\n",
}
BARE = {
    "no header": BODY,
    "byte-order mark": "\ufeff" + BODY,
    "title": "Sales by region\n" + BODY,
    "text": "1.5,-2,setosa\n3,4,setosa\n50.25,6,virginica\n",
    "savetxt": savetxt(),
    "savetxt padded": savetxt(fmt="%10.3f"),
    "savetxt padded with commas": savetxt(fmt="%10.3f", delimiter=","),
    "savetxt with a remark": savetxt(header="made from 3 runs"),
}


@pytest.mark.parametrize(("named", "form"), [*((True, form) for form in NAMED), *((False, form) for form in BARE)])
def test_a_saved_form_gives_the_clean_rows(named, form, scan):
    stream = scan((NAMED if named else BARE)[form], skip_text=True)
    assert stream.heading().names == (["a", "b"] if named else None)
    assert_array_equal(rows_of(stream), ROWS)


def test_the_heading_names_what_is_left_out(scan):
    heading = scan("Sales\n\n,a,city,b\n0,1,Oslo,2\n", skip_text=True).heading()
    assert (heading.left_out, heading.n_title_lines) == (("0", "city"), 1)


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), r"line 2 .*column 'a'.*decimal commas", {"decimal": ","}),
        ('a,b\n"1,5",-2\n3,4\n"50,25",6\n', "decimal commas", {"decimal": ","}),
        ("Sales, by region\n" + CLEAN, "skip_rows=1", {"skip_rows": 1}),
        ("a,b\ncm,kg\n" + BODY, "lines 1 and 2", {"skip_rows": 1}),
        ("a\tb\n1.5\t\t-2\n3\t4\n50.25\t6\n", 'several tabs.*delimiter=" "', {"delimiter": " "}),
        ("a\tb\n1.5\t\t-2\n3\t\t4\n50.25\t\t6\n", 'several tabs.*delimiter=" "', {"delimiter": " "}),
        ("0,1\n" + BODY, "header=True", {"header": True}),
        ("2023,2024\n" + BODY, "header=True", {"header": True}),
        ("a,7\n" + BODY, "header=True", {"header": True}),
        (NAMED["pandas index"], "no name", {"columns": ["a", "b"]}),
        (NAMED["text"], "column 'city' holds text", {"skip_text": True}),
        (CLEAN.encode("utf-16"), "not utf-8 text", {"encoding": "utf-16"}),
        (CLEAN.replace("a", "ä").encode("cp1252"), "encoding=", {"encoding": "cp1252"}),
    ],
)
def test_a_doubtful_file_is_refused_with_its_remedy(text, message, remedy, scan):
    with pytest.raises(ValueError, match=rf"x\.csv: .*{message}"):
        rows_of(scan(text))
    assert_array_equal(rows_of(scan(text, **remedy)), ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\n7,#DIV/0!\n", r"line 6 \(row 4 of the data\), column 'b': '#DIV/0!'"),
        (CLEAN + "7,\n", r"line 5 .*column 'b': the value is missing"),
        (CLEAN + "7,inf\n", r"line 5 .*'inf' is not a finite"),
        (CLEAN + "7\n", "line 5 .* has 1 fields"),
        (CLEAN + "7,8,9\n", "line 5 .* has 3 fields"),
        (CLEAN + CLEAN, "line 5 .*'a'"),
        ("a,b\nN/A,N/A\n" + BODY, "line 2 .*'N/A'"),
        ("#N/A,#N/A\n" + BODY, "line 1 .*'#N/A'"),
        ("1,\n" + BODY, "line 1 .*missing"),
        ("7\n" + BODY, "line 1 .* has 1 fields"),
        ("a,b\n$1,2\n$3,4\n", r"column 'a': '\$1'"),
        ("a,b,c\n" + BODY, "line 1.* does not fit"),
        ("a\n1,5\n2,25\n", "decimal commas"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n', "line 3 has a quotation mark"),
        (CLEAN.replace("3,4", ",\n3,4"), "line 3 .* has no values"),
        (",\n" + BODY, "line 1 .* has no values"),
        ("name,a,b\nx,4,5\ny,5,7\nTotal,9,12\n,,\n", "line 4, the last row, is the total"),
        ("name,a,mean\nx,4.33,5\ny,5.33,7\nGrand total,9.67,6\n", "line 4, the last row, is the total"),
        (CLEAN + "54.75,8\n", "line 5, the last row, is the total"),
        ("a,b\ntrue,1\nmaybe,2\n", "line 3 .*'maybe' is not true or false"),
        pytest.param(CLEAN + "7," + "1" * 200_000 + "x\n", "line 5 .*'1111", id="many digits"),
        pytest.param("1," * 500_000 + "1\n", "500,001 fields", id="many cells"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_no_row_is_dropped(text, message, scan):
    with pytest.raises(ValueError, match=rf"x\.csv: .*{message}"):
        rows_of(scan(text, skip_text=True))


def test_pieces_end_between_rows_and_errors_count_every_line(scan, monkeypatch):
    monkeypatch.setattr("fastcluster_jit._io.csv_files._PIECE", 50)
    text = "a,note\n" + "".join(f'{number},"two\nlines"\n\n' for number in range(400))
    assert_array_equal(rows_of(scan(text, skip_text=True))[:, 0], range(400))
    with pytest.raises(ValueError, match=r"line 1202 \(row 401 of the data\), column 'a'"):
        rows_of(scan(text + "oops,x\n", skip_text=True))


def test_an_empty_file_among_others_does_no_harm(tmp_path):
    for number, text in enumerate(["", "a,b\n", CLEAN]):
        (tmp_path / f"{number}.csv").write_text(text)
    stream = fcj.scan(tmp_path / "*.csv")
    assert stream.heading().names == ["a", "b"]
    assert_array_equal(rows_of(stream), ROWS)


@pytest.mark.parametrize("header", [None, True])
def test_line_breaks_in_names_and_in_every_row(header, scan):
    stream = scan('"net\nweight",b,note\n' + '0.5,2,"one\ntwo"\n' * 120, header=header, skip_text=True)
    assert stream.heading().names == ["net\nweight", "b"]
    assert_array_equal(rows_of(stream), [[0.5, 2]] * 120)


def test_true_and_false_are_numbers(scan):
    assert_array_equal(rows_of(scan("a,b,c\n1.5,True, FALSE\n2,False,TRUE\n")), [[1.5, 1, 0], [2, 0, 1]])


def test_a_row_without_values_is_refused_wherever_a_piece_ends(scan, monkeypatch):
    monkeypatch.setattr("fastcluster_jit._io.csv_files._PIECE", 8)
    for n_rows in range(205, 209):
        with pytest.raises(ValueError, match=f"line {n_rows + 2} .* has no values"):
            rows_of(scan("a,b\n" + "1,5.5\n" * n_rows + ",\n" * 9 + "1,2\n"))
