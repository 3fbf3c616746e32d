import bz2
import gzip
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from benchmarks.timing import peak_bytes
from fastbias import datasets
from fastbias.datasets._files import read_dataset

pytestmark = pytest.mark.filterwarnings("ignore:.*left out as an identifier")

HEADER = "sample,kind,gène,size\n"
ROWS = "s1,ill,0.5,1200\ns2,well,-1.25,3\ns3,ill,2,4\ns4,well,3,5\ns5,ill,4,6\n"
CLEAN = HEADER + ROWS
X = [[0.5, 1200], [-1.25, 3], [2, 4], [3, 5], [4, 6]]
Y = ["ill", "well", "ill", "well", "ill"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def transposed(text):
    return "\n".join(map("\t".join, zip(*(r.split(",") for r in text.split()), strict=True)))


@pytest.fixture
def save(tmp_path):
    def write(content, name="a.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


SAME = {
    "clean.csv": CLEAN,
    "tabs.TXT": CLEAN.replace(",", "\t"),
    "spaces.txt": CLEAN.replace(",", "  "),
    "padded.csv": CLEAN.replace(",", " , "),
    "quoted.csv": "\n".join('"' + row.replace(",", '","') + '"' for row in CLEAN.split()),
    "decimal_commas.csv": EUROPEAN,
    "thousands_points.csv": EUROPEAN.replace("1200", "1.200"),
    "thousands_commas.csv": CLEAN.replace("1200", '"1,200"'),
    "mark.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows.csv": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "padded_quotes.csv": "\n".join('"' + row.replace(",", '", "') + '"' for row in CLEAN.split()),
    "quoted_commas.csv": '"' + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "note_of_two_lines.csv": CLEAN.replace("s2", '"s2, or\n\nmaybe ""s6"""'),
    "old_mac.csv": CLEAN.replace("\n", "\r").replace("è", "e\u0300"),
    "case.csv": CLEAN.replace("kind", "KIND"),
    "empty_rows.csv": "\n" + CLEAN.replace("\ns3", "\n\n  \n,,,\ns3") + ",,,\n",
    "title.csv": "Study 3, second batch\n\n" + CLEAN,
    "padded_title.csv": "Exported;today;;\n;;;\n" + EUROPEAN,
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "trailing_rows.csv": HEADER + ROWS.replace("\n", ",\n"),
    "r_row_names.tsv": CLEAN.removeprefix("sample,").replace(",", "\t"),
    "numbered.csv": CLEAN.replace("sample", "").replace("\ns", "\n"),
    "identifiers.csv": CLEAN.replace("sample", "Patient ID").replace("\ns", "\n70"),
    "camel.csv": CLEAN.replace("sample", "PassengerId").replace("\ns", "\n70"),
    "minus.csv": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "joined.csv": CLEAN.replace("s3", HEADER + "s3"),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "zipped.bz2": bz2.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAME)
def test_a_table_reads_alike_however_it_was_saved(name, save):
    data = read_dataset(save(SAME[name], name), label="kind")
    assert (data.X.tolist(), data.target.labels.tolist(), data.features) == (X, Y, ["gène", "size"])


NAMELESS = "".join(row.partition(",")[2] for row in ROWS.splitlines(keepends=True))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("A title,,,\n" + CLEAN.replace("kind", "Class"), {}),
        (NAMELESS, {"label": 0}),
        (CLEAN.encode("cp850"), {"label": 1, "encoding": "cp850"}),
        (transposed(CLEAN), {"label": "kind", "transpose": True}),
        (transposed("genes,41,52\n" + NAMELESS), {"transpose": True}),
        (transposed(NAMELESS).replace("\n", "\t\n") + "\t", {"transpose": True}),
    ],
)
def test_other_layouts(text, options, save):
    found, y = datasets.read(save(text), **options)
    assert (found.tolist(), y.tolist()) == (X, [1, 0, 1, 0, 1])


UNLABELLED = CLEAN.replace(",kind", "").replace(",ill", "").replace(",well", "")
SHUFFLED = "s9,ill\ns2,well\ns4,well\ns1,ill\ns3,ill\ns5,ill\n"


@pytest.mark.parametrize("second", ["id,kind\n" + SHUFFLED, SHUFFLED[7:]])
def test_labels_from_a_second_file(second, save):
    found, y = datasets.read(save(UNLABELLED), label=str(save(second, "b.csv")))
    assert (found.tolist(), y.tolist()) == (X, [1, 0, 1, 0, 1])


@pytest.mark.parametrize("second", ["\n".join(Y), "kind\n" + "\n".join(Y), ",".join(Y)])
def test_labels_without_names_go_in_order_and_say_so(second, save):
    with pytest.warns(UserWarning, match="in order, since b.csv names no samples"):
        found, y = datasets.read(save(UNLABELLED), label=str(save(second, "b.csv")))
    assert (found.tolist(), y.tolist()) == (X, [1, 0, 1, 0, 1])


NUMBERED = UNLABELLED.replace("\ns", "\n")
BY_NUMBER = SHUFFLED.replace("s", "")


