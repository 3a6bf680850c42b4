"""The served page in a browser."""

import shlex
from contextlib import closing

import pytest
import yaml

import mmpretrain_ipe
from mmpretrain_ipe.experiments.benchmark.serving import write_untrained
from mmpretrain_ipe.fileio.files import file_digest
from mmpretrain_ipe.serving.service import Service

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)

MARKUP = "<img src=x id=injected>"


def wish(page, sentence):
    page.fill("#sentence", sentence)
    page.press("#sentence", "Enter")
    expect(page.locator("#recent thead .current")).to_have_text(sentence)


def counts(page):
    return [int(text.replace(",", "")) for text in page.locator("#effect b").all_text_contents()]


def opened(page):
    expect(page.locator("#reading li").first).to_be_visible()
    return page


def test_a_copied_option_and_the_rules_file_give_the_pages_figures_in_the_test_command(
    server, visit, cli, digits, digits_config, read_metrics, tmp_path, monkeypatch
):
    page = opened(visit(server.url))
    monkeypatch.chdir(tmp_path)

    def check_against_the_test_command():
        page.click("#copy")
        expect(page.locator("#copy")).to_have_text("Copied")
        option = shlex.split(page.evaluate("navigator.clipboard.readText()"))
        assert cli("test", digits_config, digits.checkpoint, "--work-dir", ".", *option).code == 0
        metrics = read_metrics(tmp_path)
        for key in ("top1", "many", "few"):
            assert page.inner_text(f"#score-{key} b") == f"{metrics[f'lt/{key}']:.1f}%"
        assert metrics["lt/few"] != digits.metrics["lt/few"]

    wish(page, "Don't miss the rare ones")
    check_against_the_test_command()
    page.select_option("#focus", label="loops")
    page.fill("#target", "97")
    page.press("#target", "Enter")
    expect(page.locator("#reading")).to_contain_text("of 100 images that are 8 or 9, at least 97")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / download.value.suggested_filename)
    rules = yaml.safe_load((tmp_path / "rules.yaml").read_text())
    assert rules["rules"] == [{"kind": "recall", "classes": ["8", "9"], "value": 0.97}]
    assert rules["vector"][2] > 0.5
    check_against_the_test_command()

    answer = server.post("steer", json={"preference": rules}).json()["counts"]
    (loops,) = answer["sets"]
    assert page.is_visible("#shortfall") == (loops["found"] < 97)
    assert counts(page) == [
        loops["found"],
        loops["missed"],
        loops["false_alarms"],
        answer["review"],
    ]


def test_wishes_by_keyboard_stand_side_by_side_and_a_refusal_changes_nothing(server, visit):
    page = opened(visit(server.url))
    wish(page, "never miss 9")
    assert page.locator("#focus option:checked").inner_text() == "9"
    first = counts(page)
    for numbers in ("9,3,1", "50,7,1", "1,2,3"):
        wish(page, numbers)
    assert page.locator("#recent tbody tr").first.locator("td").last.inner_text() == str(first[0])
    page.locator("#recent").get_by_role("button", name="never miss 9").press("Enter")
    expect(page.locator("#option")).to_contain_text("--preference 'never miss 9' --names ")
    assert counts(page) == first and page.locator("#recent .current :focus").count() == 1

    page.fill("#sentence", "1,2")
    page.press("#sentence", "Enter")
    expect(page.locator("#refusal")).to_contain_text("Not applied. 1,2 is not a preference")
    assert counts(page) == first

    for title in ("Rare ×1.5", "Rare ×2"):
        page.press("#tilt", "ArrowRight")
        expect(page.locator("#recent thead .current")).to_have_text(title)
    titles = page.locator("#recent thead button").all_text_contents()
    assert titles == ["Balanced", "Rare ×2", "1,2,3", "50,7,1", "9,3,1"]

    pair = page.locator("#pairs tr").first
    truth, taken, images = pair.locator("td").all_text_contents()
    pair.locator("button").press("Enter")
    expect(page.locator("#about")).to_contain_text(f"“{truth}” that are taken for “{taken}”")
    labels = page.locator("#gallery .facts b").all_text_contents()
    assert labels == [truth, taken] * min(12, int(images.split()[0]))


