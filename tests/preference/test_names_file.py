import pytest

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.preference.names_file import read_names


def names(tmp_path, text, classes=("mel", "bcc", "nv")):
    (tmp_path / "names.csv").write_text(text, encoding="cp1252")
    return read_names(tmp_path / "names.csv", classes)


@pytest.mark.parametrize(
    "text",
    [
        "mel,mélanome,cancer\nbcc,cancer\n",
        "nv\nMEL;mélanome;cancer\nbcc;;cancer\n",
        "class,name,group\nmel,mélanome,cancer\nbcc,-,cancer\nnv,,\n",
        "Kürzel;Bedeutung\nmel;mélanome;cancer\nbcc;cancer\nnv\n",
        'dx,other names\nmel,"mélanome, cancer"\nbcc,cancer\n',
        "mel,mélanome; cancer\nbcc,cancer\n",
        "class,name\nmel,mélanome\n# Groups\nmel,cancer\nbcc,cancer\nbcc,bcc\n",
        "Our codes\n\n,Name,Group,Code,Images,Notes\n0,mélanome,cancer,mel,9,ask\n1,,cancer,bcc,8,",
        "mel: mélanome, cancer\nbcc = cancer\n",
    ],
)
def test_every_form_gives_the_same_names(tmp_path, text):
    assert names(tmp_path, text) == {"mel": ["mélanome", "cancer"], "bcc": ["cancer"], "nv": []}


@pytest.mark.parametrize(
    ("text", "classes", "found"),
    [
        ("id,name\n0,leek\n1,pear\n", "01", {"0": ["leek"], "1": ["pear"]}),
        ("label,name\nlabel,sticker\n", ["label", "cap"], {"label": ["sticker"], "cap": []}),
        ('a,"ulcer, deep"\n', "ab", {"a": ["ulcer, deep"], "b": []}),
    ],
)
def test_numbers_titles_and_commas_can_be_in_names(tmp_path, text, classes, found):
    assert names(tmp_path, text, classes) == found


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mell,melanoma\nbcc,cancer\n", "line 1: the model has no class 'mell'. Closest: mel"),
        ("mell,cancer group\nbcc,cancer group\n", "line 1: the model has no class 'mell'"),
        ("class,name\nmel,cancer\n,mole\n", "line 3: the class is blank"),
        ("wolf,predator\n", "names none of the classes"),
        ("", "names none of the classes"),
        ("mel\nbcc\n", "gives no other names"),
    ],
)
def test_a_table_that_cannot_work_names_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        names(tmp_path, text)