def counted(text):
    """Add the column that pandas writes first."""
    return "\n".join(f"{i - 1 if i else ''},{row}" for i, row in enumerate(text.split()))


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        (NUMBERED.replace("sample", "patient"), "patient,kind\n" + BY_NUMBER, {}),
        (NUMBERED.replace("sample", "mouse"), "Mouse,kind\n" + BY_NUMBER, {}),
        (NUMBERED, "id,kind\n" + SHUFFLED.replace("s", "00"), {}),
        (UNLABELLED, "id,kind\n" + SHUFFLED, {"drop": "sample"}),
        (UNLABELLED, "id,size,kind\n" + SHUFFLED.replace(",", ",1,"), {}),
        (counted(NUMBERED), counted("animal,kind\n" + BY_NUMBER), {}),
        (counted(NUMBERED.replace("sample", "eid")), counted("animal,kind\n" + BY_NUMBER), {}),
        (counted(UNLABELLED), counted("id,kind\n" + SHUFFLED), {}),
        (counted(NUMBERED), counted("sample,kind\n" + BY_NUMBER), {}),
        (
            transposed(NUMBERED.replace("sample", "gene")),
            "x,kind\n" + BY_NUMBER,
            {"transpose": True},
        ),
    ],
)
def test_labels_are_joined_by_name(first, second, options, save):
    found, y = datasets.read(
        save(first), annotations=save(second, "b.csv"), label="kind", **options
    )
    assert (found.tolist(), y.tolist()) == (X, [1, 0, 1, 0, 1])


@pytest.mark.parametrize(("first", "second"), [(UNLABELLED, SHUFFLED), (NUMBERED, BY_NUMBER)])
@pytest.mark.parametrize("header", ["id,kind\n", "sample,kind\n"])
def test_a_counter_never_stands_in_for_a_name_that_is_missing(first, second, header, save):
    second = save(counted(header + second.replace("2,", "7,")), "b.csv")
    with pytest.raises(ValueError, match="no row for the samples"):
        datasets.read(save(counted(first)), annotations=second, label="kind")


def test_two_columns_that_could_name_the_samples_are_refused(save):
    second = save("cage,mouse,kind\n1,2,ill\n2,1,well\n3,3,ill\n4,5,well\n5,4,ill", "b.csv")
    with pytest.raises(ValueError, match="Any of the columns"):
        datasets.read(save(NUMBERED), annotations=second, label="kind")


GENES = {
    "two names": "gene_id,gene_name,a,b,c\ng1,AAA,1,2,3\ng2,BBB,4,5,6",
    "positions": "# a note\nGeneid,Chr,Start,End,Strand,Length,a,b,c\ng1,1,5,9,+,4,1,2,3\n"
    "g2,1,20,25,-,5,4,5,6",
    "calls": "Description,Accession,a,call,b,call,c,call\nx,g1,1,A,2,P,3,P\nx,g2,4,A,5,M,6,A",
    "entrez": "symbol,entrez,a,b,c\ng1,7157,1,2,3\ng2,4609,4,5,6",
    "names last": "a,b,c,symbol\n1,2,3,g1\n4,5,6,g2",
    "summaries": "gene,a,b,c\ng1,1,2,3\ng2,4,5,6\n__no_feature,90,80,70\nN_unmapped,9,8,7",
    "GCT": "#1.2\n2,3\nName,Description,a,b,c\ng1,na,1,2,3\ng2,na,4,5,6",
    "GEO": '!Series_title,"x"\n\n!series_matrix_table_begin\n"ID_REF","a","b","c"\n"g1",1,2,3\n'
    '"g2",4,5,6\n!series_matrix_table_end',
    "dropped": "gene,a,quality,b,c\ng1,1,0.5,2,3\ng2,4,0.7,5,6",
}


@pytest.mark.parametrize("name", GENES)
def test_what_describes_a_gene_is_no_sample(name, save):
    data = read_dataset(
        save(GENES[name].replace(",", "\t")),
        label=save("id,kind\nc,well\na,ill\nb,ill", "b.csv"),
        transpose=True,
        drop=["quality"] * (name == "dropped"),
    )
    assert (data.X.tolist(), data.features) == ([[1, 4], [2, 5], [3, 6]], ["g1", "g2"])
    assert data.target.labels.tolist() == ["ill", "ill", "well"]


def test_a_lone_column_of_numbers_before_the_labels_is_asked_about(save):
    with pytest.raises(ValueError, match="'locus' may describe the features"):
        datasets.read(
            save("gene,locus,GC,a,a,b,b\ng1,7,.4,1,2,3,4\ng2,9,.5,5,6,7,8"), transpose=True
        )


@pytest.mark.parametrize("gap", ["NA", "Undetermined"])
def test_a_failed_sample_is_not_left_out_unseen(gap, save):
    with pytest.raises(ValueError, match=r"missing value|'g1', 'g2' hold text|has 'Undetermined'"):
        datasets.read(save(f"gene,a,a,b,b\ng1,1,{gap},3,4\ng2,5,{gap},7,8"), transpose=True)


def test_a_gene_needs_no_name(save):
    found, _ = datasets.read(save("gene,a,a,b,b\ng1,1,2,3,4\n,50,6,71,9"), transpose=True)
    assert found[:, 1].tolist() == [50, 6, 71, 9]


def test_two_counters_are_an_order_and_say_so(save):
    second = save(counted("kind\n" + "\n".join(Y)), "b.csv")
    with pytest.warns(UserWarning, match="in order"):
        assert datasets.read(save(counted(UNLABELLED)), label=second)[1].tolist() == [1, 0, 1, 0, 1]


