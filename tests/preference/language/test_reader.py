import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

from mmpretrain_ipe.errors import PreferenceError, UserError
from mmpretrain_ipe.preference.language import read_sentence, scenario_readings
from mmpretrain_ipe.preference.language.scoring import HELD_OUT, direction, read_cases, score
from mmpretrain_ipe.preference.language.stored import SHIPPED
from mmpretrain_ipe.preference.language.weights import load_weights, save_weights
from mmpretrain_ipe.preference.preference import UNIFORM
from mmpretrain_ipe.preference.scenarios import SCENARIOS

CIFAR = (HELD_OUT / "classes.txt").read_text().split()
DIGITS = [str(digit) for digit in range(10)]
OUTSIDE = Path(__file__).parents[4] / "shared" / "data" / "sentences.jsonl"


def signs(text, classes):
    weights = read_sentence(text, classes).class_weights
    return {name: "up" if weight > 1 else "down" for name, weight in weights.items()}


def test_the_shipped_reader_is_small():
    assert SHIPPED.stat().st_size < 10e6


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_stored_readings_are_live_readings_near_the_canonical_vectors(scenario):
    live = read_sentence(scenario.sentence, CIFAR).vector
    assert scenario_readings()[scenario.name] == pytest.approx(live, abs=1e-3)
    # Neighbouring scenarios differ in slope by a factor of 2 or more.
    assert abs(math.log(live[2] / live[0] / scenario.slope)) < math.log(2)


def test_development_sentences_meet_the_bar():
    scores = score(read_sentence, read_cases(HELD_OUT / "dev.jsonl")[::2], CIFAR)
    assert scores.share("direction right") >= 0.9
    for kind in ("plain", "scenario", "negation", "comparison"):
        assert scores.share(f"direction right: {kind}") >= 0.85
    assert scores.share("opposite direction accepted") <= 0.02
    assert scores.share("named classes right") >= 0.85
    assert scores.share("refused when it should be") >= 0.9
    assert scores.share("stronger wording is stronger") >= 0.9
    assert scores.share("other language refused or right") == 1


@pytest.mark.skipif(not OUTSIDE.exists(), reason="../shared/data/sentences.jsonl is absent")
def test_outside_sentences_meet_the_bar():
    scores = score(read_sentence, read_cases(OUTSIDE), CIFAR)
    assert scores.share("direction right") >= 0.9
    assert scores.share("named classes right") >= 0.85


@pytest.mark.parametrize(
    ("text", "side"),
    [
        ("Rare birds matter more than common birds.", "tail"),
        ("Common birds matter more than rare birds.", "head"),
        ("Rare birds matter less than common birds.", "head"),
        ("please ignore the infrequent labels", "head"),
        ("please don't ignore the infrequent labels", "tail"),
        ("we can train on what we have, but the mid-sized classes matter", "medium"),
    ],
)
def test_word_order_and_negation_decide(text, side):
    preference = read_sentence(text, CIFAR)
    assert (direction(preference), preference.class_weights, preference.text) == (side, {}, text)


@pytest.mark.parametrize("text", ["treat all classes equally", "never miss a wolf"])
def test_no_wish_for_a_group_is_exactly_uniform(text):
    assert read_sentence(text, CIFAR).vector == UNIFORM


