import pytest

from tests.quadrats.plants import write_colour_model
from tests.support import run


@pytest.fixture
def colour_model(tmp_path):
    return write_colour_model(tmp_path / "colours.onnx")


@pytest.fixture
def survey(tmp_path, colour_model):
    """Survey the folder `plots`, whose tiles are known exactly since nothing is cropped."""

    def call(*flags, photos="plots"):
        crop = () if "--crop" in flags else ("--crop", 0)
        return run("survey", tmp_path / photos, "--model", colour_model, *crop, *flags)

    return call
