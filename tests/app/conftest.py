"""An `App` with no threads of its own: the test says when each job runs, and when it is heard."""

from collections import deque

import pytest
import samples

from napari_lacpattern.app.commands import cases
from napari_lacpattern.app.start import make_app


class Desk:
    def __init__(self, workspace):
        self.work, self._results = [], deque()
        self.app = make_app(workspace, on_owner=self._results.append, on_worker=self.work.append)

    @property
    def state(self):
        return self.app.state

    @property
    def message(self):
        return self.state.message.text if self.state.message else ""

    def send(self, command, *arguments, **options):
        """Run a command, and none of the jobs that it starts."""
        self.app.send(command, *arguments, **options)
        self.hear()

    def do(self, command, *arguments, **options):
        self.send(command, *arguments, **options)
        self.finish()

    def hear(self):
        while self._results:
            self._results.popleft()()
            assert not self.message.startswith("Something went wrong")

    def compute(self, index=0):
        """Run one job. Its result waits until the owner hears of it."""
        self.work.pop(index)()

    def finish(self, index=0):
        self.hear()
        for _ in range(200):
            if not self.work:
                return
            self.compute(index)
            self.hear()
        raise AssertionError("the jobs never end")

    def answer(self, start):
        answers = self.state.message.answers
        self.do(cases.answer, answers, next(title for title in answers if title.startswith(start)))

    def fill_in(self, *answers):
        self.do(cases.submit, self.state.form, answers)


@pytest.fixture
def new_desk():
    desks = []
    yield lambda workspace: desks.append(Desk(workspace)) or desks[-1]
    for desk in desks:
        desk.app.close()


@pytest.fixture
def desk(new_desk, workspace):
    return new_desk(workspace)


@pytest.fixture(scope="session")
def slides(tmp_path_factory):
    """Three small real-looking slides: each has two textures side by side."""
    folder, found = tmp_path_factory.mktemp("three"), []
    for seed, name in enumerate("ABC"):
        pixels = samples.stained((480, 640), seed)
        pixels[:, 320:] = samples.stained((960, 640), seed)[::2, ::2] // 4 * 3
        found.append(samples.write_slide(folder / f"{name}.svs", pixels))
    return found
