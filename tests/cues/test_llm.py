import json

import pytest

from mmpretrain_ipe.cues.llm import read_reply
from mmpretrain_ipe.cues.names import NameIndex

INDEX = NameIndex(["cat", "catfish", "dog", "fox"])


def test_a_reply_cut_off_anywhere_gives_only_whole_answers():
    reply = json.dumps({"dog": ["fox", "catfish"], "cat": [], "fox": ["dog", "cat"]}, indent=1)
    whole = [(2, [3, 1]), (0, []), (3, [2, 0])]
    for end in range(len(reply) + 1):
        assert read_reply(reply[:end], INDEX) == dict(whole[: reply[:end].count("]")])


@pytest.mark.parametrize("reply", ["", "No.", "[1]", '{"dog": 3}', '{"dog": [null, {}]}', "]{"])
def test_nonsense_gives_no_answer(reply):
    assert read_reply(reply, INDEX) == {}


def test_one_object_for_each_class():
    assert read_reply('{"dog": ["fox"]}\n{"fox": ["Dogs", "fox"]}', INDEX) == {2: [3], 3: [2]}
