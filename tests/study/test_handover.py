import json
import shutil
import zipfile

import pytest
from samples import rectangle

import napari_lacpattern as lac
from napari_lacpattern.classes import PATTERNS, Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.handover import finding
from napari_lacpattern.handover.packing import ELSEWHERE, pack
from napari_lacpattern.handover.unpacking import unpack
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.report.spot_check.record import summary_of
from napari_lacpattern.review import pins
from napari_lacpattern.review.workspace import Workspace
from napari_lacpattern.study import readers
from napari_lacpattern.study.agreement import compare


def review_of(case):
    return case.members[0].open(case.workspace)


@pytest.fixture
def sent(study, workspace, tmp_path):
    """Ann's signed case, in `out.zip`, and a copy of its slide under another name."""
    study()
    case = Case.named(workspace.as_reader("Ann"), "000")
    review_of(case).paint(rectangle(50, 0, 100, 100), Label.SOLID)
    pins.put(review_of(case), pins.Pin(points_px=[(5, 5)], note="Look here"))
    case.state(looked_for=PATTERNS)
    signing.sign(case, "Dr Ann")
    pack(case, tmp_path / "out.zip")
    (tmp_path / "theirs").mkdir()
    shutil.copy(case.members[0].path, tmp_path / "theirs/renamed.svs")
    return case


@pytest.fixture
def receive(tmp_path):
    def receive(reader="Ann", file="out.zip", folder=tmp_path / "theirs"):
        return unpack(Workspace(tmp_path / "there", reader), tmp_path / file, folder)

    return receive


def test_a_case_is_sent_read_blind_sent_back_and_compared(sent, receive, workspace, tmp_path):
    copy, notes = receive()
    copy.workspace.cache.clear()
    assert not notes and not signing.differs(copy.report(), sent.report())
    assert copy.report().model_percent == sent.report().model_percent
    assert signing.signed_document(copy, 1) == signing.signed_document(sent, 1)
    assert [pin.note for pin in pins.pins_of(review_of(copy))] == ["Look here"]
    assert b"/models" not in zipfile.ZipFile(tmp_path / "out.zip").read("case.json")

    readers.start_blind(ben := receive("Ben").case)
    assert ben.report().percent[Label.SOLID] == 10 and not signing.versions(ben)
    ben.state(looked_for=PATTERNS)
    signing.sign(ben, "Dr Ben")
    pack(ben, tmp_path / "back.zip")
    before = sent.report()
    for _ in range(2):
        assert unpack(workspace, tmp_path / "back.zip").notes == []
    assert sent.report() == before and len(Case.all(workspace)) == 4
    assert compare(workspace, "Ann", "Ben").as_json()["by_case"][0]["grade"] == [3, 2]
    assert workspace.as_reader("Ben").model_of(sent.keys[0]).source == "/models/darkness"


def test_learning_and_a_spot_check_travel_without_the_model(mapped, quick_model, tmp_path):
    (case := Case(mapped.workspace, "S1")).add(mapped.slide.path)
    mapped.paint(rectangle(100, 100, 130, 130), Label.SOLID)
    lac.learn(mapped)
    check = lac.SpotCheck(case)
    while not summary_of(case.workspace, case.keys):
        check.answer(check.next(), Label.ACINAR)
    pack(case, tmp_path / "S1.zip")
    with Workspace(tmp_path / "there") as there:
        copy, _ = unpack(there, tmp_path / "S1.zip", mapped.slide.path.parent)
        assert not lac.predict(copy)[0].problem
        assert copy.report() == case.report() and copy.report().spot_check
        assert review_of(copy).mapper.lesson and there.model_of(copy.keys[0]).source == ELSEWHERE


def test_later_work_arrives_and_a_stale_pack_takes_nothing_back(sent, receive, tmp_path):
    receive()
    (history := review_of(sent).history).undo()
    history.undo()
    sent.state(total_size_mm=20)
    pack(sent, tmp_path / "later.zip")
    for file in ("later.zip", "out.zip"):
        copy, notes = receive(file=file)
        assert not notes and not signing.differs(copy.report(), sent.report())


def test_what_was_changed_here_stands_against_a_rival(sent, receive, tmp_path):
    copy = receive().case
    for case, size, label, right in [
        (copy, 10, Label.LEPIDIC, 50),
        (sent, 20, Label.PAPILLARY, 90),
    ]:
        case.state(total_size_mm=size)
        review_of(case).paint(rectangle(0, 0, 20, right), label)
    pack(sent, tmp_path / "rival.zip")
    copy, notes = receive(file="rival.zip")
    assert len(notes) == 2 and copy.findings.total_size_mm == 10
    assert review_of(copy).labels()[10, [20, 70]].tolist() == [Label.LEPIDIC, Label.PAPILLARY]


def test_slides_are_found_later_by_their_pixels(sent, receive, tmp_path):
    copy, notes = receive(folder=None)
    assert "not found" in notes[0] and signing.signed_report(copy, 1).grade == 3
    assert finding.relink(copy.workspace, tmp_path / "theirs") == (
        [tmp_path / "theirs/renamed.svs"],
        [],
    )
    assert not signing.differs(copy.report(), sent.report())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c.update(format=2, more=1), "newer"),
        (lambda c: c["slides"][0].update(key="../../x"), "key"),
        (lambda c: c["slides"][0].update(name="../x.svs"), "name"),
        (lambda c: c["slides"][0]["stores"][0].update(key="../x"), "key"),
        (lambda c: c["slides"][0]["stores"][0].update(shape=[10**6, 10**6]), "larger"),
        (lambda c: c["slides"][0]["stores"][0].update(shape=[5, 5]), "does not fit"),
        (lambda c: c["rows"]["edits"][0].update(data=""), "damaged"),
        (lambda c: c["rows"]["edits"][0].update(slide="a" * 32), "not its case's"),
        (
            lambda c: (row := c["rows"]["slides"][0]).update(
                model=row["model"].replace("ddd", "../")
            ),
            "lattice",
        ),
    ],
)
def test_a_bad_pack_is_refused_and_stores_nothing(sent, receive, tmp_path, change, cause):
    with (
        zipfile.ZipFile(tmp_path / "out.zip") as good,
        zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad,
    ):
        change(contents := json.loads(good.read("case.json")))
        for name in good.namelist():
            bad.writestr(name, json.dumps(contents) if name == "case.json" else good.read(name))
    with pytest.raises(UserError, match=f"bad.zip: .*{cause}"):
        receive(file="bad.zip")
    assert not Case.all(Workspace(tmp_path / "there"))
