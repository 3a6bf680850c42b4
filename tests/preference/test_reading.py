from unicodedata import normalize

import pytest

from mmpretrain_ipe import PreferenceError, read_preference

CLASSES = ["wolf", "pickup_truck", "7"]


@pytest.mark.parametrize(
    "given",
    [" 1 2 5", "(1, 2, 5)", "1:2:5", "10%,20%,50%", "head=1, medium=2, tail=5", [0.1, 0.2, 0.5]],
)
def test_numbers_are_scaled_to_sum_to_one(given):
    assert read_preference(given).vector == pytest.approx((0.125, 0.25, 0.625))


@pytest.mark.parametrize("given", ["-1,1,1", "0,0,0", "1,2", "1,2,3,4", "nan,1,1", "inf,1,1", 3])
def test_bad_numbers_are_refused(given):
    with pytest.raises(PreferenceError, match="three numbers"):
        read_preference(given)


def weights(tmp_path, text):
    (tmp_path / "mix.csv").write_text(text, encoding="utf-8")
    return read_preference(str(tmp_path / "mix.csv"), CLASSES).class_weights


@pytest.mark.parametrize(
    "text",
    [
        "class,count\nwolf,1000\npickup_truck,100\n7,10\n",
        "wolf,1000\npickup_truck,100\n7,10",
        "\ufeffExpected in May\r\n\r\nCount;Class\r\n1 000;Wolf\r\n100;Pickup Truck\r\n10;7\r\n",
        'id,name,count\n1,wolf,"1,000"\n2,pickup-truck,100\n3,7,10\n,Total,1110\n',
        "wolf 1000\npickup truck: 100\n7 = 10\n",
        "# Counted in May, by hand\nwolf,1000\n#wolf,3\npickup_truck,100\n7,10",
        "class;count\nwolf;1.000\npickup_truck;100,0\n7;10\n",
        "class;share\nwolf;0,5\npickup_truck;0,05\n7;0,005\n",
    ],
)
def test_counts_become_factors_around_one(tmp_path, text):
    assert weights(tmp_path, text) == pytest.approx({"wolf": 10, "pickup_truck": 1, "7": 0.1})


@pytest.mark.parametrize("below", ["", ",x\n", "(name),(times)\n", "Agreed in May\n---,---\n"])
def test_weights_may_name_only_some_classes(tmp_path, below):
    assert weights(tmp_path, f"class,weight\n{below}wolf,4\n7,0\n") == {"wolf": 4, "7": 0}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("class,count\nwolf,4\n", "no row for pickup_truck"),
        ("Sorted by,priority\nclass,value\nwolf,4\n", "no row for pickup_truck"),
        (
            "class,weight\nwolf,4\npikup,2\n",
            "line 3: the model has no class 'pikup'. Closest: pickup",
        ),
        ("class,weight\nwolf,4\nWolf,2\n", "listed twice"),
        ("class,weight\nwolf,-4\n", "not a number of 0 or more"),
        ("class,weight\nwolf,lots\npickup_truck,2\n", "line 2: 'lots' is not a number"),
        ("class,weight\nwolf,lots\n,x\npickup_truck,2\n", "line 2: 'lots' is not a number"),
        ('class,weight\nwolf,"1,500"\n', "thousands or a decimal"),
        ("wolf,1.500\npickup_truck,20\n7,3", "thousands or a decimal"),
        ("class,weight\n,3\nwolf,4\n", "line 2: the class is blank"),
        ("wolv,3\npickup_truck,20\n7,3", "line 1: the model has no class 'wolv'"),
        ("class,weight\nwolf,1,5\n", "which column"),
        ("wolf,0\npickup_truck,0\n7,0\n", "every value"),
        ("class,count\nbear,4\n", "names none of the model's classes"),
        ("class,count\nwolf,\n", "no row with a class and a number"),
        ("", "no row with a class and a number"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, cause):
    with pytest.raises(PreferenceError, match=cause):
        weights(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [",class,weight\n0,2,5\n1,0,4\n", "weight,digit\n5,2\n4,0\n", "id;label;cost\n1;2;5\n2;0;4\n"],
)
def test_numbered_classes_are_not_mistaken_for_a_row_index_or_the_values(tmp_path, text):
    (tmp_path / "mix.csv").write_text(text)
    assert read_preference(tmp_path / "mix.csv", "012345").class_weights == {"2": 5, "0": 4}


