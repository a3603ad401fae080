import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_lacpattern.classes import HIGH_GRADE, PATTERNS, Label, parse_class
from napari_lacpattern.errors import UserError
from napari_lacpattern.report.exports.text import as_text
from napari_lacpattern.report.findings import Findings
from napari_lacpattern.report.measures import SlideMeasures
from napari_lacpattern.report.report import make_report


def slide(name="a", details=None, **areas):
    areas = {parse_class(key): mm2 for key, mm2 in areas.items()}
    fields = {"state": "analysed", "tissue_mm2": sum(areas.values()) + 1, **(details or {})}
    return SlideMeasures(name=name, areas_mm2={c: areas.get(c, 0) for c in Label if c}, **fields)


def report(findings=None, **areas):
    return make_report([slide(**areas)], Findings().updated(**findings or {}))


def answer(report):
    return (
        report.predominant and report.predominant.text,
        report.grade,
        [d.topic for d in report.doubts],
    )


mm2 = st.one_of(
    st.just(0), st.integers(0, 12), st.integers(0, 10**6).map(lambda cells: cells * 64e-6)
)
slides = st.lists(
    st.fixed_dictionaries({p.text: mm2 for p in PATTERNS}), min_size=1, max_size=4
).map(lambda many: [slide(str(index), **areas) for index, areas in enumerate(many)])


def test_the_worked_examples(shared_data):
    examples = json.loads((shared_data.parent / "reporting_examples.json").read_text())
    assert len(examples) > 10
    for example in examples:
        ours = report(**example["areas_mm2"]).model_dump(mode="json")
        keys = ("percent", "present_below_5", "predominant", "grade")
        assert {k: ours[k] for k in keys} == {k: example[k] for k in keys}, example["name"]
        assert bool(ours["needs_decision"]) == (None in (example["grade"], example["predominant"]))


@settings(max_examples=300)
@given(slides, st.none() | st.sampled_from(PATTERNS[:5]))
def test_the_printed_grade_never_contradicts_the_printed_percentages(case, chosen):
    result = make_report(case, Findings(predominant=chosen))
    if (percent := result.percent) is None:
        assert answer(result) == (None, None, ["empty"])
        return
    assert sum(percent.values()) == 100
    assert all(v % 5 == 0 and abs(v - result.measured_percent[p]) <= 5 for p, v in percent.items())
    subtypes = {**percent, Label.ACINAR: percent[Label.ACINAR] + percent[Label.CRIBRIFORM]}
    del subtypes[Label.CRIBRIFORM]
    if result.predominant:
        assert subtypes[result.predominant] == max(subtypes.values())
    if result.grade:
        assert (result.grade == 3) == (sum(percent[p] for p in HIGH_GRADE) >= 20)
        assert result.grade == 3 or (result.grade == 1) == (result.predominant is Label.LEPIDIC)
    assert bool(result.doubts) == (None in (result.grade, result.predominant))


@given(slides, st.randoms())
def test_order_and_repeats_of_slides_are_irrelevant(case, random):
    shuffled = random.sample([*case, case[0]], len(case) + 1)
    assert make_report(case).model_dump(exclude={"slides"}) == make_report(shuffled).model_dump(
        exclude={"slides"}
    )


def test_slides_are_pooled_by_area_and_excluded_ones_are_not():
    case = [
        slide("big", acinar=90),
        slide("small", solid=10),
        slide("out", {"included": False}, solid=99),
    ]
    assert make_report(case).percent[Label.SOLID] == 10