def test_a_parquet_range_names_the_samples(save, tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame(X, pd.RangeIndex(1, 6), ["a", "b"]).to_parquet(tmp_path / "a.parquet")
    second = save(counted("id,kind\n" + BY_NUMBER), "b.csv")
    assert datasets.read(tmp_path / "a.parquet", label=second)[1].tolist() == [1, 0, 1, 0, 1]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv.zip"])
def test_a_table_saved_by_pandas(suffix, save, tmp_path):
    pytest.importorskip({"xlsx": "openpyxl", "parquet": "pyarrow"}.get(suffix, "pandas"))
    frame = pd.read_csv(save(CLEAN), index_col=0)
    write = {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.get(suffix, frame.to_csv)
    write(tmp_path / f"b.{suffix}")
    data = read_dataset(tmp_path / f"b.{suffix}", label="kind", with_samples=True)
    assert (data.X.tolist(), data.target.labels.tolist(), data.samples[0]) == (X, Y, "s1")


def test_a_second_table_gives_labels_and_groups(save):
    second = save("id,site,kind\n" + SHUFFLED.replace(",", ",A,").replace("s4,A", "s4,B"), "b.csv")
    data = read_dataset(save(UNLABELLED), annotations=second, label="kind", groups="site")
    assert (data.X.tolist(), data.target.labels.tolist(), "".join(data.groups)) == (X, Y, "AAABA")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("\n".join(Y[:4]), "4 rows, for 5 samples"),
        ("id,kind\n" + SHUFFLED.replace("s2,well\n", ""), "no row for the samples 's2'"),
        ("id,kind\n" + SHUFFLED + "s1,well", "several rows for 's1'"),
    ],
)
def test_a_second_file_must_match(second, message, save):
    with pytest.raises(ValueError, match=f"b.csv: .*{message}"):
        datasets.read(save(UNLABELLED), label=save(second, "b.csv"))


REFUSED = {
    "The file is empty": "",
    "a header, but no rows": HEADER,
    "Line 6 does not have the table's 4": CLEAN[:-3],
    "Line 3 does not have the table's 4": CLEAN.replace("-1.25", "-1,25"),
    "quote is misplaced": CLEAN.replace(",5\n", ',"5\n'),
    "row of totals": CLEAN + "Total,,8.25,1218",
    "'gène' has a missing value .NaN. in row 1.*--missing": CLEAN.replace("0.5", "n/a"),
    "'size'.* has '1200%'": HEADER + ROWS.replace("\n", "%\n"),
    "no label in row 2": CLEAN.replace("s2,well", "s2,NA"),
    "'1,200' may or may not.*--decimal": "kind\tx\nill\t1,200\nwell\t3",
    "may or may not": EUROPEAN.replace("0,5", "0.5"),
    "'size' has infinity in row 2": CLEAN.replace(",3\n", ",1e999\n"),
    "'1.200' may or may not.*--decimal": "kind;x\nill;1.200\nwell;3",
    "not a table of UTF-8.*--encoding": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    "'sample' may be identifiers.*--drop.*--keep": CLEAN.replace("s2", "s1"),
    "'site' hold text.*--drop.*--one-hot": CLEAN.replace("s2", "s1").replace("sample", "site"),
    "no column 'kind'.*'sample', 'type'": CLEAN.replace("kind", "type"),
    "'ill', 'well', 'ill'.*--transpose": transposed("genes,41,52\n" + NAMELESS),
    "2 columns are named 'kind'.*position: 1, 2": CLEAN.replace("gène", "kind"),
    "continuous": "kind,x\n0.5,1\n1.5,2",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_doubtful_table_is_refused_with_its_cause(message, save):
    with pytest.raises(ValueError, match=message):
        datasets.read(save(REFUSED[message]), label="kind")


def test_no_sample_is_taken_for_a_title_or_a_header(save):
    with pytest.raises(ValueError, match=r"has a missing value \(NaN\) in row 1"):
        datasets.read(save("a,,,3\nb,2,3,4\na,2,3,4\nb,1,1,1"), label=0)
    with pytest.raises(ValueError, match="no column 'ill'"):
        datasets.read(save(CLEAN), label="ill")
    assert datasets.read(save(ROWS), label=1)[0].tolist() == X
    with pytest.raises(ValueError, match="first row may be a sample"):
        datasets.read(save("5.1,3.5,rare\n4.9,3,ill\n4.7,3.2,ill\n4.6,3.1,well"), label=-1)


def test_only_a_regular_file_is_read(tmp_path):
    with pytest.raises(ValueError, match="a folder or a pipe"):
        datasets.read(tmp_path)


def test_a_cut_archive_is_refused(save):
    with pytest.raises(ValueError, match="truncated"):
        datasets.read(save(gzip.compress(CLEAN.encode())[:-9], "a.csv.gz"), label="kind")


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.2), (".", 1200)])
def test_the_decimal_mark_may_be_given(decimal, value, save):
    assert datasets.read(save("label\tx\na\t1,200\nb\t3"), decimal=decimal)[0][0, 0] == value


def test_columns_of_text_are_dropped_or_encoded_on_request(save):
    file = save("label,x,sex,smokes\n1,5,F,TRUE\n0.0,6,M,FALSE\n1.0,7,F,FALSE")
    assert datasets.read(file, drop="sex")[0].tolist() == [[5, 1], [6, 0], [7, 0]]
    data = read_dataset(file, one_hot=True)
    assert (data.features, data.X[1].tolist()) == (["x", "sex=F", "sex=M", "smokes"], [6, 0, 1, 0])
    assert data.target.labels.tolist() == [1, 0, 1]


