import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phenocli.quadrats.selection import ListRule, TileRule, TileScores, select
from phenocli.quadrats.tiles import Tiling
from tests.quadrats.plants import BLUE, GREEN, RED, SOIL, lists, plot
from tests.support import put


def scores_of(result):
    return {row["species"]: float(row["score"]) for row in result.rows}


def plain_list(scores, threshold, fewest, most):
    """The paper's three steps, by loops."""
    listed = {int(tile.argmax()) for tile in scores if tile.max() >= threshold}
    by_sum = sorted(range(scores.shape[1]), key=lambda species: -scores[:, species].sum())
    kept = [species for species in by_sum if species in listed][:most]
    return {
        *kept,
        *[species for species in by_sum if species not in listed][: max(fewest - len(kept), 0)],
    }


def random_photos(seed):
    photos = np.random.default_rng(seed).random((5, 13, 9), np.float32) ** 8
    ones, tiling = np.ones(13, np.float32), Tiling(scales=(2, 3))
    return photos, [TileRule().weigh(TileScores(photo, ones), tiling) for photo in photos]


@given(st.integers(0, 999), st.floats(0.01, 1), st.integers(0, 4), st.integers(4, 9))
def test_selection_equals_the_plain_loops(seed, threshold, fewest, most):
    photos, evidence = random_photos(seed)
    listed, _ = select(evidence, threshold, ListRule(min_species=fewest, max_species=most))
    expected = [plain_list(photo, threshold, fewest, most) for photo in photos]
    assert [set(np.flatnonzero(row)) for row in listed] == expected


@given(st.integers(0, 999), st.floats(1, 4))
def test_bisection_comes_as_near_the_mean_as_five_photos_allow(seed, mean):
    photos, evidence = random_photos(seed)
    listed, threshold = select(evidence, 0, ListRule(mean_species=mean))
    assert abs(listed.sum() / 5 - mean) <= 0.1 + 1e-9
    assert listed.sum() == sum(len(plain_list(photo, threshold, 1, 9)) for photo in photos)


@given(st.integers(150, 900), st.integers(150, 900), st.integers(1, 6), st.floats(0, 0.8))
def test_tiles_cover_the_cropped_photo_and_no_more(width, height, scale, overlap):
    tiling, covered = Tiling(0.1, (scale,), overlap), np.zeros((height, width), bool)
    boxes = tiling.boxes((width, height))
    for left, top, box_width, box_height in boxes:
        covered[top : top + box_height, left : left + box_width] = True
    assert covered.sum() == int(width * 0.9) * int(height * 0.9)
    assert (len(boxes), boxes[0].width) == (tiling.count, math.ceil(int(width * 0.9) / scale))


def test_a_runner_up_needs_top_k_or_the_maximum(tmp_path, survey):
    plot(tmp_path / "plots/a.png", (255, 204, 153), SOIL, SOIL, SOIL)
    assert lists(survey()) == {"a": [RED]}
    assert lists(survey("--top-k", 2)) == {"a": [RED, GREEN]}
    assert lists(survey("--max-over-tiles")) == {"a": [RED, GREEN, BLUE]}


def test_limits_rank_by_the_sum_over_tiles(tmp_path, survey):
    plot(tmp_path / "plots/a.png", RED, (0, 153, 0), (0, 153, 0), (0, 0, 51))
    assert lists(survey("--max-species", 1)) == {"a": [GREEN]}
    assert lists(survey("--min-species", 3)) == {"a": [RED, GREEN, BLUE]}
    assert lists(survey("--threshold", 2, "--min-species", 0)) == {"a": []}


def test_kernel_z_score_and_pooling_give_the_values_worked_by_hand(tmp_path, survey):
    plot(tmp_path / "plots/a.png", RED, RED, SOIL, RED)
    assert scores_of(survey("--kernel", "--threshold", 1)) == {RED: 1 + 0.5 + 0.5}
    assert scores_of(survey("--z-score", "--threshold", 1)) == {RED: pytest.approx(2**0.5, 1e-5)}
    edge, corner = math.exp(-2), math.exp(-4)
    pooled = ((1 + 2 * edge) / (1 + 2 * edge + corner)) ** 2
    assert scores_of(survey("--pooling", 0.5)) == {RED: pytest.approx(pooled, 1e-5)}


def test_visits_merge_and_blend_within_a_plot(tmp_path, survey):
    plot(tmp_path / "plots/A-1-20230501.png", RED, GREEN, SOIL, SOIL)
    plot(tmp_path / "plots/A-1-20230701.png", RED, BLUE, SOIL, SOIL)
    plot(tmp_path / "plots/A-1-20240501.png", (0, 102, 0), BLUE, SOIL, SOIL)
    plot(tmp_path / "plots/A-2-20230501.png", *[GREEN] * 4)

    def found(*flags):
        return [set(names) for names in lists(survey(*flags)).values()]

    every, both = {RED, GREEN, BLUE}, {RED, BLUE}
    assert found("--merge-visits", 2) == [every, both, both, {GREEN}]
    assert found("--merge-visits", 1, "--by-year") == [every, every, {BLUE}, {GREEN}]
    assert found("--merge-visits", 1, "--plot-pattern", "^(.)-") == [every] * 4
    assert found("--blend-visits", 0.25) == [{RED, GREEN}, both, {GREEN, BLUE}, {GREEN}]


@pytest.mark.parametrize(
    "text",
    [
        "Rosa viridis\r\niris_caerulea\r\n",
        "10\n20\n",
        "\ufeffSite flora\n\nSpecies;Weight\nRosa viridis L.;1\nIris caerulea Mill.;0,9\n",
        "species_id\n10\n20.0\n",
    ],
)
def test_a_species_list_lets_the_best_listed_species_win_a_tile(tmp_path, survey, text):
    plot(tmp_path / "plots/a.png", (255, 230, 0), RED, (0, 0, 200), SOIL)
    site = put(tmp_path / "site.txt", text)
    assert lists(survey("--species-list", site)) == {"a": [GREEN, BLUE]}
    assert scores_of(survey("--species-list", site, "--unlisted-weight", 0.6))[RED] == 0.6


def test_unknown_species_in_the_list_are_named(tmp_path, survey):
    plot(tmp_path / "plots/a.png", *[RED] * 4)
    misspelt = survey("--species-list", put(tmp_path / "a.txt", f"{RED}\nIris cerulea\n"))
    assert f"'Iris cerulea'. Did you mean {BLUE}?" in misspelt.err
    assert survey("--species-list", put(tmp_path / "b.txt", "Poa annua")).fails(1, "no species")
    heavy = put(tmp_path / "c.csv", f"species,weight\n{RED},30\n")
    assert survey("--species-list", heavy).fails(1, "line 2", "0 to 1")