@pytest.mark.parametrize(
    ("areas", "findings", "expected"),
    [
        ({"acinar": 45, "papillary": 45, "solid": 10}, {}, (None, 2, ["tie"])),
        ({"lepidic": 50, "acinar": 50}, {}, (None, None, ["tie"])),
        ({"lepidic": 50, "acinar": 50}, {"predominant": "lepidic"}, ("lepidic", 1, [])),
        ({"lepidic": 30, "acinar": 70}, {"predominant": "lepidic"}, ("acinar", 2, [])),
        ({"acinar": 81, "solid": 19}, {}, ("acinar", None, ["rounding"])),
        ({"acinar": 81, "solid": 19}, {"percent": {"acinar": 85, "solid": 15}}, ("acinar", 2, [])),
        ({"lepidic": 9}, {}, ("lepidic", None, ["lepidic"])),
        ({"lepidic": 9}, {"grade_pure_lepidic": True}, ("lepidic", 1, [])),
        ({"lepidic": 9}, {"grade_pure_lepidic": False}, ("lepidic", None, [])),
        ({"acinar": 95, "tumour": 5}, {}, (None, None, ["unclear"])),
        ({"acinar": 96, "tumour": 4}, {}, ("acinar", 2, [])),
        ({"acinar": 90, "mucinous": 10}, {}, (None, None, ["mucinous"])),
        ({"acinar": 90, "mucinous": 10}, {"mucinous": False}, ("acinar", 2, [])),
        ({"acinar": 90, "mucinous": 10}, {"mucinous": True}, ("acinar", None, [])),
        ({"acinar": 81, "solid": 19}, {"specimen": "biopsy"}, ("acinar", None, [])),
        ({"solid": 9}, {"prior_therapy": True}, ("solid", None, [])),
    ],
)
def test_what_the_pathologist_decides(areas, findings, expected):
    assert answer(report(findings, **areas)) == expected


@pytest.mark.parametrize(
    ("details", "topic", "settled_by"),
    [
        ({"not_analysed_mm2": 0.001}, "coverage", {"percent": {"acinar": 100}}),
        ({"provisional_mm2": 1}, "coverage", {"percent": {"acinar": 100}}),
        ({"unread_mm2": 1}, "coverage", {"percent": {"acinar": 100}}),
        ({"model_lacks": ["papillary"]}, "lacking", {"looked_for": ["papillary"]}),
    ],
)
def test_an_incomplete_map_gives_no_answer(details, topic, settled_by):
    assert answer(report(details=details, acinar=9)) == (None, None, [topic])
    assert answer(report(settled_by, details=details, acinar=9)) == ("acinar", 2, [])


def test_typing_percentages_does_not_hide_a_missing_slide():
    lost = SlideMeasures(name="b.svs", state="missing", problem="no such file")
    result = make_report([slide(acinar=9), lost], Findings(percent={"acinar": 100}))
    assert answer(result) == (None, None, ["slide"]) and "b.svs" in result.needs_decision[0]


def test_no_tumour_is_never_called_benign():
    text = as_text(report(**{"non-tumour": 50}))
    assert "No tumour mapped" in text and "benign" not in text.lower()


def test_invasive_size_is_estimated_unless_it_is_measured():
    estimated = report({"total_size_mm": "20,0 mm"}, lepidic=75, acinar=25)
    assert (estimated.invasive_size_mm, estimated.invasive_size_method) == (5, "estimated")
    measured = report({"total_size_mm": 20, "invasive_size_mm": 10}, lepidic=75, acinar=25)
    assert (measured.invasive_size_mm, measured.invasive_size_method) == (10, "measured")
    assert (
        report({"total_size_mm": 20, "grade_pure_lepidic": False}, lepidic=9).invasive_size_mm
        is None
    )


@pytest.mark.parametrize(
    ("findings", "cause"),
    [
        ({"percent": {"acinar": 95}}, "total is 95"),
        ({"percent": {"acinar": 97, "solid": 3}}, "not a step of 5"),
        ({"percent": {"acinar": 105, "solid": -5}}, "not a step of 5"),
        ({"percent": {"mucinous": 100}}, "not a growth pattern"),
        ({"total_size_mm": 10, "invasive_size_mm": 12}, "larger than the total"),
        ({"total_size_mm": "2 cm"}, "total size"),
    ],
)
def test_findings_that_cannot_be_are_refused(findings, cause):
    with pytest.raises(UserError, match=cause):
        Findings().updated(**findings)


def test_keeping_the_rounded_percentages_holds_only_for_that_proposal():
    def report(solid, **measures):
        areas = {Label.ACINAR: 100 - solid, Label.SOLID: solid}
        slide = SlideMeasures(name="a", state="analysed", areas_mm2=areas, **measures)
        return make_report([slide], Findings(kept_rounded=kept))

    kept = None
    assert report(18).grade is None
    kept = report(18).percent
    assert report(18).grade == 3 and report(18, not_analysed_mm2=1).grade is None
    assert (report(5).percent[Label.SOLID], report(5).grade) == (5, 2)