def test_words_that_differ_in_case_are_one_class_but_genotypes_are_not(save):
    with pytest.warns(UserWarning, match="'ILL' as 'ill'"):
        data = read_dataset(save(CLEAN.replace("s1,ill", "s1,ILL")), label="kind")
    assert data.target.labels.tolist() == Y
    assert datasets.read(save("label,x\nAA,1\nAa,2\naa,3"))[1].tolist() == [0, 1, 2]


def test_case_that_may_carry_meaning_is_asked_about(save):
    file = save("label,x\nAaBb,1\nAABB,2\nAaBb,3\nwild,4")
    with pytest.raises(ValueError, match=r"differ only in case.*match_case"):
        datasets.read(file)
    assert datasets.read(file, match_case=True)[1].tolist() == [1, 0, 1, 2]
    assert datasets.read(file, match_case=False)[1].tolist() == [1, 1, 1, 0]


def test_numbers_come_back_exactly(save):
    values = np.random.default_rng(0).normal(size=(6, 300)) * 10.0 ** np.arange(-150, 150)
    text = "\n".join(";".join(map(repr, [i % 2, *row])) for i, row in enumerate(values.tolist()))
    for spelling in text, text.replace(".", ","):
        assert (datasets.read(save(spelling), label=0)[0] == values).all()


def test_feature_names_in_the_last_column_are_not_read_as_a_sample(tmp_path):
    path = tmp_path / "genes.tsv"
    path.write_text(transposed(NAMELESS + "\ngenes,41,52"))
    with pytest.raises(ValueError, match="'genes' may describe the features"):
        datasets.read(path, transpose=True)
    X, _ = datasets.read(path, transpose=True, label=0)
    assert X[-1].tolist() == [41, 52]


FIRST_LINES = "kind;x;y\n" + "ill;1;2\nwell;3;4\n" * 600  # more than decide the layout


@pytest.mark.parametrize(
    ("last", "expected"),
    [("ill;0,5;1.200", [0.5, 1200]), ("ill;0.5;1.200", [0.5, 1.2]), ("ill;−2;1e3", [-2, 1000])],
)
def test_numbers_past_the_first_lines_may_be_written_otherwise(last, expected, save):
    found, _ = datasets.read(save(FIRST_LINES + last), label="kind")
    assert found[[0, -1]].tolist() == [[1, 2], expected]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("ill;1.200;5", "may or may not"),
        ("ill;1,200;5", "may or may not"),
        ("ill;five;5", "'x'.* row 1,201 of the data has 'five'"),
        ("\n\nill;5", "Line 1,204 does not"),
        ("ill;5;5;5", "Line 1,202 does not"),
    ],
)
def test_faults_past_the_first_lines_are_named(last, message, save):
    with pytest.raises(ValueError, match=message):
        datasets.read(save(FIRST_LINES + last), label="kind")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(encoding, save):
    text = "kind,x\n" + "ill,1.5\n" * 20_000 + "guéri,2"
    data = read_dataset(save(text.encode(encoding)), label="kind")
    assert data.target.classes.tolist() == ["guéri", "ill"]


def test_names_keep_their_zeros_and_all_their_digits(save):
    for names in ["007", "010", "7"], [f"1234567890123456789{i}" for i in range(3)]:
        text = "id,label,x\n" + "\n".join(f"{name},{i % 2},{i}" for i, name in enumerate(names))
        assert read_dataset(save(text), with_samples=True).samples.tolist() == names


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    ("missing", "rows", "columns"),
    [("drop_samples", [0, 1, 3, 4], [0, 1]), ("drop_features", range(5), [1])],
)
def test_gaps_cost_their_samples_or_their_features(missing, rows, columns, transpose, save):
    text = CLEAN.replace("ill,2", "ill,NA")
    file = save(transposed(text) if transpose else text)
    data = read_dataset(file, label="kind", transpose=transpose, missing=missing, with_samples=True)
    assert data.X.tolist() == np.array(X)[np.ix_(rows, columns)].tolist()
    assert data.target.labels.tolist() == [Y[i] for i in rows]
    assert data.samples.tolist() == [f"s{i + 1}" for i in rows]


def test_gaps_may_be_kept_and_unlabelled_samples_left_out(save):
    file = save(CLEAN.replace("ill,2", "ill,").replace("well,3", ",NA"))
    with pytest.raises(ValueError, match=r"no label in row 4.*drop_unlabelled"):
        datasets.read(file, label="kind", missing="keep")
    found, y = datasets.read(file, label="kind", missing="keep", drop_unlabelled=True)
    np.testing.assert_array_equal(found, [X[0], X[1], [np.nan, 4], X[4]])
    assert y.tolist() == [1, 0, 1, 1]
    with pytest.raises(ValueError, match="missing must be one of"):
        datasets.read(file, label="kind", missing="mean")
    with pytest.raises(ValueError, match="leaves nothing"):
        datasets.read(save("label,x\na,NA\nb,1\na,2"), missing="drop_features")


@pytest.mark.parametrize("shape", [(3000, 40), (12, 70_000)])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_table_of_many_blocks_comes_back_exactly(shape, transpose, save):
    values = np.random.default_rng(0).integers(1000, size=shape) / 8
    rows = [["sample", "kind", *(f"g{j}" for j in range(shape[1]))]]
    rows += [[f"s{i}", str(i % 2), *map(str, row)] for i, row in enumerate(values.tolist())]
    text = "\n".join(map(",".join, zip(*rows, strict=True) if transpose else rows))
    data = read_dataset(save(text), label="kind", transpose=transpose)
    assert (values == data.X).all() and (data.target.codes == np.arange(shape[0]) % 2).all()


