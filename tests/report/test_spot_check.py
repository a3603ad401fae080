import io
import json
import sqlite3
from itertools import pairwise

import numpy as np
import pypdf
import pytest
import samples
from samples import rectangle

import napari_lacpattern as lac
from napari_lacpattern.classes import HIGH_GRADE, PATTERNS, Label
from napari_lacpattern.cli import main
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import load_model
from napari_lacpattern.report import signing
from napari_lacpattern.report.exports import EXPORTS
from napari_lacpattern.report.report import Report
from napari_lacpattern.report.spot_check import sampling, statistics
from napari_lacpattern.report.spot_check.summary import CheckSummary, Share
from napari_lacpattern.report.spot_check.validation import validate
from napari_lacpattern.review.review import Review

ALL = rectangle(0, 0, 100, 150)


@pytest.fixture
def paths(tmp_path):
    return [samples.block_slide(tmp_path / f"{name}.svs", seed) for seed, name in enumerate("ab")]


@pytest.fixture
def case(workspace, paths):
    """Mapped as acinar above and non-tumour below, with a tenth of the tumour solid."""
    for path in paths:
        with Review.open(workspace, path) as review:
            review.paint(ALL, Label.NON_TUMOUR)
            review.paint(rectangle(0, 0, 50, 150), Label.ACINAR)
            review.paint(rectangle(0, 0, 5, 150), Label.SOLID)
    return lac.Case.pooling(workspace, paths)


def truth(spot):
    """All of b is solid, of which the map missed half. In all, two thirds of the tumour is."""
    if spot.slide.stem == "b":
        return Label.SOLID
    return Label.ACINAR if spot.position[1] < 400 else Label.NON_TUMOUR


def answered(check, points, reader=truth):
    for _ in range(points):
        spot = check.next()
        check.answer(spot, reader(spot))
    return check


def test_it_finds_the_true_share_under_a_wrong_map(case):
    check = answered(lac.SpotCheck(case), 300)
    solid, tumour = (check.estimate()[label] for label in (Label.SOLID, Label.TUMOUR))
    assert solid.low < 200 / 3 < solid.high < solid.low + 20 and tumour.low < 75 < tumour.high
    assert check.summary().settled_grade == 3


@pytest.mark.parametrize("wrong", [0.02, 0.2, 0.5])
def test_intervals_cover_the_truth(wrong):
    rng = np.random.default_rng(0)
    areas = np.array([0, 1, 8, 2, 0.1, 2, 0.5, 20, 0, 0, 0])
    rates = np.eye(11) * (1 - wrong)
    rates[:, 1:8] += wrong * rng.dirichlet(np.full(7, 0.5), 11)
    drawn = np.bincount(sampling.allocate(areas, rng, 60), minlength=11)
    counts, true = rng.multinomial(drawn, rates, (1000, 11)), areas @ rates
    for part in [HIGH_GRADE, *zip(PATTERNS)]:
        _, low, high = statistics.share(counts, areas, part)
        share = 100 * true[list(part)].sum() / true[list(PATTERNS)].sum()
        assert np.mean((low <= share) & (share <= high)) >= 0.92


def test_it_resumes_goes_back_and_outlasts_edits(case, paths):
    check = answered(lac.SpotCheck(case), 20)
    check.answer(unsure := check.next(), None)
    assert (check.summary().points, check.summary().cannot_tell) == (20, 1)
    with Review.open(case.workspace, paths[0]) as review:
        review.paint(ALL, Label.LEPIDIC)
    with lac.Workspace() as again:
        resumed = lac.SpotCheck(lac.Case.pooling(again, paths[::-1]))
        assert resumed.next() == check.next() and resumed.summary() == check.summary()
        assert resumed.back() == unsure == resumed.next()
    assert lac.SpotCheck(case).answered == 20


def test_another_seed_reader_or_set_of_slides_starts_a_new_check(case, paths):
    first = answered(lac.SpotCheck(case), 5)
    other = lac.SpotCheck(case, seed=1)
    assert other.answered == 0 and case.report().spot_check.points == 5
    with pytest.raises(UserError, match="not one of this"):
        other.answer(first.next(), Label.SOLID)
    with pytest.raises(UserError, match="not a class"):
        other.answer(other.next(), "soild")
    assert answered(other, 2).summary() == case.report().spot_check
    assert lac.Case.pooling(case.workspace, paths[0]).report().spot_check is None
    case.workspace.reader = "B"
    assert case.report().spot_check is None
    case.workspace.reader = ""
    case.workspace.open_slide(paths[0], 0.5).close()
    assert lac.SpotCheck(case).answered == 0


def test_slide_by_slide_only_whole_rounds_count(case):
    check, slides = lac.SpotCheck(case, by_slide=True), []
    answered(check, 70, lambda spot: slides.append(spot.slide) or truth(spot))
    assert sum(a != b for a, b in pairwise(slides)) <= 4
    assert check.uncounted == 10
    assert check.summary().points == 60


def test_excluded_tissue_gets_no_points(case, paths):
    with Review.open(case.workspace, paths[0]) as review:
        review.paint(ALL, Label.EXCLUDED)
    answered(lac.SpotCheck(case), 40, lambda spot: {"b": Label.SOLID}[spot.slide.stem])
    with pytest.raises(UserError, match="no tissue to check"):
        lac.SpotCheck(lac.Case.pooling(case.workspace, paths[0]))


