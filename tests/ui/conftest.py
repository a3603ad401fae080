import pytest
from driving import Driver
from napari.settings import get_settings

from napari_lacpattern.app.choice import NO_MODEL


@pytest.fixture
def window(qapp, qtbot, workspace, monkeypatch):
    """Opens real windows. Any message of failure that a test has not taken fails it."""
    monkeypatch.setattr(get_settings(), "config_path", None)  # The user's own stay as they are.
    monkeypatch.setattr(get_settings().experimental, "async_", False)
    workspace.set_setting("model", NO_MODEL)
    drivers = []

    def open_window(*slides, model=None, ready=True, in_workspace=workspace):
        drivers.append(driver := Driver(in_workspace, slides, model and str(model.folder)))
        if slides and ready:
            driver.wait(lambda: driver.review)
        return driver

    yield open_window
    for driver in drivers:
        driver.close()
    assert not [error for driver in drivers for error in driver.errors]


@pytest.fixture
def app(window, mapped):
    """A window on the drawn slide, whose map is finished."""
    driver = window(mapped.slide.path)
    driver.settle()
    return driver


@pytest.fixture
def heart(mapped):
    import samples

    labels = mapped.labels()
    return lambda label: samples.heart_of(labels, label)
