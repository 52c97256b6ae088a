import pytest

from phenocli.quadrats.plots import transect
from phenocli.quadrats.taxonomy import without_author
from tests.quadrats.plants import BLUE, GREEN, RED, SOIL, plot
from tests.support import put, run


def evaluate(tmp_path, predicted, truth, *flags):
    return run("evaluate", "-", put(tmp_path / "truth.csv", truth), *flags, stdin=predicted)


def metrics(result):
    return {row["metric"]: float(row["value"]) for row in result.rows}


def test_transects_weigh_the_same(tmp_path):
    header = "quadrat_id,species_ids\n"
    predicted = f'{header}A-1-20230501,[1]\nA-2-20230501,"[1, 2]"\nC-1,[1]\n'
    truth = f'{header}A-1-20230501,[1]\nA-2-20230501,"[1, 3]"\nB-1-20230501,[1]\n'
    result = evaluate(tmp_path, predicted, truth)
    assert metrics(result) == {
        "f1": 0.375,
        "f1_mean_of_quadrats": 0.5,
        "precision": pytest.approx(2 / 3, 1e-5),
        "recall": 0.5,
        "quadrats": 3,
        "transects": 2,
        "truth_only": 1,
        "predicted_only": 1,
        "f1_transect:A": 0.75,
        "f1_transect:B": 0,
        "f1_quadrat:A-1-20230501": 1,
        "f1_quadrat:A-2-20230501": 0.5,
        "f1_quadrat:B-1-20230501": 0,
    }
    assert "B-1-20230501" in result.err
    assert metrics(evaluate(tmp_path, predicted, truth, "--transect-pattern", "2023"))["f1"] == 0.5


@pytest.mark.parametrize("table_format", ["long", "wide"])
@pytest.mark.parametrize(
    "truth",
    [
        f"quadrat_id,species\na,{RED}\na,Rosa viridis\nb,\nc,{RED}\n",
        f"Quadrat ID;Species\r\na.png;ROSA RUBRA, {GREEN}\r\nb.png;\r\nc.png;Rosa_rubra\r\n",
        f"path,species\nplots\\a.png,{RED}; {GREEN}\nplots/b.png,\nc.png,{RED}\n",
        f"quadrat_id;{RED};{GREEN};{BLUE}\na;0,5;+;0\nb;;;\nc;x;0;0\n",
        f"quadrat_id,{RED},{GREEN},Total,Remarks\na,5,1,6,wet\nb,0,0,0,\nc,2,0,2,\nTotal,7,1,8,\n",
        f"quadrat_id,species,cover\na,{RED},5\na,{GREEN},1\na,Total,6\nb,,\nc,{RED},2\nTOTAL,,8\n",
    ],
)
def test_surveys_formats_meet_a_botanists_lists(tmp_path, survey, table_format, truth):
    plot(tmp_path / "plots/a.png", RED, GREEN, SOIL, SOIL)
    plot(tmp_path / "plots/b.png", *[SOIL] * 4)
    plot(tmp_path / "plots/c.png", RED, GREEN, BLUE, SOIL)
    found = metrics(evaluate(tmp_path, survey("--format", table_format).out, truth))
    assert [found[f"f1_quadrat:{name}"] for name in "abc"] == [1, 1, 0.5]
    assert found["quadrats"] == 3


def test_a_truth_without_species_is_not_scored_in_silence(tmp_path):
    predicted = f"quadrat_id,species\na,{RED}\n"
    assert evaluate(tmp_path, predicted, "quadrat_id,cover\na,5\n").fails(1, "no column species")
    assert "lists no species" in evaluate(tmp_path, predicted, "quadrat_id,species\na,\n").err


def test_a_transect_column_wins(tmp_path):
    truth = "quadrat_id,transect,species\nA-1,north,x\nA-2,south,x\nA-3,South,y\n"
    found = metrics(evaluate(tmp_path, "quadrat_id,species\nA-1,x\nA-2,x\nA-3,x\n", truth))
    assert (found["f1"], found["f1_transect:south"]) == (0.75, 0.5)


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ("quadrat_id,species\nz,Poa annua\n", "No quadrat is in both"),
        ("quadrat_id,species_ids\na,[1]\n", "only names"),
        ("quadrat_id,species\na,Poa annua\n,Poa alpina\n", "line 3"),
        ("quadrat_id,transect\na,north\n", "no column species"),
        ("quadrat_id,plants\na,Poa annua\n", "column named species"),
    ],
)
def test_lists_that_cannot_be_compared(tmp_path, truth, words):
    assert evaluate(tmp_path, "quadrat_id,species\na,Poa annua\n", truth).fails(1, words)


def test_transects_of_the_challenges_ids():
    ids = "CBN-PdlC-A1-20130807", "GUARDEN-CBNMed-30-4-16-3-20240428", "RNNB-1-1-20230512"
    assert [transect(name, None) for name in ids] == ["CBN-PdlC", "GUARDEN-CBNMed-30", "RNNB-1"]


def test_only_the_author_is_dropped_from_a_name():
    assert without_author("Crepis capillaris (L.) Wallr.") == without_author("Crepis_capillaris")
    assert without_author("Poa alpina de Noé") == without_author("Poa alpina")
    distinct = ["Poa alpina", "Poa alpina L. subsp. minor Koch", "Poa sp. 1", "Poa sp. 2"]
    distinct += ["Poa sp. A", "Poa sp. B", "Poa x nobilis", "Poa x jemtlandica"]
    distinct += [
        "lesser sea spurrey",
        "lesser sea lavender",
        "Common Bird Grass",
        "Common Bird Foot",
    ]
    assert len(set(map(without_author, distinct))) == len(distinct)


@pytest.mark.parametrize(
    "truth",
    [
        "quadrat_id,species,cover\nA,Poa annua,5\nA,Bellis perennis,0\n",
        "quadrat_id,altitude,Poa annua,Bellis perennis\nA,1200,1,0\n",
        "quadrat_id,species\na,Poa annua\n",
    ],
)
def test_field_lists_as_botanists_keep_them(tmp_path, truth):
    predicted = "quadrat_id,species,score,cover\nA,Poa annua,0.2,0\n"
    assert metrics(evaluate(tmp_path, predicted, truth))["f1"] == 1


def test_a_rejected_photo_is_no_prediction(tmp_path):
    predicted = "quadrat_id,species,keep\nA,Poa annua,true\nB,,false\n"
    scores = metrics(evaluate(tmp_path, predicted, "quadrat_id,species\nA,Poa annua\nB,\n"))
    assert scores["truth_only"] == 1


@pytest.mark.parametrize("cover", ["0E+00", "NA", "-", "0,0 %"])
def test_a_cover_that_is_none_is_absence(tmp_path, cover):
    truth = (
        f"quadrat_id;species;cover\nA;Poa annua;1.25E+01\nA;Poa alpina;{cover}\nA;Rosa rubra;2a\n"
    )
    predicted = "quadrat_id,species,score\nA,Poa annua,1\nA,Rosa rubra,1\n"
    assert metrics(evaluate(tmp_path, predicted, truth))["f1"] == 1
