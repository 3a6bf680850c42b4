import json
import re
from random import Random

import pytest

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.preference.language.direction.augment import draw_epoch
from mmpretrain_ipe.preference.language.examples import Example, Span, read_corpus, unmark
from mmpretrain_ipe.preference.language.scoring import HELD_OUT
from mmpretrain_ipe.preference.language.spelling import plain
from mmpretrain_ipe.preference.language.tagger.markup import read_rule_corpus, strip_marks
from mmpretrain_ipe.preference.language.training_data import read_own
from mmpretrain_ipe.preference.scenarios import SCENARIOS

OWN = [Example("rare, please", "tail", 4), Example("more [+5 wolves]", "none")]


def test_brackets_become_spans():
    assert unmark("[+5 wolves] not [-7], [=sea lions]") == (
        "wolves not 7, sea lions",
        [Span(0, 6, "class", "up", 5), Span(11, 12, "class", "down"), Span(14, 23, "class")],
    )


def test_training_never_sees_a_scenario_sentence():
    corpus = read_corpus()
    seen = {plain(unmark(e.marked)[0]) for e in corpus + draw_epoch(corpus, Random(0))}
    assert len(corpus) > 5000
    assert seen.isdisjoint(plain(scenario.sentence) for scenario in SCENARIOS)


def test_the_corpus_leaves_out_the_held_out_sentences():
    seen = {plain(unmark(example.marked)[0]) for example in read_corpus()}
    seen |= {plain(strip_marks(marked.text)[0]) for marked in read_rule_corpus()}
    for path in HELD_OUT.glob("*.jsonl"):
        cases = map(json.loads, path.read_text(encoding="utf-8").splitlines())
        assert not sum(plain(case["text"]) in seen for case in cases), path.name


def test_an_epoch_is_seeded_and_leaves_no_markup_behind():
    corpus = read_corpus()[::3]
    epoch = draw_epoch(corpus, Random(1))
    assert epoch == draw_epoch(corpus, Random(1)) != draw_epoch(corpus, Random(2))
    assert [e.intent for e in epoch[: len(corpus)]] == [e.intent for e in corpus]
    assert [e for e in epoch if re.search(r"\{[-+=a-z]+\}|\[[-+=]", unmark(e.marked)[0])] == []
    assert all(unmark(e.marked)[1] for e in epoch if e.intent == "none")


@pytest.mark.parametrize(
    "table",
    [
        "tail4\trare, please\nnone\tmore [+5 wolves]\n",
        "plain\ttail4\trare, please\nplain\tnone\tmore [+5 wolves]\n",
        '"rare, please",tail4\nmore [+5 wolves],none\n',
        '\ufeffLabel,Text\r\nTail4,"rare, please"\r\n,\r\nNONE,more [+5 wolves]\r\n',
        "My sentences\n\nSentence;Note;Label\nrare, please;;tail 4\nmore [+5 wolves];new;none\n",
        "My sentences\ntail4;rare, please\nnone;more [+5 wolves]\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, table):
    path = tmp_path / "own.csv"
    path.write_bytes(table.encode())
    assert read_own([path]).examples == OWN


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "has no sentences"),
        ("tail3,fine\ntail9,rare\n", "line 2: 'tail9' is not a label"),
        ("tail3,rare, please\n", "line 1 has over 2 cells"),
        ("none,more wolves\n", r"line 1: mark each named class as \[\+name\]"),
        ("tail3,more [+wolves\n", "line 1: mark each named class"),
        ("label,text\ntail3,\n", "line 2: give a sentence"),
        ("recall a x,catch 95% of [a wolves]\n", "line 1: 'recall a x' does not fit its sentence"),
    ],
)
def test_a_bad_row_is_named(tmp_path, table, message):
    path = tmp_path / "own.csv"
    path.write_text(table)
    with pytest.raises(UserError, match=message):
        read_own([path])
