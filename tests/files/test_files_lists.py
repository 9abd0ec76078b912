import json
from xml.etree import ElementTree

import numpy as np
import pytest

TWO = [(12, 40, 1, 1), (1277, 3, 1, 1)]


@pytest.fixture
def saved(tmp_path):
    def save(text, options="", encoding="utf-8"):
        (tmp_path / "list").write_bytes(text.encode(encoding))
        return f"{tmp_path}/list{options}"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "12 40\n1277 3",
        "  12\t40  \r\n\r\n1277\t3\r\n\x1a",
        "12,40\r1277,3\r",
        "12; 40;\n;;\n1277 ;3;\n",
        '"12","40"\n"1,277","3"\n',
        "(12, 40)\n[1277, 3],\n",
        "[[12, 40],\n [1277, 3]]",
        "12.0 40.0\n1.277e+03 3.000000000000000000e+00\n",
        "12,0;40,0\n1277,00;3,00\n",
        "12\u00a040\n+1277 0003\n",
        "x=12 y=40\ny: 3, x: 1277\n",
        "hot pixel at 12, 40\nrow 3 col1277 (blinks)\n",
        "12 40 # 3 4\n// 5 6\n% 7 8\n1277,3,noisy since May 2024\n",
        "Bad pixels of panel 7\nMeasured 2024-05-01\n=====\n12 40\n1277 3\n",
        "Bad pixels 2048 x 2048\n12 40\n1277 3\n",
        "2024-05-01 survey\n\nx,y\n12,40\n1277,3\n",
        "x,y\n12 40\nx,y\n1277;3\n",
        "row,col\n40,12\n3,1277\n",
        "sep=;\nRow Index;Column (px);\n40;12;\n3;1277;\n",
        "# row col\n40 12\n3 1277\n",
        "Defects (row, column)\n40 12\n3 1277\n",
        "# bad rows, columns and pixels\n12 40\n1277 3\n",
        "Row, column and pixel defects\n12 40\n1277 3\n",
        "# id y x\n1 40 12\n2 3 1277\n",
        "#,y,x\n1,40,12\n2,3,1277\n",
        ",x,y\n0,12,40\n1,1277,3\n",
        'note,pixel_x,pixel_y,gain\n"dead, since\n2024",12,40,0.1\nlot #4,1277,3,\n',
        "| y | x |\n|---|---|\n| 40 | 12 |\n| 3 | 1277 |\n",
        "  id   X     Y\n   1   12    40\n   2   1277  3 # new\n",
        "```\n\uff11\uff12\uff0c40\n1277,3\n```\n",
        "PixelX,PixelY\n12,40\n1277,3\n",
        "ID,BadRow,BadCol\n1,40,12\n2,3,1277\n",
        "x,y,Defect type\n12,40,hot\n1277,3,dead\n",
        "# 1-based coordinates\n13 41\n1278 4\n",
        "One-indexed\n13 41\n1278 4\n",
        "13 41\n1278 4\n// counted from 1",
        "# indices start at one\n13 41\n1278 4\n",
        "row (1-based);col (1-based)\n41;13\n4;1278\n",
        "# base=1\n13 41\n1278 4\n",
        "# from MATLAB, but zero-based\n12 40\n1277 3\n",
        "# panel 1, based on 1 flat\n12 40\n1277 3\n",
        "# 1-relative\n13 41\n1278 4\n",
        "# gain below 1 relative to dark.fits\n12 40\n1277 3\n",
        "# one per line: x/y (column/row)\n12 40\n1277 3\n",
        "# first column x, second column y\n12 40\n1277 3\n",
        "# rows, cols\nx,y\n12,40\n1277,3\n",
        "# rows, cols\nrow 40 col 12\nx=1277 y=3\n",
        "id,x,y\n1,12,40\n# 2,5,6\n3,1277,3\n",
        "x,y\n12,40\n#5,6\n1277,3\n",
    ],
)
def test_spellings(read, saved, text):
    assert read.rects(saved(text)) == TWO


ACCENTED = "Défauts\r\nx\ty\r\n12\t40\r\n1\u20133\t3\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_encodings_that_a_mark_declares(read, saved, encoding):
    assert read.rects(saved("\ufeff" + ACCENTED, encoding=encoding)) == [TWO[0], (1, 3, 3, 1)]


