import re
from random import Random

from mmpretrain_ipe.preference.language.tagger.augment import draw_epoch
from mmpretrain_ipe.preference.language.tagger.facts import Fact
from mmpretrain_ipe.preference.language.tagger.markup import (
    parse_line,
    read_rule_corpus,
    strip_marks,
)


def test_a_reading_becomes_facts_about_its_letters():
    text = "find «x 90%» of [a cats] but not [b lions], {no quickly}; fewer [c dogs]"
    marked = parse_line("recall a-b x; down4 c", text)
    facts = ("recall x", "first x a", "except x b", "no", "down c")
    assert (marked.facts, marked.levels) == ({Fact(*f.split()) for f in facts}, {"c": 4})
    typed, spans = strip_marks(text)
    assert typed == "find 90% of cats but not lions, quickly; fewer dogs"
    assert (spans["x"], spans["no"]) == ([(5, 8)], [(32, 39)])


def test_an_epoch_is_seeded_and_every_fact_has_its_words():
    corpus = read_rule_corpus()[::6]
    epoch = draw_epoch(corpus, [], len(corpus), Random(1))
    assert epoch == draw_epoch(corpus, [], len(corpus), Random(1))
    for marked in epoch:
        typed, spans = strip_marks(marked.text)
        assert not re.search(r"[\[\]«»{}|]|\$[A-Za-z]|LIST|GROUP", typed), marked.text
        assert {key for fact in marked.facts for key in fact[1:] if key} <= spans.keys()
