import pytest
from support import FIXTURES, ROOT, run


@pytest.fixture(scope="session")
def fixtures():
    if not FIXTURES.is_dir():
        pytest.skip("the recorded test files are not in ../shared/fixtures")
    return FIXTURES


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The sample in data/, converted into several shards."""
    folder = tmp_path_factory.mktemp("sample") / "digits"
    run("convert", ROOT / "data" / "sample.tsv", "-o", folder, "--shard-bytes=300K")
    return folder
