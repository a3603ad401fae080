from concurrent.futures import ThreadPoolExecutor

import pytest
from samples import rectangle

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.review import Review
from napari_lacpattern.store.database import NotSavedError


@pytest.mark.parametrize("value", [None, object(), 2**70])
def test_a_write_that_can_never_succeed_does_not_block_later_ones(workspace, value):
    database = workspace.database
    database.query("PRAGMA query_only = 1")
    for name, each in [("before", "1"), ("bad", value), ("after", "2")]:
        with pytest.raises(NotSavedError):
            workspace.set_setting(name, each)
    database.query("PRAGMA query_only = 0")
    with pytest.raises(UserError, match="cannot be stored"):
        database.flush()
    assert not database.has_unsaved
    assert [*map(workspace.setting, ["before", "bad", "after"])] == ["1", None, "2"]


def test_what_is_stored_opens_while_something_else_waits_to_be_saved(blank):
    workspace = blank.workspace
    blank.paint(rectangle(0, 0, 9, 9), Label.SOLID)
    Case(workspace, "S1").add(blank.slide.path)
    workspace.database.query("PRAGMA query_only = 1")
    with pytest.raises(NotSavedError):
        workspace.set_setting("waits", "1")
    (member,) = Case.named(workspace, "S1").members
    assert (member.open(workspace).cells == blank.cells).all()


def test_another_threads_save_is_not_taken_for_one_that_failed(workspace):
    with ThreadPoolExecutor(1) as pool:
        saves = [pool.submit(workspace.set_setting, "n", str(number)) for number in range(50)]
        while not saves[-1].done():
            assert not workspace.database.has_unsaved


def test_an_edit_that_is_refused_does_not_stay_on_show(blank):
    blank.workspace.database.query(
        "CREATE TRIGGER refuse BEFORE INSERT ON edits WHEN new.action = 'Label as solid' "
        "BEGIN SELECT RAISE(ABORT, 'refused'); END"
    )
    with pytest.raises(UserError, match="refused"):
        blank.paint(rectangle(0, 0, 9, 9), Label.SOLID)
    assert not blank.corrections().any()
    assert blank.paint(rectangle(20, 20, 29, 29), Label.ACINAR)
    assert (Review.open(blank.workspace, blank.slide.path).cells == blank.cells).all()
