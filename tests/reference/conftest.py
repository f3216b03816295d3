import pytest


@pytest.fixture(params=["reference", "rust"])
def backend(request):
    """Both backends must give the results that specify the reference."""
    return request.param
