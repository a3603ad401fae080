import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("LACPATTERN_TEST_DATA")
    if not folder:
        pytest.skip("LACPATTERN_TEST_DATA is not set")
    return Path(folder)
