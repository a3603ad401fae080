import random

import numpy as np
from samples import rectangle

from napari_lacpattern.geometry import Box, Grid
from napari_lacpattern.review.marks import Marks

GRID = Grid(8.0, (60, 60))


def stroke(marks, top, left, value):
    return marks.edit("me", "Paint", rectangle(top, left, top + 10, left + 10), value)


def test_any_order_of_strokes_and_undos_gives_what_painting_afresh_would():
    marks, other, pick = Marks("labels", GRID, 1), Marks("tissue", GRID, 1), random.Random(0)
    made, undone = [], set()
    for _ in range(300):
        toggled = pick.sample(made, min(len(made), pick.choice([0, 0, 1, 2])))
        undone ^= set(toggled)
        for _ in range(pick.choice([1, 2]) if not toggled else pick.choice([0, 1])):
            place = pick.randrange(50), pick.randrange(50)
            made.append(stroke(pick.choice([marks, marks, other]), *place, pick.randrange(9)))
            toggled.append(made[-1])
        edits = [edit for edit in made if edit not in undone]
        if boxes := [marks.box_of(edit) for edit in toggled if edit.target == "labels"]:
            marks.replay(edits, Box.around(boxes))
        expected = np.zeros(GRID.shape, np.uint8)
        for edit in [edit for edit in edits if edit.target == "labels"]:
            box = marks.box_of(edit)
            expected[box.slices] = marks._decode(edit, box)
        assert np.array_equal(marks.values, expected)


def test_a_stroke_looks_at_no_other_edit_and_an_undo_only_at_those_under_it(monkeypatch):
    marks = Marks("labels", GRID, 1)
    edits = [stroke(marks, 0, 20 * (n % 3), n % 7) for n in range(300)]
    marks.replay(edits, GRID.box)
    box, seen = marks.box_of(new := stroke(marks, 5, 5, 8)), set()
    for name in ("box_of", "_decode"):
        real = getattr(marks, name)
        monkeypatch.setattr(marks, name, lambda e, *a, real=real: seen.add(e) or real(e, *a))
    marks.replay([*edits, new], box)
    assert seen == {new}
    marks.replay(edits, box)
    assert seen == {new, *edits[::3]}