def test_a_parquet_index_is_never_a_feature(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(X, pd.Index([5, 3, 9, 1, 2], name="mouse"), ["a", "b"]).assign(label=Y)
    frame.to_parquet(tmp_path / "a.parquet")
    found, y = datasets.read(tmp_path / "a.parquet", as_frame=True)
    assert (found.to_numpy().tolist(), y.tolist(), y.index[0]) == (X, Y, "5")


def lines(text):
    return text.replace(" / ", "\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'id;note;a;label / s1;"big;1;x / s2;ok;2;y / s3;5";3;y / s4;ok;4;x',
            "misplaced: line 2 leaves it open",
        ),
        ("id,a,label / s1,1,0 / s2,2,1 / s3,3,1 / s4,4,0 / Summe,10,2", "row of totals"),
        ("id,a,label / s1,1,0 / s2,2,1 / s3,3,1 / -,2,0.6666666666666666", "continuous"),
        ("id,a,b,label / s1,1,tensor(0.5),x / s2,2,tensor(1.5),y", "'b' needs a plain"),
        ("a,b,label / 1,CHF 3003.06,x / 2,CHF 12.50,y", "'b' needs a plain"),
        ("a,label / 1,x / 2,y / 3,#NV", "no label in row 3"),
        ("a\tlabel / 1.234\tx / 999\ty / 2.100\ty", "'1.234' may or may not"),
        ("a,b,label / 1,true,x / 2,,y / 3,false,y", "'b' has a missing value"),
    ],
)
def test_what_would_be_misread_is_refused(text, message, save):
    with pytest.raises(ValueError, match=message):
        datasets.read(save(lines(text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b label / 1,5 2,5 x / 2,5 3,5 y", [[1.5, 2.5], [2.5, 3.5]]),
        ("a\tlabel / 1.234\tx / 2.100\ty", [[1.234], [2.1]]),
        (",a,label / 0,5,x / 1,6,y / 0,7,x", [[5], [6], [7]]),
        ("name,a,label / run 1.5,5,x / run 2.5,6,y", [[5], [6]]),
        ("a,b,label / 1,1,x / 1,2,y / 1,1,x / 3,4,y", [[1, 1], [1, 2], [1, 1], [3, 4]]),
        ('a,label,note / 1,x,"one, two / three" / 2,y,none', [[1], [2]]),
    ],
)
def test_what_only_looks_doubtful_is_read(text, expected, save):
    assert datasets.read(save(lines(text)))[0].tolist() == expected


ROW = np.arange(30)
SHUFFLE = np.random.default_rng(0).permutation(30)


@pytest.mark.parametrize(
    ("header", "numbers", "role"),
    [
        ("X", ROW[::-1], "identifier"),
        ("X", np.delete(np.arange(31), 7), "identifier"),
        ("X", 2 * ROW, "identifier"),
        ("X", 3 * ROW, "in doubt"),
        ("No", ROW + 1, "identifier"),
        ("Index", SHUFFLE % 10, "feature"),
        ("Subject No.", 977 * ROW, "identifier"),
        ("SK_ID_CURR", 977 * ROW, "identifier"),
        ("ID_code", 977 * ROW, "identifier"),
        ("PATIENT_NUM", 977 * ROW, "identifier"),
        ("customer_number", 977 * ROW, "identifier"),
        ("eid", 977 * ROW, "identifier"),
        ("eid", ROW % 26, "in doubt"),
        ("has_id", ROW % 2, "feature"),
        ("pipe ID", SHUFFLE / 7, "feature"),
        ("sample", SHUFFLE / 7, "in doubt"),
        ("Uric Acid", 977 * ROW, "feature"),
        ("Copy Number", 977 * ROW, "in doubt"),
        ("Copy Number", SHUFFLE % 5, "feature"),
        ("dose", SHUFFLE + 1, "feature"),
        ("dose", ROW + 1, "in doubt"),
        ("week", ROW % 25, "feature"),
        ("age", ROW + 5, "feature"),
    ],
)
def test_a_column_is_left_out_if_its_header_and_its_values_say_so(header, numbers, role, save):
    rows = "".join(f"{number},{i % 2},{i % 7}\n" for i, number in enumerate(numbers))
    file = save(f"{header},label,z\n{rows}")
    if role == "identifier":
        with pytest.warns(UserWarning, match=f"{header!r} is left out as an identifier"):
            assert read_dataset(file).features == ["z"]
    elif role == "in doubt":
        with pytest.raises(ValueError, match="may be identifiers"):
            read_dataset(file)
    else:
        assert read_dataset(file).features == [header, "z"]
    assert datasets.read(file, keep=header)[0][:, 0].tolist() == numbers.tolist()
    assert read_dataset(file, drop=[header]).features == ["z"]


@pytest.mark.parametrize(
    "header", [400.5 + np.arange(10), 400.5 - np.arange(10), 977 * np.arange(10) % 31]
)
def test_a_header_of_wavelengths_or_of_serials(header, save):
    values = np.random.default_rng(0).random((4, 10))
    text = "\n".join(",".join(map(str, row)) for row in [header, *values])
    with pytest.warns(UserWarning, match="in order"):
        assert len(datasets.read(save(text), label=save("a\nb\na\nb", "b.csv"))[0]) == 4


@pytest.mark.parametrize(
    "text", ["0,7157,672 / 1,.5,.2 / 0,.1,.7 / 1,.9,.3", "400,450,500 / 1,9,4 / 0,8,2 / 1,3,2"]
)
def test_a_short_header_of_numbers_is_asked_about(text, save):
    file = save(lines(text))
    with pytest.raises(ValueError, match="header=True"):
        datasets.read(file, label=0)
    assert len(datasets.read(file, label=0, header=True)[0]) == 3
    assert len(datasets.read(file, label=0, header=False)[0]) == 4


def test_an_empty_column_is_left_out_with_a_warning(save):
    with pytest.warns(UserWarning, match="'dose' is empty"):
        assert read_dataset(save("a,dose,label\n1,,x\n2,,y")).features == ["a"]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            "id,sample,a / 1,s1,1.5 / 2,s2,2.5 / 3,s3,3.5",
            "id,name,label / 1,s3,hi / 2,s1,lo / 3,s2,lo",
            "they disagree",
        ),
        (",a / 2,2.5 / 0,0.5 / 1,1.5", ",label / 0,hi / 1,lo / 2,hi", "numbered in order"),
        (",a / 0,2.5 / 1,0.5 / 2,1.5", ",label / 2,hi / 0,lo / 1,hi", "numbered in order"),
        (
            "patient,visit,a / p1,pre,1.5 / p1,post,2.5 / p2,pre,3.5 / p2,post,4.5",
            "patient,visit,label / p2,pre,hi / p2,post,hi / p1,pre,lo / p1,post,lo",
            "'patient' is in another order",
        ),
        (
            "sample,a / s1,1.5 / s2,2.5 / s3,3.5 / s3,4.5",
            "name,label / s3,hi / s4,hi / s1,lo / s2,lo",
            "'name' is in another order",
        ),
        ("age,a / 34,1.5 / 61,2.5 / 47,3.5", "label,age / hi,61 / lo,34 / lo,47", "another order"),
        ("a / 1.5 / 2.5 / 3.5", "0 / 1 / 0 / 1", "first line is a header"),
    ],
)
def test_a_join_that_could_be_wrong_is_refused(first, second, message, save):
    with pytest.raises(ValueError, match=message):
        datasets.read(save(lines(first)), label=save(lines(second), "b.csv"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a,b,animal / 1.5,0,7 / 2.5,0,3 / 3.5,1,9", "mouse,label / 9,hi / 7,lo / 3,lo"),
        ("sample,a,b / s1,1.5,0 / s2,2.5,0 / s3,3.5,1", "sample,s3,s1,s2 / label,hi,lo,lo"),
        (
            "sample,a,b / s1,1.5,0 / s0,9,9 / s2,2.5,0 / s3,3.5,1",
            "id,label / s3,hi / s1,lo / s2,lo",
        ),
    ],
)
def test_other_ways_to_name_the_samples(first, second, save):
    labels = save(lines(second), "b.csv")
    data = read_dataset(save(lines(first)), label=labels, drop_unlabelled=True)
    assert data.X.tolist() == [[1.5, 0], [2.5, 0], [3.5, 1]]
    assert data.target.labels.tolist() == ["lo", "lo", "hi"]