def test_on_a_phone_a_tap_on_the_curve_sets_a_target_and_a_scroll_does_not(
    server, serving, visit, swipe
):
    with serving(server.service, "a-token-of-some-length") as locked:
        page = opened(visit(f"{locked.url}?token=a-token-of-some-length", phone=True))
        assert page.url == locked.url
        expect(page.locator("#curve polyline")).to_be_visible()
        found, _, false_alarms, _ = counts(page)
        assert swipe(page, "#curve", 0.5, 0, -150) > 50
        assert page.inner_text("#option") == "--preference 1,1,1"
        page.tap("#curve", position={"x": 250, "y": 225})
        expect(page.locator("#reading")).to_contain_text("at least")
        assert counts(page)[0] > found and counts(page)[2] > false_alarms
        page.tap("#curve", position={"x": 45, "y": 60})
        expect(page.locator("#reading")).to_contain_text("at most")
        assert "at least" not in page.inner_text("#reading") and counts(page)[2] <= false_alarms
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_two_classes_from_a_correction_to_retraining(
    make_photos, digits_config, tiny, serving, visit, tmp_path
):
    photos = make_photos(tmp_path / "photos/train", {MARKUP: 60, "雪豹": 30}).parent
    make_photos(photos / "test", {MARKUP: 6, "雪豹": 5}, seed=1)
    wrong = (photos / "test/雪豹/0.png").rename(photos / "test" / MARKUP / "=<b id=injected>.png")
    before = {path: file_digest(path) for path in photos.rglob("*.png")}
    options = tiny.options | {"train_cfg.max_epochs": 6}

    def train():
        return mmpretrain_ipe.train(
            digits_config, data=photos, work_dir=tmp_path / "work", cfg_options=options
        )

    assert train().metrics["lt/top1"] == pytest.approx(100 * 10 / 11)
    with closing(Service(tmp_path / "work")) as service, serving(service) as server:
        page = opened(visit(server.url, phone=True))
        card = page.locator("#gallery li")
        expect(card).to_contain_text(wrong.name)
        expect(card.locator("img")).to_have_js_property("naturalWidth", 16)
        for right in (11, 10):
            card.locator(".action").tap()
            expect(page.locator("#points")).to_contain_text(f"{right} of 11 images labelled right")
        card.locator(".frame").tap()
        page.select_option("#viewer-label", "雪豹")
        page.get_by_text("Save the label").tap()
        expect(page.locator("#corrections")).to_contain_text("1 corrected label")
        assert sorted(page.locator("#classes td:nth-child(4)").all_text_contents()) == ["5", "6"]

        (tmp_path / "notes.jpg").write_text("no image")
        page.set_input_files("#files", [wrong, tmp_path / "notes.jpg"])
        expect(page.locator("#tried .verdict")).to_have_text("雪豹")
        expect(page.locator("#tried .heat")).to_be_visible()
        expect(page.locator("#tried")).to_contain_text("Not read: not an image")

        wish(page, "1,1,3")
        page.tap("#save")
        expect(page.locator("#saved")).to_contain_text("Saved")
        page.reload()
        expect(page.locator("#reading")).to_contain_text("saved in the model")
        assert not page.locator("#injected").count()
    assert train().metrics["lt/top1"] == 100
    assert {path: file_digest(path) for path in photos.rglob("*.png")} == before


@pytest.mark.parametrize(("classes", "held_out"), [(3000, 1500), (3, 0)])
def test_thousands_of_classes_and_a_model_without_data(
    classes, held_out, serving, visit, pngs, tmp_path
):
    path = write_untrained("ipe/resnet20_digitslt", tmp_path / "model.pth", classes, held_out)
    with closing(Service(path, with_data=False)) as service, serving(service) as server:
        page = opened(visit(server.url, phone=True))
        page.fill("#sentence", "1,2,5")
        page.tap("#ask button")
        expect(page.locator("#reading")).to_contain_text("favour the rare classes")
        page.set_input_files(
            "#files", {"name": "a.png", "mimeType": "image/png", "buffer": pngs[0]}
        )
        expect(page.locator("#tried .verdict")).to_contain_text("species")
        assert page.locator("#pictures").count() == 0
        assert page.locator("#effect").count() == bool(held_out)
        if held_out:
            assert "1,500 held-out images" in page.inner_text("header")
            page.select_option("#focus", label="species 1499")
            assert sum(counts(page)[:2]) == 1
            assert page.locator("#classes tr").count() == 200
            page.fill("#search", "species-2999")
            assert page.locator("#classes .name").all_text_contents() == ["species 2999"]
