import pytest
from support import FIXTURES


@pytest.fixture(scope="session")
def fixtures():
    if not FIXTURES.is_dir():
        pytest.skip("the recorded test files are not in ../shared/fixtures")
    return FIXTURES