@pytest.mark.parametrize(
    ("first", "names", "transpose"),
    [
        ("a,b,c / 1.5,2.5,3.5 / 0,0,1", "abc", True),
        ("gene,1.1,1.2,2.1 / g1,1.5,2.5,3.5 / g2,0,0,1", ["1.1", "1.2", "2.1"], True),
        ("sample,a,b / 1.1,1.5,0 / 1.2,2.5,0 / 2.1,3.5,1", ["1.1", "1.2", "2.1"], False),
        ("id,a,b / 1E1,1.5,0 / 2E1,2.5,0 / 1E2,3.5,1", ["1E1", "2E1", "1E2"], False),
    ],
)
def test_samples_among_numbers(first, names, transpose, save):
    labels = save("sample,label\n{2},hi\n{0},lo\n{1},lo".format(*names), "b.csv")
    data = read_dataset(save(lines(first)), label=labels, transpose=transpose)
    assert data.X.tolist() == [[1.5, 0], [2.5, 0], [3.5, 1]]
    assert data.target.labels.tolist() == ["lo", "lo", "hi"]


def test_a_first_sample_of_counts_is_not_lost_as_the_names(save):
    labels = save(lines("sample,label / a,lo / b,lo / c,hi"), "b.csv")
    with pytest.raises(ValueError, match=r"samples 'a'.*taken for the features' names"):
        datasets.read(save(lines("a,b,c / 176,5,0 / 88,3,3")), label=labels, transpose=True)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("day,a / 1,.5 / 2,.7 / 3,.2", "label,run / lo,3 / lo,1 / hi,2"),
        ("x,a / 1,.5 / 2,.7 / 3,.2", "label,run / lo,3 / lo,1 / hi,2"),
        ("age,a / 1,.5 / 2,.7 / 3,.2", "label,age / lo,1 / lo,2 / hi,3"),
    ],
)
def test_numbers_that_name_nothing_are_not_joined(first, second, save):
    with pytest.warns(UserWarning, match="in order"):
        data = read_dataset(save(lines(first)), label=save(lines(second), "b.csv"))
    assert (data.X[:, 0].tolist(), data.target.labels.tolist()) == ([1, 2, 3], ["lo", "lo", "hi"])


