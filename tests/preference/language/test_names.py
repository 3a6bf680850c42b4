import pytest

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.encoder import DEFAULT_ENCODER
from mmpretrain_ipe.preference.language.names import ClassNames
from mmpretrain_ipe.preference.language.scoring import HELD_OUT
from mmpretrain_ipe.preference.language.spelling import plain
from mmpretrain_ipe.preference.language.wordlists import entries

CIFAR = (HELD_OUT / "classes.txt").read_text().split()


def resolve(words, classes=CIFAR):
    return set(ClassNames(classes, DEFAULT_ENCODER, dictionary={"mouth"}).resolve(words))


@pytest.mark.parametrize(
    ("words", "classes"),
    [
        ("Wolves", "wolf"),
        ("mice", "mouse"),
        ("women", "woman"),
        ("butterflies", "butterfly"),
        ("BUSES", "bus"),
        ("Lawn Mowers", "lawn_mower"),
        ("lawnmower", "lawn_mower"),
        ("sofas", "couch"),
        ("oaks", "oak_tree"),
        ("lorries", "pickup_truck"),
        ("lepards", "leopard"),
        ("the bus class", "bus"),
        ("school buses", "bus"),
        ("tigers lions bears", "tiger lion bear"),
        ("trees", "maple_tree oak_tree palm_tree pine_tree willow_tree"),
        ("big cats", "leopard lion tiger"),
        ("people", "baby boy girl man woman"),
        ("insects", "bee beetle butterfly caterpillar cockroach"),
    ],
)
def test_words_find_their_classes(words, classes):
    assert resolve(words) == set(classes.split())


@pytest.mark.parametrize(
    "words", ["cheetahs", "moose", "mouth", "sea lions", "birch trees", "dogs", "cars", "quokkas"]
)
def test_a_neighbour_is_not_taken_for_a_class(words):
    assert resolve(words) == set()


@pytest.mark.parametrize(
    ("words", "classes", "found"),
    [
        ("carrot", ["Carrots", "Leek"], ["Carrots"]),
        ("eggplants", ["Aubergine", "Leek"], ["Aubergine"]),
        ("milk", ["Milk", "Oat-Milk"], ["Milk"]),
        ("glasses", ["glass", "glasses"], ["glasses"]),
        ("tench", ["tench, Tinca tinca", "goldfish"], ["tench, Tinca tinca"]),
        ("sooty albatross", ["003.Sooty_Albatross", "004.Ani"], ["003.Sooty_Albatross"]),
        ("stop signs", ["StopSign", "Yield"], ["StopSign"]),
        ("creme brulee", ["crème brûlée", "flan"], ["crème brûlée"]),
        ("sevens", ["1", "7", "17"], ["7"]),
        ("class 7", ["class_007", "class_017"], ["class_007"]),
        ("18", ["1", "8", "17"], []),
        ("lions", ["sea_lion", "walrus"], []),
        ("tigers", ["tiger_shark", "walrus"], []),
        ("tomato", ["Tomato___blight", "Tomato___ok", "Corn"], ["Tomato___blight", "Tomato___ok"]),
        ("HER2+", ["HER2+", "HER2-"], ["HER2+"]),
        ("HER2", ["HER2+", "HER2-"], []),
        ("A", ["A-", "A", "A+"], ["A"]),
        ("🦊", ["🐺", "", "fox"], []),
        ("🐺", ["🐺", "", "fox"], ["🐺"]),
        (" ", ["", "fox"], []),
        ("rose\u0301", ["rose", "tulip"], []),
        ("rose\u0301", ["rose", "rosé"], ["rosé"]),
        ("cracked", ["crack", "good"], ["crack"]),
        ("defects", ["MT_Crack", "MT_Fray", "MT_Free"], []),
        ("Melanomas", {"mel": ["melanoma", "cancer"], "bcc": ["cancer"]}, ["mel"]),
        ("cancerous", {"mel": ["cancer"], "bcc": ["cancer"], "nv": []}, ["mel", "bcc"]),
        ("halibut", ["plaice", "cod"], []),
        ("sole", {"plaice": ["flatfish"], "Dover_sole": ["flatfish"]}, ["Dover_sole"]),
        ("blank", ["blank page", "invoice"], ["blank page"]),
        ("Panthera foo", ["Panthera leo", "Abies alba"], []),
    ],
)
def test_any_models_names(words, classes, found):
    assert resolve(words, classes) == set(found)


def test_a_tie_between_spellings_is_refused():
    with pytest.raises(PreferenceError, match='could be "Leek" or "leek"'):
        resolve("LEEKS", ["Leek", "leek"])


def test_a_long_list_of_names_gives_typos_and_suggestions():
    classes = [f"Genus{n} species" for n in range(3000)] + ["Abies alba"]
    names = ClassNames(classes, DEFAULT_ENCODER, dictionary=())
    assert names.resolve("abies albba") == ["Abies alba"]
    assert names.closest("Abies grandis")[0] == "Abies alba"


@pytest.mark.parametrize("name", ["synonyms", "groups", "misnomers"])
def test_the_lexicon_is_written_as_it_is_looked_up(name):
    assert [entry for entry in entries(name) if plain(entry) != entry] == []
