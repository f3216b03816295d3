import pytest
from sklearn.datasets import load_sample_image


@pytest.fixture(scope="session")
def photo():
    """An RGB photograph of 427 × 640 pixels."""
    return load_sample_image("china.jpg")


@pytest.fixture
def thumbnail(photo):
    """Every twelfth row and column of `photo`."""
    return photo[::12, ::12]
