import csv
import json
import os
import pickle
from io import StringIO

import numpy as np
import pytest
import torch
from scipy.special import softmax

from mmpretrain_ipe import IPEInferencer, Steerer
from tests.steering.problems import CLASSES, LONG_TAIL, draw, rule

KNOWN, LABELS = draw(400, LONG_TAIL)
NEW, TRUTH = draw(150, seed=1)
KNOWN, NEW = KNOWN.round(4), NEW.round(4)
RULES = [rule("recall", "fg", 0.8), rule("cost", "b", 4, "a")]


def table(scores, labels=None, title="{}", label="label", more=None, separator=","):
    columns = {"path": [f"{n}.jpg" for n in range(len(scores))], **(more or {})}
    columns |= {title.format(name): scores[:, c] for c, name in enumerate(CLASSES)}
    columns |= {} if labels is None else {label: labels}
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "\n".join(separator.join(map(str, row)) for row in rows) + "\n"


def names(labels):
    return np.array(CLASSES)[labels]


def predicted(text):
    return [row["label"] for row in csv.DictReader(StringIO(text))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "known.csv").write_text(table(KNOWN, names(LABELS)))
    (tmp_path / "new.csv").write_text(table(NEW))
    (tmp_path / "rules.json").write_text(json.dumps(RULES))
    return tmp_path


@pytest.fixture(scope="module")
def wanted():
    return Steerer(CLASSES).fit(KNOWN, LABELS).steer(RULES).predict(NEW).tolist()


def test_a_labelled_table_gives_labels_scores_rules_and_a_report(cli, folder, wanted):
    (folder / "new.csv").write_text(table(NEW, names(TRUTH)))
    outputs = ["--out", "out.csv", "--metrics", "m.json", "--report", "r.html"]
    result = cli(
        "steer", "known.csv", "new.csv", "--preference", "rules.json", "--save-rules", "r.yaml",
        *outputs,
    )  # fmt: skip
    assert result.code == 0 and "false alarms" in result.err and "B50" in result.err
    rows = list(csv.DictReader((folder / "out.csv").open()))
    assert [row["label"] for row in rows] == wanted and rows[3]["path"] == "3.jpg"
    metrics = json.loads((folder / "m.json").read_text())
    assert metrics["lt/top1"] == pytest.approx(100 * (names(TRUTH) == wanted).mean())
    assert metrics["vector/backward50"] > metrics["vector/uniform"] and "f" in metrics["preference"]
    assert (folder / "r.html").stat().st_size > 10_000
    assert predicted(cli("steer", "known.csv", "new.csv", "--preference", "r.yaml").out) == wanted


