import pytest

from napari_lacpattern.annotations.labels import UnknownLabelsError, map_labels
from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError


def test_choices_come_before_names():
    chosen = {" tumor": Label.SOLID, "PEN": None, "": Label.LEPIDIC}
    assert map_labels(["Tumor", "Acinar", "pen ", ""], chosen) == {
        "Tumor": Label.SOLID,
        "Acinar": Label.ACINAR,
        "pen ": None,
        "": Label.LEPIDIC,
    }


def test_labels_that_differ_in_case_can_be_told_apart():
    chosen = {"A": Label.ACINAR, "a": None}
    assert map_labels(["A", "a"], chosen) == chosen


def test_unknown_labels_are_listed_on_one_line():
    with pytest.raises(UnknownLabelsError) as caught:
        map_labels(["solid", "odd\none", ""], {})
    assert caught.value.labels == ["odd\none", ""]
    assert str(caught.value) == r"no class is known for 'odd\none', '' (no label)"


def test_a_long_list_is_cut_short_in_the_message_only():
    with pytest.raises(UnknownLabelsError, match=r"and 80 more$") as caught:
        map_labels(map(str, range(100)), {})
    assert len(caught.value.labels) == 100


def test_a_choice_for_an_absent_label_is_refused():
    with pytest.raises(UserError, match="no label 'tumr' in the file; it has 'Tumor'"):
        map_labels(["Tumor"], {"tumr": Label.SOLID})