@pytest.mark.parametrize(("n_numbers", "describes"), [(2, True), (3, False)])
def test_a_column_of_names_may_hold_a_few_numbers(n_numbers, describes, save):
    names = [*range(45_000, 45_000 + n_numbers), *(f"A{i}" for i in range(20 - n_numbers))]
    rows = [f"g{i},{name},{i},2,3,4" for i, name in enumerate(names)]
    file = save("\n".join(["gene,alias,a,a,b,b", *rows]))
    if describes:
        assert datasets.read(file, transpose=True)[0].shape == (4, 20)
    else:
        with pytest.raises(ValueError, match="'alias' may describe the features"):
            datasets.read(file, transpose=True)


@pytest.mark.parametrize("first", [2**53 - 4, 2**53])
def test_a_parquet_files_long_names_keep_their_digits(first, tmp_path):
    pytest.importorskip("pyarrow")
    names = [first + i for i in range(3)]
    frame = pd.DataFrame({"id": names, "x": [0.5, 1.5, 2.5], "label": ["a", "b", "a"]})
    frame.to_parquet(tmp_path / "a.parquet")
    data = read_dataset(tmp_path / "a.parquet", with_samples=True)
    assert data.samples.tolist() == list(map(str, names))


@pytest.mark.parametrize(("n_notes", "is_read"), [(20, True), (50, False)])
def test_a_table_must_start_near_the_top(n_notes, is_read, save):
    file = save("a note\n" * n_notes + "label,x,z\n" + "a,1,2\nb,3,4\n" * 30)
    if is_read:
        assert datasets.read(file)[0].shape == (60, 2)
    else:
        with pytest.raises(ValueError, match="Line"):
            datasets.read(file)


@pytest.mark.parametrize(
    ("name", "options", "features"),
    [
        ("second_id.csv", {}, ["x"]),
        ("repeated_id.csv", {"one_hot": True}, "'id' may be identifiers"),
        ("no_header_id.data", {"label": -1}, "'0' may be identifiers"),
        ("no_header_counter.data", {"label": -1}, ["1", "2", "3"]),
        ("category_codes.parquet", {}, "hold text or categories"),
        ("category_codes.parquet", {"one_hot": True}, 5),
        ("banded_text.csv", {"one_hot": True}, 5),
        ("digit_among_letters.csv", {"one_hot": True}, 4),
        ("table.pq", {"drop": ["colour"]}, 1),
    ],
)
def test_small_files_of_users(name, options, features, data_file):
    file = data_file(f"small_files/{name}")
    if isinstance(features, str):
        with pytest.raises(ValueError, match=features):
            read_dataset(file, **options)
    else:
        found = read_dataset(file, **options).features
        assert features in (found, len(found))


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl"])
def test_a_typed_number_is_never_read_as_text(suffix, decimal, tmp_path):
    frame = pd.DataFrame({"a": [1.125, 2.125, 3], "b": ["1,5", "2,5", "3"], "label": list("pqp")})
    path = tmp_path / f"a.{suffix}"
    if suffix == "xlsx":
        frame.assign(b=["1,5", 2.5, 3]).to_excel(path, index=False)
    elif suffix == "parquet":
        pytest.importorskip("pyarrow")
        frame.assign(a=frame.a.map("{:.3f}".format).map(Decimal)).to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=True)
    assert datasets.read(path, decimal=decimal)[0].tolist() == [[1.125, 1.5], [2.125, 2.5], [3, 3]]


@pytest.mark.parametrize("shift", range(4))
def test_an_accent_may_straddle_any_block(shift, save):
    start = "kind,x\n" + "ill,1.5\n" * 8190
    text = start + "g" * (65_534 + shift - len(start)) + "é,2"
    assert read_dataset(save(text), label="kind").target.classes[0].endswith("gé")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GENES["GCT"].rpartition("\n")[0], "declares 2 rows, but has 1"),
        (GENES["GEO"].rpartition("\n")[0], "cut short"),
        (GENES["GCT"].replace("1.2", "1.3"), "GCT 1.3"),
    ],
)
def test_a_matrix_of_genes_must_be_whole(text, message, save):
    with pytest.raises(ValueError, match=message):
        datasets.read(save(text.replace(",", "\t")), transpose=True)


@pytest.mark.parametrize("cells", [("12:30", "13:45"), ("chr1:5", "chr2:7")])
def test_a_colon_does_not_make_a_table_libsvm(cells, save):
    file = save("label\tat\tx\n1\t{}\t5\n0\t{}\t6\n".format(*cells), "a.tsv")
    assert datasets.read(file)[0].tolist() == [[5], [6]]


@pytest.mark.parametrize("seed", range(20))
def test_a_missing_value_changes_no_other_cell(seed, save):
    random = np.random.default_rng(seed)
    values = random.normal(size=(30, 4)) * 10.0 ** random.integers(-9, 9, 4)
    values[random.integers(30), random.integers(4)] = np.nan
    frame = pd.DataFrame(values, columns=list("abcd")).assign(label=["p, q. r", "s"] * 15)
    sep, decimal = [(",", "."), (";", ","), ("\t", ","), (" ", "."), (",", ",")][seed % 5]
    text = frame.to_csv(sep=sep, decimal=decimal, na_rep="NA", index=False)
    found, y = datasets.read(save(text), missing="keep", as_frame=True)
    np.testing.assert_array_equal(found, values)
    assert y.tolist() == frame.label.tolist()