EXTRA = dict(id=range(400), age=30 + np.arange(400) % 50, pred=names(KNOWN.argmax(1)))
TABLES = {
    "prefix": table(KNOWN, names(LABELS), "logit_{}", "y_true"),
    "brackets and capitals": table(KNOWN, names(LABELS), "Score ({})", "Ground truth").upper(),
    "indices": table(KNOWN, LABELS),
    "other columns": table(KNOWN, names(LABELS), more=EXTRA | dict(confidence=KNOWN.max(1))),
    "an untitled label": table(KNOWN, names(LABELS), label="answer"),
    "decimal commas": "Export, 3 May\n\n"
    + table(KNOWN, names(LABELS), separator=";").replace(".", ",").replace(",jpg", ".jpg"),
    "unlabelled rows": table(np.r_[KNOWN, NEW], [*names(LABELS), *[""] * len(NEW)]),
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_tables_as_people_save_them_give_the_same_labels(cli, folder, wanted, text):
    (folder / "known.csv").write_text(text)
    result = cli("steer", "known.csv", "new.csv", "--preference", "rules.json")
    assert [label.lower() for label in predicted(result.out)] == wanted, result.err


def test_new_columns_may_have_another_order_or_only_numbers(cli, folder, wanted):
    for header, scores in ((CLASSES[::-1], NEW[:, ::-1]), (range(7), NEW), ((), NEW)):
        header = ",".join(map(str, header))
        np.savetxt("new.csv", scores, "%.4f", ",", header=header, comments="")
        result = cli("steer", "known.csv", "new.csv", "--preference", "rules.json")
        assert predicted(result.out) == wanted, result.err


def test_arrays_and_mmpretrains_predictions_give_the_same_labels(cli, folder, wanted):
    np.savez("known.npz", logits=KNOWN, labels=names(LABELS), classes=CLASSES)
    np.save("new.npy", NEW)
    assert (
        predicted(cli("steer", "known.npz", "new.npy", "--preference", "rules.json").out) == wanted
    )
    from mmengine import dump

    for name, scores, labels in (("known", KNOWN, LABELS), ("new", NEW, TRUTH)):
        pairs = zip(torch.tensor(scores).softmax(1), torch.tensor(labels)[:, None], strict=True)
        dump([dict(pred_score=s.clone(), gt_label=y.clone()) for s, y in pairs], f"{name}.pkl")
    (folder / "classes.txt").write_text("\n".join(CLASSES))
    options = ["--classes", "classes.txt", "--preference", "rules.json"]
    result = cli("steer", "known.pkl", "new.pkl", *options)
    assert result.code == 0, result.err
    assert (np.array(predicted(result.out)) == wanted).mean() > 0.98


@pytest.mark.parametrize("scores", [KNOWN, softmax(KNOWN, 1)], ids=["logits", "probabilities"])
def test_a_class_without_labelled_images_stays_a_class(cli, folder, scores):
    (folder / "known.csv").write_text(table(scores[LABELS < 6], names(LABELS[LABELS < 6])))
    assert "No labelled image is of g" in cli("steer", "known.csv").err


def test_training_counts_say_what_is_rare(cli, refused, folder):
    (folder / "known.csv").write_text(table(NEW[:140], names(np.arange(140) % 7)))
    assert "--classes" in refused("steer", "known.csv", "--preference", "1,1,50")
    (folder / "known.csv").write_text(table(KNOWN, names(LABELS)))
    rows = [f"{name};{10 * 2**place}" for place, name in enumerate(CLASSES)]
    (folder / "classes.csv").write_text("\n".join(["Class;Count", *rows[::-1]]))
    arguments = ["steer", "known.csv", "new.csv", "--preference", "1,7,50"]
    by_labels, by_counts = cli(*arguments), cli(*arguments, "--classes", "classes.csv")
    assert predicted(by_counts.out).count("a") > 5 * predicted(by_labels.out).count("a")


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


BAD = {
    "nan": (
        "known.csv",
        table(KNOWN, names(LABELS)).replace(f",{KNOWN[5, 2]},", ",NaN,"),
        "line 7",
    ),
    "label": ("known.csv", table(KNOWN, ["gg", *names(LABELS)[1:]]), "'gg' is not a class"),
    "no labels": ("known.csv", table(KNOWN), "has no labels"),
    "unclear": (
        "known.csv",
        table(KNOWN, names(LABELS), more=dict(size=100 + 40 * KNOWN[:, 0])),
        "whether the column size",
    ),
    "other classes": ("new.csv", table(NEW).replace(",g\n", ",h\n"), "column h is not one of"),
    "fewer classes": ("new.csv", "a,b\n0.5,0.5\n", "no column for the class c"),
    "other kind": ("new.csv", table(softmax(NEW, 1)), "were logits, but these are probabilities"),
    "empty": ("new.csv", "", "no rows of scores"),
    "contradiction": ("rules.json", json.dumps([*RULES, rule("share", "fg", 0)]), "contradict"),
}


@pytest.mark.parametrize(("name", "text", "cause"), BAD.values(), ids=BAD)
def test_bad_input_gets_one_line_and_writes_nothing(refused, folder, name, text, cause):
    (folder / name).write_text(text)
    options = ["--preference", "rules.json", "--out", "out.csv"]
    assert cause in refused("steer", "known.csv", "new.csv", *options)
    assert not (folder / "out.csv").exists()


def test_nothing_is_run_replaced_or_ignored(refused, folder):
    (folder / "known.pkl").write_bytes(pickle.dumps([Payload()]))
    assert "not plain data" in refused("steer", "known.pkl") and not (folder / "ran").exists()
    assert "is an input" in refused("steer", "known.csv", "new.csv", "--out", "known.csv")
    assert "--save-default goes with" in refused("steer", "known.csv", "--save-default")


def test_a_model_keeps_a_default_preference_and_names(cli, refused, digits, folder):
    from sklearn.datasets import load_digits

    images = (load_digits().images[:200, :, :, None].repeat(3, 3) * 15).astype(np.uint8)
    model = folder / "model.pth"
    model.write_bytes(digits.checkpoint.read_bytes())
    (folder / "names.csv").write_text("0,round\n8,round\n")
    (folder / "rules.yaml").write_text("- {kind: share, classes: [round], value: 0}")

    def labels(preference=None):
        return {r["pred_class"] for r in IPEInferencer(model, verbose=False)(images, preference)}

    options = ["--preference", "rules.yaml", "--save-default"]
    assert "no class round" in refused("steer", model, *options)
    assert model.read_bytes() == digits.checkpoint.read_bytes()
    assert cli("steer", model, *options, "--names", "names.csv").code == 0
    assert not {"0", "8"} & labels() and "0" in labels((1, 1, 1))
    assert "saved in the model" in cli("steer", model).err
    assert cli("steer", model, "--clear-default").code == 0
    assert "0" in labels() and "0" not in labels("rules.yaml")