def test_a_contradicted_grade_bars_signing_and_the_sign_off_freezes_the_check(case):
    case.state(specimen="resection")
    assert case.report().grade == 2
    check = answered(lac.SpotCheck(case), 60)
    assert case.report().grade is None
    with pytest.raises(UserError, match="grade 2, but the spot check puts high-grade"):
        signing.sign(case, "Dr A")
    check.adopt()
    summary, signed = check.summary(), signing.sign(case, "Dr A").report
    assert signed.grade == 3 and abs(signed.percent[Label.SOLID] - summary.high_grade.percent) < 5
    answered(check, 10)
    files = {
        suffix: kind.render(signing.signed_document(case, 1)) for suffix, kind in EXPORTS.items()
    }
    pages = pypdf.PdfReader(io.BytesIO(files.pop(".pdf"))).pages
    texts = {suffix: data.decode() for suffix, data in files.items()}
    texts[".pdf"] = "\n".join(page.extract_text() for page in pages)
    assert Report.model_validate_json(texts.pop(".json")).spot_check == summary
    assert f",{summary.high_grade.low}," in texts.pop(".csv")
    for text in texts.values():
        assert str(summary.high_grade) in text and "60 random points" in text
        assert f"agreed at {summary.agreed}" in text


def test_an_answer_is_a_change_to_what_is_signed(case):
    case.state(specimen="resection", percent={Label.ACINAR: 100})
    before, ready = case.report(), signing.prepare(case, "Dr A")
    answered(lac.SpotCheck(case), 40)
    assert signing.differs(before, case.report())
    with pytest.raises(UserError, match="just changed"):
        ready.sign()


def test_a_share_near_the_line_gets_a_suggestion_and_can_be_signed(case):
    case.state(specimen="resection")
    assert not case.report().suggestions
    case.state(percent={"acinar": 85, "solid": 15})
    assert case.report().suggestions and not signing.obstacles(case.report())
    answered(lac.SpotCheck(case), 1)
    assert not case.report().suggestions


@pytest.mark.parametrize(
    ("percent", "rounded"),
    [
        ((0, 81, 0, 0, 19, 0), (0, 85, 0, 0, 15, 0)),
        ((23, 33, 23, 7, 7, 7), (25, 35, 20, 5, 10, 5)),
        ((0, 0, 0, 0, 100, 0), (0, 0, 0, 0, 100, 0)),
    ],
)
def test_adopting_never_rounds_across_the_line(percent, rounded):
    shares = {p: Share(percent=v, low=0, high=100) for p, v in zip(PATTERNS, percent, strict=True)}
    steps = CheckSummary.model_construct(patterns=shares).in_steps()
    assert sum(steps[p] for p in HIGH_GRADE) == sum(rounded[3:]) and sum(steps.values()) == 100
    assert tuple(steps.values())[3:] == rounded[3:]


def test_disagreements_become_one_step_of_corrections(case, paths):
    check = answered(lac.SpotCheck(case), 30)
    before = check.summary()
    assert check.correct() == before.points - before.agreed > 0
    assert check.correct() == 0 and case.report().spot_check == before
    with Review.open(case.workspace, paths[1]) as review:
        solid = review.totals.areas_mm2[Label.SOLID]
        review.history.undo()
        assert solid > review.totals.areas_mm2[Label.SOLID] == pytest.approx(0.032, rel=0.05)


def test_a_damaged_check_is_named_and_left_out(case, caplog):
    answered(lac.SpotCheck(case), 3)
    with sqlite3.connect(case.workspace.database.path) as connection:
        connection.execute("UPDATE spot_checks SET plan = substr(plan, 9)")
    connection.close()
    assert case.report().spot_check is None and "damaged" in caplog.text


def test_the_laboratory_scores_the_base_model_and_not_the_corrected_map(mapped, drawn, capsys):
    assert main(["evaluate"]) == 1
    true = drawn.truth[4::8, 4::8]
    right = 100 * np.mean((mapped.labels() == true)[mapped.tissue])
    mapped.paint(rectangle(0, 0, 128, 384), Label.MUCINOUS)
    check = lac.SpotCheck(lac.Case.pooling(mapped.workspace, mapped.slide.path))
    assert "territory" in check.next().question
    answered(check, 200, lambda spot: drawn.truth[*map(int, spot.position[::-1])] or "non-tumour")
    assert main(["evaluate", "--json", "--model", mapped.mapper.base_info.source]) == 0
    (found,) = json.loads(capsys.readouterr().out)["models"]
    assert found["points"] == 200 and found["synthetic"] and "mucinous" not in found["classes"]
    assert found["accuracy"]["low"] < right < found["accuracy"]["high"]
    confusion, at = np.array(found["confusion_mm2"]), found["classes"].index("solid")
    assert confusion.sum() == pytest.approx(mapped.totals.tissue_mm2, rel=0.01)
    for score, whole in [("recall", confusion[at]), ("precision", confusion[:, at])]:
        expected = 100 * confusion[at, at] / whole.sum()
        assert found[score]["solid"]["percent"] == pytest.approx(expected, abs=0.01)
    assert main(["evaluate"]) == 0 and "Recall" in capsys.readouterr().out


def test_a_model_is_not_scored_on_a_slide_that_it_learned_from(mapped, quick_model, tmp_path):
    quick_model.copy_to(folder := tmp_path / "taught")
    card = quick_model.cards[0].model_copy(deep=True)
    card.data.sources, card.data.outlines = [mapped.slide.fingerprint], "structures"
    card.write(folder)
    mapped.mapper.use(load_model(folder))
    check = lac.SpotCheck(lac.Case.pooling(mapped.workspace, mapped.slide.path))
    assert "between them are non-tumour" in check.next().question
    answered(check, 20, lambda spot: Label.SOLID)
    assert validate(mapped.workspace) == []