def test_a_pandas_series_of_counts_is_no_cost_matrix(tmp_path):
    (tmp_path / "mix.csv").write_text(",0\n0,4\n1,1\n")
    assert read_preference(tmp_path / "mix.csv", "01").class_weights == pytest.approx(
        {"0": 2, "1": 0.5}
    )


def test_two_columns_that_could_be_the_classes_are_refused(tmp_path):
    (tmp_path / "mix.csv").write_text("id,digit,weight\n0,2,5\n1,0,4\n")
    with pytest.raises(PreferenceError, match="has the classes"):
        read_preference(tmp_path / "mix.csv", "012345")


def test_a_table_is_found_as_people_name_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mix.csv").write_text("class,weight\nwolf,4\n")
    (tmp_path / "mix.xlsx").write_bytes(b"PK\x03\x04\xff")
    assert read_preference("~/mix.csv ", CLASSES).class_weights == {"wolf": 4}
    with pytest.raises(PreferenceError, match="as a workbook"):
        read_preference("~/mix.xlsx", CLASSES)


def test_the_keys_of_a_dictionary_are_not_read_as_a_vector():
    with pytest.raises(PreferenceError, match="class_weights"):
        read_preference({"0": 5, "1": 1, "2": 1}, "012")


@pytest.mark.parametrize("name", ["A", "A-", "HER2+", "#1 Grade", "rosé", "🍎", "Total", "weight"])
def test_a_row_lands_on_exactly_its_class(tmp_path, name):
    classes = ["A", "A-", "HER2+", "HER2-", "#1 Grade", "rosé", "rose", "🍎", "Total", "weight"]
    (tmp_path / "mix.csv").write_text(f"class,weight\n{normalize('NFD', name)},5\n", "utf-8")
    assert read_preference(tmp_path / "mix.csv", classes).class_weights == {name: 5}


@pytest.mark.parametrize(
    ("name", "cause"), [("🍐", "no class"), ("#2 Grade", "no class"), ("CARDIGAN", "could be")]
)
def test_an_unknown_or_tied_name_lands_on_none(tmp_path, name, cause):
    (tmp_path / "mix.csv").write_text(f"class,weight\n{name},5\n🍎,2\n", "utf-8")
    with pytest.raises(PreferenceError, match=f"line 2: .*{cause}"):
        read_preference(tmp_path / "mix.csv", ["🍎", "#1 Grade", "Cardigan", "cardigan"])


def test_a_count_of_zero_stays_zero(tmp_path):
    found = weights(tmp_path, "class,count\nwolf,4\npickup_truck,1\n7,0\n")
    assert found == pytest.approx({"wolf": 2, "pickup_truck": 0.5, "7": 0}, abs=1e-12)


@pytest.mark.parametrize(("title", "mix"), [("count", True), ("share", True), ("weight", False)])
def test_counts_are_a_class_mix_and_weights_are_not(tmp_path, title, mix):
    (tmp_path / "mix.csv").write_text(f"class,{title}\na,3\nb,1\n")
    assert read_preference(tmp_path / "mix.csv", "ab").weights_are_mix == mix


def test_a_group_can_have_a_weight_but_not_a_count(tmp_path):
    path, classes = tmp_path / "mix.csv", {"mel": ["cancer"], "bcc": ["cancer"], "nv": ["mole"]}
    path.write_text("class,weight\nCancer,5\nmole,0.5\n")
    assert read_preference(path, classes).class_weights == {"mel": 5, "bcc": 5, "nv": 0.5}
    path.write_text("class,count\nCancer,5\nmole,50\n")
    with pytest.raises(PreferenceError, match="line 2: Cancer is 2 classes"):
        read_preference(path, classes)
