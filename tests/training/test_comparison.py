from dataclasses import replace

import pytest

from napari_lacpattern.classes import Label
from napari_lacpattern.models.model import load_model
from napari_lacpattern.training.comparison import Plan
from napari_lacpattern.training.fields import Field
from napari_lacpattern.training.recipes import Options, train
from napari_lacpattern.training.split import hold_out

A, S, L = Label.ACINAR, Label.SOLID, Label.LEPIDIC


def held_out(groups, *arguments, **options):
    classes = {
        Field(f"{case}{n}", None, f"{case}{n}", case): labels
        for case, labels in groups.items()
        for n in (1, 2)
    }
    split = hold_out(classes, *arguments, **options)
    cases = {field.case for field in split.held_out}
    assert {field.case for field in split.training} == set(groups) - cases
    return cases


@pytest.mark.parametrize("seed", range(5))
def test_whole_cases_are_held_out_and_training_keeps_every_class(seed):
    cases = held_out({"a": [A, L], "b": [A], "c": [S], "d": [S], "e": [A]}, 0.4, seed)
    assert len(cases & {"b", "e"}) == len(cases & {"c", "d"}) == 1
    assert "a" not in cases


def test_only_insisting_costs_a_class_and_never_the_second_last():
    groups = {"a": [A, S], "b": [A, L]}
    assert not held_out(groups, 0.2, 0)
    assert len(held_out(groups, 0.2, 0, insist=True)) == 1
    assert not held_out({"a": [A], "b": [S]}, 0.2, 0, insist=True)


def test_both_models_are_scored_on_a_slide_that_neither_saw(three_slides, tiny_encoder, tmp_path):
    options = Options(encoder=tiny_encoder)
    train(three_slides[1:], tmp_path / "old", options)
    plan = Plan.of(three_slides, load_model(tmp_path / "old"))
    assert plan.as_text() == "To train on: patient1.png, patient2.png.\nTo test on: patient0.png."
    result = plan.run(tmp_path / "new", options)
    assert result.held_out
    for evaluation in (result.new, result.current):
        assert [name for name, _ in evaluation.slides] == ["patient0.png"]
        assert not evaluation.seen_in_training
    assert load_model(tmp_path / "new").cards[0].scores["accuracy"] == result.new.accuracy
    assert f"Current model, old: accuracy {result.current.accuracy:.2f}" in result.as_text()


def test_one_case_is_said_to_prove_nothing(three_slides, tiny_encoder, tmp_path):
    fields = [replace(field, case="one") for field in three_slides[:2]]
    result = Plan.of(fields, None).run(tmp_path / "new", Options(encoder=tiny_encoder))
    assert (result.held_out, result.current) == (False, None)
    assert result.as_text().startswith("Nothing could be held out")
