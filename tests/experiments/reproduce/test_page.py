from dataclasses import replace

import pytest
from modelindex.load_model_index import load

from mmpretrain_ipe import UserError
from mmpretrain_ipe.apis.configs import find_config
from mmpretrain_ipe.experiments.reproduce.model_index import render_index
from mmpretrain_ipe.experiments.reproduce.page import render_page, summarise
from mmpretrain_ipe.experiments.reproduce.records import Record, merge, read_records
from mmpretrain_ipe.experiments.reproduce.tables import TABLES

STALE = "Run tools/reproduce.py without arguments."


def runs(config, key, values):
    return [
        Record(config, seed, "9 images of 3 classes", "CPU", "2", 10.0 * seed, False, 1, {key: v})
        for seed, v in enumerate(values)
    ]


def rows(name, records):
    page = render_page(f"<!-- table: {name} -->\nold\n<!-- end -->", records)
    return [line[2:-2].split(" | ") for line in page.splitlines() if line.startswith("|")][2:]


def test_the_docs_agree_with_the_results_file(root):
    records = read_records(root / "docs/results.json")
    page = (root / "docs/results.md").read_text(encoding="utf-8")
    assert "<!-- table: " in page and page == render_page(page, records), STALE
    assert (root / "model-index.yml").read_text(encoding="utf-8") == render_index(records), STALE


def test_every_table_names_shipped_configs():
    assert all(find_config(name).is_file() for table in TABLES.values() for name in table.configs)


def test_the_interval_is_students():
    # t is 4.303 for three values and 12.706 for two.
    assert summarise([50, 52, 54]) == "52.0 ± 5.0"
    assert summarise([50, 51]) == "50.5 ± 6.4"
    assert summarise([50.04]) == "50.0"


def test_a_row_shows_its_own_scores_and_what_they_knew():
    records = runs("baselines/balpoe", "lt/mean", [50, 52, 54])
    records += runs("baselines/sade", "adapted/mean", [40])
    records += runs("baselines/softmax train_cfg.max_epochs=1", "lt/mean", [5])
    shown = {tuple(row[:2]): row[-3:] for row in rows("baselines", records)}
    assert shown["BalPoE", "nothing"] == ["52.0 ± 5.0", "2.00", "3"]
    assert shown["SADE", "unlabelled images"] == ["40.0", "–", "1"]
    assert ("BalPoE", "the true prior") not in shown and ("Softmax", "nothing") not in shown
    assert shown["*IPE, quoted from Table 3*", "*a sentence*"] == ["*55.1*", "–", "–"]


def test_what_is_not_measured_is_one_sentence():
    page = render_page("<!-- table: large -->\n<!-- end -->", [])
    assert page.splitlines()[2:-2] == ["Not measured: ImageNet-LT; iNaturalist 2018; Places-LT."]


def test_the_time_of_a_resumed_run_is_left_out():
    first, *rest = runs("mine.py", "lt/top1", [50, 50, 50])
    (row,) = rows("runs", [replace(first, resumed=True), *rest])
    assert row == ["`mine.py`", "CPU", "15", "50.0 ± 0.0", "0, 1, 2"]


@pytest.mark.parametrize(
    "page",
    [
        "<!-- table: typo -->\n<!-- end -->",
        "<!-- table: cue -->\nProse that must not be lost.\n<!-- table: runs -->\n<!-- end -->",
    ],
)
def test_a_wrong_marker_is_refused(page):
    with pytest.raises(UserError, match="marker"):
        render_page(page, [])


def test_runs_on_other_data_are_not_averaged():
    first, second = runs("mine.py", "lt/top1", [50, 90])
    with pytest.raises(UserError, match="file of its own"):
        merge([first, replace(second, data="4 images of 2 classes")])


def test_runs_of_a_changed_config_are_not_averaged():
    first, second = runs("mine.py", "lt/top1", [50, 90])
    with pytest.raises(UserError, match="different settings"):
        merge([replace(first, fingerprint="a"), replace(second, fingerprint="b")])


def test_openmmlabs_loader_reads_the_index(root, tmp_path):
    assert not load(str(root / "model-index.yml")).check(silent=True)
    records = runs("ipe/resnet32_cifar100lt_ir10", "lt/top1", [60, 61])
    (tmp_path / "model-index.yml").write_text(render_index(records))
    (model,) = (model for model in load(str(tmp_path / "model-index.yml")).models if model.results)
    assert (model.config, model.in_collection) == ("configs/ipe/resnet32_cifar100lt_ir10.py", "IPE")
    assert model.results[0].dataset == "CIFAR-100-LT (IR 10)"
    assert model.results[0].metrics == {"Top 1 Accuracy": 60.5}