@pytest.mark.parametrize("cell", ["NA", "", " n/A", "1_2"])
def test_an_odd_cell_far_down_a_column_of_numbers(cell, save):
    rows = "".join(f"{i}.5,{i % 7}.5,a_{i % 2}\n" for i in range(5000))
    path = save(f"a,b,label\n{rows}1.5,{cell},a_0\n")
    if cell == "1_2":
        with pytest.raises(ValueError, match="row 5,001 of the data has '1_2'"):
            datasets.read(path)
        return
    X, y = datasets.read(path, missing="keep", as_frame=True)
    assert np.argwhere(X.isna().to_numpy()).tolist() == [[5000, 1]]
    assert set(y) == {"a_0", "a_1"}


def test_the_features_can_be_written_to(save):
    assert datasets.read(save("a,b,label\n1.5,2,0\n2.5,3,1\n"))[0].flags.writeable


def test_the_features_are_held_in_memory_once(save):
    path = save("a," * 50 + "label\n" + ("1.5," * 50 + "0\n" + "2.5," * 50 + "1\n") * 10_000)
    least = peak_bytes(lambda: np.loadtxt(path, delimiter=",", skiprows=1))
    assert peak_bytes(lambda: datasets.read(path)) < 1.4 * least


@pytest.mark.parametrize("lines", [True, False])
def test_json_records_as_lines_or_as_an_array(lines, save):
    frame = pd.DataFrame({"a": [0.1, 2.5, 3.0], "label": ["x", "y", "x"]})
    path = save(frame.to_json(orient="records", lines=lines), "table.json")
    X, y = datasets.read(path, as_frame=True)
    pd.testing.assert_frame_equal(X.assign(label=y), frame, check_dtype=False)


def test_json_keeps_every_digit_and_takes_no_number_for_a_date(save):
    numbers = np.random.default_rng(0).normal(size=20).tolist()
    records = [{"x": x, "date": 1.6e9 + k % 3, "label": k % 2} for k, x in enumerate(numbers)]
    X, _ = datasets.read(save("\n\n".join(map(json.dumps, records)), "table.jsonl"))
    assert X.tolist() == [[record["x"], record["date"]] for record in records]


def test_an_untidy_table_keeps_every_digit(save):
    numbers = np.random.default_rng(0).normal(size=200).tolist()
    rows = [f'{x!r},{k % 2},"two\nlines"' for k, x in enumerate(numbers)]
    X, _ = datasets.read(save("\n".join(["x,label,note", *rows])))
    assert X[:, 0].tolist() == numbers


def with_column(header, numbers, place=0):
    frame = pd.DataFrame({"a": np.arange(40) / 7, "label": np.arange(40) // 20})
    frame.insert(place, header, numbers)
    return frame.to_csv(index=False)


@pytest.mark.parametrize("header", ["identifier", "ID#", "Patient #", "IDNO", "respondent"])
@pytest.mark.parametrize("place", [0, 1])
def test_more_headers_that_name_an_identifier(header, place, save):
    with pytest.warns(UserWarning, match="left out as an identifier"):
        X, _ = datasets.read(save(with_column(header, 1001 + np.arange(40), place)))
    assert X.shape == (40, 1)


@pytest.mark.parametrize("header", ["EmployeeNumber", "PASSENGERID", "studyid", "idx", "index"])
def test_more_headers_that_are_asked_about(header, save):
    with pytest.raises(ValueError, match="may be identifiers"):
        datasets.read(save(with_column(header, 1001 + np.arange(40) % 38, 1)))


@pytest.mark.parametrize(
    "text",
    [
        "a;b;label\n23 752,38;1;x\n1 000,5;2;y\n9,25;3;x\n",
        "# a b label\n23752.38 1 x\n1000.5 2 y\n9.25 3 x\n",
        "\ufeffa,b,label\n23752.38,1,x\n\ufeffa,b,label\n1000.5,2,y\n9.25,3,x\n",
        f"note,a,b,label\n{'word ' * 40_000},23752.38,1,x\np,1000.5,2,y\nq,9.25,3,x\n",
    ],
    ids=["spaces group thousands", "savetxt", "concatenated with marks", "a long cell"],
)
def test_more_ways_of_saving(text, save):
    X, y = datasets.read(save(text), as_frame=True)
    assert X.to_dict("list") == {"a": [23752.38, 1000.5, 9.25], "b": [1, 2, 3]}
    assert y.tolist() == ["x", "y", "x"]


@pytest.mark.parametrize("header", ["label,a", "label, a", "\ufefflabel,a", '\ufeff"label","a"'])
def test_a_second_header_in_another_order_is_refused(header, save):
    with pytest.raises(ValueError, match="Row 3 of the data is a second header"):
        datasets.read(save(f"a,label\nx,y\ny,y\n{header}\nx,x\n"), one_hot=True)


def test_genes_are_not_named_by_their_row_numbers(save):
    path = save(",gene,T,T,B,B\n0,CD4,5,6,0,1\n1,CD19,0,1,9,8\n")
    assert datasets.read(path, transpose=True, as_frame=True)[0].columns.tolist() == ["CD4", "CD19"]


def test_a_duration_is_a_feature(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"wait": pd.to_timedelta([1500, 20, 3], "ms"), "label": [0, 1, 0]})
    frame.to_parquet(tmp_path / "a.parquet")
    assert datasets.read(tmp_path / "a.parquet")[0].tolist() == [[1.5], [0.02], [0.003]]