@pytest.mark.parametrize("encoding", ["utf-16le", "utf-16be", "utf-32", "windows-1252", "gb18030"])
def test_other_encodings_have_to_be_named(read, saved, encoding):
    cause = read.refusal(saved(ACCENTED, encoding=encoding), role="map")
    assert "UTF-8, or UTF-16 with a byte-order mark" in cause
    assert ",encoding=" in cause
    assert read.rects(saved(ACCENTED, f",encoding={encoding}", encoding)) == [TWO[0], (1, 3, 3, 1)]
    assert "'morse' is unknown" in read.refusal(saved("1 2", ",encoding=morse"), role="map")


@pytest.mark.parametrize(
    ("text", "rects"),
    [
        ("row 7", [(0, 7, 0, 1)]),
        ("Dead Column: 7", [(7, 0, 1, 0)]),
        ("* 7\n7 all", [(0, 7, 0, 1), (7, 0, 1, 0)]),
        ("rows 3, 7-9 and 11", [(0, 3, 0, 1), (0, 7, 0, 3), (0, 11, 0, 1)]),
        ("cols 7 to 9", [(7, 0, 3, 0)]),
        ("column 1277 rows 0..999", [(1277, 0, 1, 1000)]),
        ("column 1277 0 - 999", [(1277, 0, 1, 1000)]),
        ("10-12, 20\u201329", [(10, 20, 3, 10)]),
        ("x,y,width,height\n1,2,3,4\n5,6,,", [(1, 2, 3, 4), (5, 6, 1, 1)]),
        ("col,row start,row end\n7,10,19", [(7, 10, 1, 10)]),
        ("xmin,ymin,xmax,ymax\n1,2,3,5", [(1, 2, 3, 4)]),
        ("Bad rows:\n3\n5\nBad columns:\n7", [(0, 3, 0, 1), (0, 5, 0, 1), (7, 0, 1, 0)]),
        ("row,col\n1,2\ncolumn 9\n4,*", [(2, 1, 1, 1), (9, 0, 1, 0), (0, 4, 0, 1)]),
        ("16383 16383", [(16383, 16383, 1, 1)]),
        ("x,y\n", []),
        ("# none so far\n", []),
    ],
)
def test_lines_and_spans(read, saved, text, rects):
    assert read.rects(saved(text)) == rects


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2\n3\n", "line 2 (3): expected 'X Y'"),
        ("3\n1 2\n", "line 1"),
        ("1 2\nl2 40\n", "line 2"),
        ("colum 40\n1 2\n", "line 1"),
        ("1 2 3 4", "add a header"),
        ("x0,y0,x1,y1\n1,2,3,5", "add a header"),
        ("NaN,40\n1,2", "line 1"),
        ("about 12,40\n1,2", "put # before a title"),
        ("x,y\n#DIV/0!,40\n1,2", "field 1 is '#DIV/0!'"),
        ("1,2\n#N/A,40", "line 2"),
        ('// panel 7\n{"Bad pixels": []}', "JSON"),
        ("1 2\n3 -4", "y is -4"),
        ("16384 0", "x is 16384, expected 0 to 16383"),
        ("1.5 2", "'1.5' is unclear"),
        ("2.000 5", "'2.000' is unclear"),
        ("0x10 5", "'0x10' is unclear"),
        ("row 10:20", "both ends"),
        ("row 20-10", "backwards"),
        ("column 7 9", "columns 7, 9"),
        ("row 7 or 9", "'or' stands between numbers"),
        ("* *", "whole frame"),
        ("x,y\n1,\n", "field 2 is empty"),
        ("x,y\n1,277,3\n", "more numbers"),
        ("id,x,y\n1,2,n/a\n", "field 3 is 'n/a'"),
        ("x,y,x\n1,2,3\n", "add a header"),
        ("x,y,gain\n1,2,3\n1,2,3,4", "line 3"),
        ("x,y,length\n55,0,100", "column 'length' is not understood"),
        ("Radius;X;Y\n3;55;9", "column 'Radius'"),
        ("x,y,enabled\n1,2,no", "column 'enabled'"),
        ("# x y size\n55 0 3", "column 'size'"),
        ("x,y,type\n1,2,hot\n55,0,Column", "line 3 (55,0,Column): the kind 'Column'"),
        ("x,y,class\n1,2,3", "the kind '3'"),
        ("0,1\n12,40\n3,7\n", "pandas"),
        ("0;1\r\n12;40\r\n", "pandas"),
        (",0,1\n0,12,40\n", "add a header"),
        ("# the top left pixel is (1, 1)\n13 41", "',base=0' or ',base=1'"),
        ("% exported from MATLAB\n13 41", "base=1"),
        ("# list valid starting from 1 March 2026\n12 40", "from 0 or from 1 (# list valid"),
        ("# in use starting from 1/3/2026\n12 40", "base=1"),
        ("# pixels with counts from 1 to 5 in the flat\n12 40", "base=1"),
        ("# columns 1..64, rows 1..48\n13 41", "base=1"),
        ("# FITS convention\n13 41", "base=1"),
        ("id,x,y\n#1,12,40\n#2,3,7\n", "line 2 (#1,12,40): this may be a row or a comment"),
        ('id,x,y\n"#1",12,40\n', "a row or a comment"),
        ("# id x y\n#1 12 40\n", "a row or a comment"),
        ("# not 1-based\n13 41", "base=1"),
        ("# 1-based in the manual, 0-based here\n13 41", "base=1"),
        ("0 0 0 0 1\n0 0 1 0\n", "row 2 of the matrix"),
        ("n/a,0,0,0,1\n0,0,0,0,1\n", "line 2"),
        ("0,0,0,0,1\n#REF!,0,0,0,1\n", "row 2 of the matrix"),
        ("0,0,0,0,1\n0,0,,0,1\n", "row 2 of the matrix"),
        ("0 0 0 0 1\n0 0 2 0 0\n", "row 2 of the matrix"),
        ("Zeile;Spalte\n1;2\n", "order="),
        ("Dear all,\nno list today.\n", "no line lists a pixel"),
        ("1 2" + " " * 9000, "at most 8191 bytes"),
        ("1 2\n\0\0\0", "this is no text"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_unclear_is_refused(read, saved, text, cause):
    assert cause in read.refusal(saved(text), role="map")


@pytest.mark.parametrize(
    "line",
    [
        "# row/col",
        "Y/X",
        "# rows, cols",
        "# Y [px], X [px]",
        "# y_pos x_pos",
        "# y, x pixel coordinates",
        "# line, column",
        "# row first, then column",
        "# first column y, second column x",
        "# columns: Y/X",
        "# order=yx",
        "# r c",
        "# Zeile Spalte",
    ],
)
def test_a_hint_that_y_comes_first_needs_the_order(read, saved, line):
    text = f"{line}\n40 12\n3 1277\n"
    assert "',order=yx'" in read.refusal(saved(text), role="map")
    assert read.rects(saved(text, ",order=yx")) == TWO


def test_options(read, saved):
    assert read.rects(saved("41 13\n4 1278", ",order=yx,base=1")) == TWO
    assert read.rects(saved("Zeile;Spalte\n40;12\n3;1277", ",order=yx")) == TWO
    assert read.rects(saved("# 1-based\n12 40\n1277 3", ",base=0")) == TWO
    assert read.rects(saved("x,y,size\n12,40,2\n1277,3,2", ",force")) == TWO
    assert read.rects(saved("x,y\n0,1\n2,3")) == [(0, 1, 1, 1), (2, 3, 1, 1)]
    assert "expected 1 to 16384" in read.refusal(saved("0 5", ",base=1"), role="map")
    assert "against the option" in read.refusal(saved("x,y\n1,2", ",order=yx"), role="map")
    assert "size=" in read.refusal(saved("1 2", ",invert"), role="map")
    assert "x 4, y 2, outside 4 x 3" in read.refusal(saved("4 2", ",size=4x3"), role="map")
    assert read.map(saved("1-3 *", ",size=4x2,invert")).tolist() == [[1, 0, 0, 0]] * 2


@pytest.mark.parametrize("options", [{}, {"delimiter": ",", "fmt": "%.1f"}, {"fmt": "%5d"}])
def test_savetxt(read, noise, tmp_path, options):
    bad = noise("?")
    np.savetxt(tmp_path / "a.txt", np.argwhere(bad), header="row col", **options)
    np.testing.assert_array_equal(read.map(f"{tmp_path}/a.txt,size=53x37"), bad)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fmt": "%d", "delimiter": ",", "header": "Bad pixels of panel 7", "comments": ""},
        {"fmt": "%.2f", "delimiter": "\t", "header": "1 is bad", "encoding": "utf-16"},
        {"fmt": '"%d,0"', "delimiter": ";", "newline": ";\r\n"},
    ],
)
def test_a_matrix(read, noise, tmp_path, options):
    bad = noise("?", (7, 3000))
    np.savetxt(tmp_path / "a.txt", bad, **options)
    np.testing.assert_array_equal(read.map(tmp_path / "a.txt"), bad)
    np.savetxt(tmp_path / "a.txt", ~bad, **options)
    assert "add ',invert'" in read.refusal(tmp_path / "a.txt", role="map")
    np.testing.assert_array_equal(read.map(f"{tmp_path}/a.txt,invert"), bad)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_areadetector(read, saved, encoding):
    entries = [{"Pixel": [12, 40], "Median": [1, 1]}, {"Pixel": [1277.0, 3], "Set": 0}]
    assert read.rects(saved(json.dumps({"Bad pixels": entries}), encoding=encoding)) == TWO


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"Bad pixels": [{"Pixel": [1, 2]}, {"Pixel": [1]}]}', "entry 2"),
        ('{"Bad pixels": [{"Pixel": [1, 2.5]}]}', "whole numbers"),
        ('{"Bad pixels": [{"Pixel": [1, 2]}', "truncated"),
        ('{"pixels": []}', '"Bad pixels"'),
        ("<html/>", "expected <BadPixelMap>"),
        ('<BadPixelMap SizeX="9" SizeY="9"><BadPixels>', "truncated"),
        ('<BadPixelMap SizeX="9" SizeY="99999"/>', "9 x 99999"),
        ('<BadPixelMap SizeX="9" SizeY="8"><BadPixel X="1" Y="8"/></BadPixelMap>', "outside 9 x 8"),
        ('<BadPixelMap>\n<BadPixel X="1"/></BadPixelMap>', "line 2: Y is missing"),
        ('<BadPixelMap><BadRows><Row N="1"/></BadRows></BadPixelMap>', "Y is missing"),
    ],
)
def test_bad_json_and_xml(read, saved, text, cause):
    assert cause in read.refusal(saved(text), role="map")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_bpm_sections(read, saved, encoding):
    text = f"""<?xml version="1.0" encoding="{encoding}"?>
        <BadPixelMap SizeX="9" SizeY="7">
          <BadPixels><BadPixel X="8" Y="1" Mask="54"/></BadPixels>
          <UserDefinedBadPixels><Point X="2" Y="6"/></UserDefinedBadPixels>
          <BadRows><int> 3 </int></BadRows>
          <BadColumns><BadColumn X="5"/></BadColumns>
        </BadPixelMap>"""
    expected = np.zeros((7, 9))
    expected[1, 8] = expected[6, 2] = expected[3] = expected[:, 5] = 1
    np.testing.assert_array_equal(read.map(saved(text, encoding=encoding)), expected)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("Full/BadPixelMap_t1", 9451),
        ("Full/BadPixelMap_t2", 15879),
        ("Cropped/BadPixelMap_t1", 8537),
    ],
)
def test_real_perkinelmer_maps(read, data, name, count):
    path = data / f"perkinelmer-defect-maps/PerkinElmer{name}.bpm.xml"
    root = ElementTree.parse(path).getroot()
    expected = np.zeros((int(root.get("SizeY")), int(root.get("SizeX"))), "u1")
    for pixel in root.iter("BadPixel"):
        expected[int(pixel.get("Y")), int(pixel.get("X"))] = 1
    assert expected.sum() == count
    assert np.array_equal(read.map(path), expected)
