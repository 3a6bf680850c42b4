import pytest

from mmpretrain_ipe import PreferenceError, read_preference
from mmpretrain_ipe.preference import costs_file

CLASSES = {"mel": ["melanoma", "cancer"], "bcc": ["cancer"], "nv": []}


def read(tmp_path, text, classes=CLASSES):
    (tmp_path / "costs.csv").write_text(text, encoding="utf-8")
    return read_preference(tmp_path / "costs.csv", classes)


def costs(preference):
    assert not preference.class_weights
    assert all(rule.kind == "cost" for rule in preference.rules)
    return {(*rule.classes, said): rule.value for rule in preference.rules for said in rule.said}


@pytest.mark.parametrize(
    "text",
    [
        ",mel,bcc,nv\nmel,0,,20\nbcc,,0,2.5\nnv,,,0\n",
        "Costs;May\n;Predicted label\ntrue\\predicted;NV;Melanoma;Notes\nbcc;2,5\nmel;20;-;ask\n",
        ",,mel,bcc,nv\nTrue,mel,3,,23\n,bcc,,-1,1.5\n",
        "predicted/true,mel,bcc\nnv,20,2.5\nTotal,20,2.5\n",
        "mel,bcc,nv\nmel,0,,20\nbcc,,0,2.5\nnv,,,0\n",
        ",nv\nmel,20\nbcc,2.5\n",
        "true,said,cost\n,,EUR\nmel,nv,20 €\nbcc,nv,2.5 €\n",
        "Cost,Predicted,Class\n20,nv,mel\n2.5,nv,bcc\n",
        "mel,nv,20\nbcc,nv,2.5\n",
    ],
)
def test_every_form_gives_the_same_costs(tmp_path, text):
    assert costs(read(tmp_path, text)) == {("mel", "nv"): 20, ("bcc", "nv"): 2.5}


def test_class_names_may_hold_a_word_that_also_heads_columns(tmp_path):
    preference = read(tmp_path, ",class_a,class_b\nclass_a,0,3\n", ["class_a", "class_b"])
    assert costs(preference) == {("class_a", "class_b"): 3}


def test_a_group_stands_for_each_of_its_classes(tmp_path):
    preference = read(tmp_path, ",cancer,nv\ncancer,0,9\nnv,2,0\n")
    assert [(rule.classes, rule.said, rule.value) for rule in preference.rules] == [
        (("mel",), ("bcc",), 0),
        (("mel",), ("nv",), 9),
        (("bcc",), ("mel",), 0),
        (("bcc",), ("nv",), 9),
        (("nv",), ("mel", "bcc"), 2),
    ]


@pytest.mark.parametrize(
    "text", [",0,1\n0,0,2\n1,5,0\n", "true,1,0\n0,2,0\n1,0,5\n", "said,true,cost\n1,0,2\n0,1,5\n"]
)
def test_the_classes_may_be_numbers(tmp_path, text):
    assert costs(read(tmp_path, text, "012345")) == {("0", "1"): 2, ("1", "0"): 5}


@pytest.mark.parametrize("text", ["class,cost\nmel,5\n", "class,like,weight\nmel,nv,5\n"])
def test_one_cost_for_a_class_is_still_its_weight(tmp_path, text):
    assert read(tmp_path, text).class_weights == {"mel": 5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",mel,bcc,nevus\nmel,0,1,9\n", "line 1: the model has no class 'nevus'"),
        (",mel,nv\nmell,0,9\nnv,1,0\n", "line 2: the model has no class 'mell'"),
        (",mel,nv\nmel,0,high\nnv,1,0\n", "line 2: 'high' is not a number"),
        (",mel,nv\nmel,0,1,5\nnv,1,0\n", "line 1: the class is blank"),
        (",mel,nv\nmel,90,10\nnv,5,95\n", "line 2: labelling mel as nv costs less"),
        (",mel,nv\nmel,0\nnv,,0\n", "no cost for any mistake"),
        ("mel,nv\n0,9\n1,0\n", "does not name its rows"),
        ("Predicted,mel,nv\nmel,0,9\nnv,1,0\n", "unclear what its rows are"),
        ("true,said,cost\ncancer,nv,5\nmel,nv,9\n", "line 3: labelling mel as nv has two costs"),
        ("a,b,cost\nmel,nv,5\nbcc,nv,9\n", "head them true,said,cost"),
        ("true,said,cost\nmel,nv,1,5\n", "head them true,said,cost"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, cause):
    with pytest.raises(PreferenceError, match=cause):
        read(tmp_path, text)


def test_too_many_costs_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(costs_file, "MAX_PAIRS", 1)
    with pytest.raises(PreferenceError, match="limit"):
        read(tmp_path, "true,said,cost\ncancer,nv,5\n")
