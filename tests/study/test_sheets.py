import datetime

import openpyxl
import pytest

from napari_lacpattern.errors import UserError
from napari_lacpattern.study.sheet import Listed, read_sheet


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("case,slide,mpp\n007,Scans/Müller.svs,0.5", "utf-8"),
        ("My study;;\r\n\r\n CASE ;Slide;MPP\r\n;;\r\n007;scans\\müller.SVS;0,5\r\n", "cp1252"),
        ('mpp\tCase ID\tslide\n0.5 µm\t007\t"D:\\Lab\\Scans\\Müller.svs"', "utf-16"),
        ("case,slide,mpp\n,,µm\n007,Scans/Mu\u0308ller.svs,\uff10.5", "utf-8"),
        ("sep=,\nnote,case,slide,mpp,specimen\nx,007,Scans/Müller.svs,.5,NA,,", "utf-8-sig"),
    ],
)
def test_sheets_as_people_save_them(tmp_path, text, encoding):
    (slide := tmp_path / "Scans/Müller.svs").parent.mkdir()
    slide.touch()
    (tmp_path / "s.CSV").write_bytes(text.encode(encoding))
    assert read_sheet(tmp_path / "s.CSV") == [Listed("007", {slide: 0.5})]


def test_a_workbook_is_read_as_it_shows(tmp_path):
    (book := openpyxl.Workbook()).active.append(["About this study"])
    page = book.create_sheet()
    for row in [["Title"], ["Case", "Slide", "Specimen"], [7, "a.svs", "Biopsy"], [None, "b.svs"]]:
        page.append(row)
    page["A3"].number_format = "000"
    page.merge_cells("A3:A4")
    book.save(path := tmp_path / "s.xlsx")
    slides = dict.fromkeys([tmp_path / "a.svs", tmp_path / "b.svs"])
    assert read_sheet(path) == [Listed("007", slides, "biopsy")]
    page.append([datetime.date(2027, 1, 2), "c.svs"])
    book.save(path)
    with pytest.raises(UserError, match="row 5: .* format it as text"):
        read_sheet(path)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (",b.svs", "has no case"),
        ("B", "has no slide"),
        ("a,b.svs", "only in letter case"),
        ("A,b.svs,resection", "both a resection and a biopsy"),
        ("B,b.svs,wedge", "neither"),
        ("A,a.svs,,0.25", "two pixel sizes"),
        ("B,b.svs,,0,25", "more cells than the header"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_row(tmp_path, rows, cause):
    (path := tmp_path / "s.csv").write_text(f"case,slide,specimen,mpp\nA,a.svs,biopsy,1\n{rows}")
    with pytest.raises(UserError, match=f"row 3: .*{cause}"):
        read_sheet(path)