@pytest.mark.parametrize(
    ("text", "classes", "wanted"),
    [
        ("never miss tigers or wolves", CIFAR, {"tiger": "up", "wolf": "up"}),
        (
            "small classes matter, plus never miss sharks or rays",
            CIFAR,
            {"shark": "up", "ray": "up"},
        ),
        (
            "boost Apples, oranges and pears",
            CIFAR,
            dict.fromkeys(("apple", "orange", "pear"), "up"),
        ),
        ("too many things get called a bus", CIFAR, {"bus": "down"}),
        ("Rare diseases such as melanoma are what matter", CIFAR, {}),
        ("too many false alarms for bus", CIFAR, {"bus": "down"}),
        ("ignore the trees", CIFAR, {name: "down" for name in CIFAR if name.endswith("_tree")}),
        (
            "boost the big cats but suppress lions",
            ["lion", "tiger"],
            {"lion": "down", "tiger": "up"},
        ),
        ("never miss a 7, and fewer false alarms for 1", DIGITS, {"7": "up", "1": "down"}),
        ("never miss n01440764", ["n01440764", "n01443537"], {"n01440764": "up"}),
        ("too many false alarms for 灰狼", ["灰狼", "狐狸"], {"灰狼": "down"}),
        ("boost Common Tern", ["common_tern", "rare_tern"], {"common_tern": "up"}),
        ("never miss no helmet", ["helmet", "no_helmet"], {"no_helmet": "up"}),
        ("never miss HER2+", ["HER2-", "HER2+", "HER2"], {"HER2+": "up"}),
        ("never miss HER2-.", ["HER2-", "HER2+", "HER2"], {"HER2-": "up"}),
        ("never miss 🐺", ["🦊", "🐺"], {"🐺": "up"}),
        ("never miss rose\u0301", ["rose", "ros\u00e9"], {"ros\u00e9": "up"}),
        ("never miss ros\u00e9", ["rose", "rose\u0301"], {"rose\u0301": "up"}),
        ("never miss leek", ["Leek", "leek"], {"leek": "up"}),
        ('boost "rare"', ["rare", "medium", "well done"], {"rare": "up"}),
    ],
)
def test_named_classes(text, classes, wanted):
    assert signs(text, classes) == wanted


def test_a_stronger_wording_gives_a_class_more_weight():
    wordings = ("favour wolves slightly", "favour wolves", "catch wolves at all costs")
    slight, plain, extreme = (read_sentence(t, CIFAR).class_weights["wolf"] for t in wordings)
    assert 1 < slight < plain < extreme


def test_a_recall_target_comes_with_a_group_wish_and_a_weight():
    preference = read_sentence("favour the rare classes, and at least 90% recall on wolf", CIFAR)
    assert direction(preference) == "tail"
    assert preference.recall_targets == {"wolf": 0.9}
    assert preference.class_weights["wolf"] > 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no words"),
        (" \n?!\u200b", "no words"),
        ("rare classes " * 200, "2,600 characters and the limit is 2,000"),
        ("a.b" * 300, "limit is 500"),
        ("what's the weather like in March?", "cannot honour .*weather"),
        ("never miss a cheetah", 'no class "cheetah". Closest: .*leopard'),
        ("favour the rare classes and never miss a zebra", 'no class "zebra"'),
        ("Les espèces rares sont celles qui nous intéressent", "only English"),
        ("редкие виды важнее", "only English"),
        ("at least 80% recall on the rare classes", "cannot honour"),
        ("catch 90% of wolves, and draw a box around each", 'cannot honour ".*draw a box'),
        ("wolves are 80% of the images and foxes are 45%", "add up to 125%"),
        ("boost wolves and suppress wolves", "both more and less of wolf"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(PreferenceError, match=cause) as refusal:
        read_sentence(text, CIFAR)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "classes", "cause"),
    [
        ("never miss 🦊", ["🐺", "🐻"], 'no class "🦊"'),
        ("never miss HER2", ["HER2+", "HER2-"], 'no class "HER2"'),
        ("never miss LEEK", ["Leek", "leek"], 'could be "Leek" or "leek"'),
    ],
)
def test_a_name_is_not_guessed(text, classes, cause):
    with pytest.raises(PreferenceError, match=cause):
        read_sentence(text, classes)


def test_an_encoder_with_other_weights_is_refused(tmp_path):
    shipped = load_weights(SHIPPED)
    card = replace(shipped.card, encoder_hash=shipped.card.encoder_hash[::-1])
    save_weights(replace(shipped, card=card), tmp_path / "reader.safetensors")
    with pytest.raises(UserError, match="has other weights than this reader was trained on"):
        read_sentence("rare first", reader=tmp_path / "reader.safetensors")


def test_a_named_class_needs_the_class_names():
    with pytest.raises(PreferenceError, match="no class names were given"):
        read_sentence("never miss a wolf")


@pytest.mark.parametrize("content", [None, b"", json.dumps({"not": "a reader"}).encode()])
def test_a_bad_reader_file_is_one_line(tmp_path, content):
    path = tmp_path / "reader.safetensors"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UserError, match=r"^cannot open the reader [^\n]*train-reader"):
        read_sentence("rare first", reader=path)
