import re
import shlex
from collections import Counter
from dataclasses import replace

import pytest

from mmpretrain_ipe.visualization import class_figures
from mmpretrain_ipe.visualization.findings import SuspectLabel
from mmpretrain_ipe.visualization.page import write_page

# matplotlib warns of each letter that it draws as a box, and of a layout that does not fit.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

NAMES = [
    "</script><b id=bold>a</b>",
    r"$5 \notacommand{ $10",
    "{{ 7 * 7 }} &amp; <!--",
    "雪豹",
    "نمر",
    "हिम तेंदुआ 🐆",
    "a very long name " * 9 + "indeed",
    "Crème-fraîche",
]
SENTENCE = "don't miss <i id=italic>雪豹</i> or $HOME"


@pytest.fixture(scope="module")
def odd(make_findings, tmp_path_factory):
    findings = make_findings(NAMES, [400, 150, 70, 40, 22, 9, 4, 1], [40] * 7 + [0], SENTENCE)
    findings = replace(findings, suspects=[SuspectLabel("<u id=line>a</u>/1.png", *NAMES[:2])])
    path = tmp_path_factory.mktemp("odd") / "report.html"
    write_page(findings, path)
    return findings, path


def rows(page, table):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{table} tr").evaluate_all(cells)


def shown_score(page, key):
    return float(page.inner_text(f"#score-{key} b").rstrip("%"))


def test_names_and_sentences_stay_text(odd, visit):
    page = visit(odd[1])
    assert sorted(row[1] for row in rows(page, "classes")) == sorted(NAMES)
    assert page.locator("#bold, #italic, #line").count() == 0
    assert NAMES[0] in page.title() and SENTENCE in page.inner_text("#summary")
    assert "<u id=line>" in page.inner_text("#suspects")
    assert shlex.split(page.inner_text("#option")) == ["--preference", SENTENCE]


def test_the_control_shows_the_outcome_of_each_stop(odd, visit):
    findings, path = odd
    page = visit(path)
    yours = pytest.approx(findings.chosen.scores["few"], abs=0.051)
    assert shown_score(page, "few") == yours
    for tilt, middle, value in ((0, 2, "100,10,1"), (12, 4, "1,8.94,5"), (16, 0, "1,2.5,100")):
        page.fill("#tilt", str(tilt))
        page.fill("#middle", str(middle))
        assert page.inner_text("#option") == f"--preference {value}"
        outcome = findings.by_stop[findings.control.values.index(value)]
        for key in ("many", "medium", "few", "balanced", "top1"):
            assert shown_score(page, key) == pytest.approx(outcome.scores[key], abs=0.051)
        named, true = outcome.predicted == 3, findings.labels == 3
        hits = int((named & true).sum())
        row = next(row for row in rows(page, "classes") if row[1] == NAMES[3])
        assert [float(row[column].rstrip("%")) for column in (4, 6)] == pytest.approx(
            [100 * hits / 40, 100 * hits / int(named.sum())], abs=0.051
        )
        pairs = Counter(zip(findings.labels.tolist(), outcome.predicted.tolist(), strict=True))
        assert sorted(rows(page, "pairs")) == sorted(
            [NAMES[a], NAMES[b], f"{images} of 40"] for (a, b), images in pairs.items() if a != b
        )
        more = sum(
            int((o.predicted == findings.labels).sum()) * sign
            for o, sign in ((outcome, 1), (findings.balanced, -1))
        )
        words = f"{abs(more)} {'more' if more > 0 else 'fewer'} right" * (more != 0)
        assert page.inner_text("#score-top1 .images") == words
        assert page.inner_text("#score-few .range") == "likely {:.0f} to {:.0f}%".format(
            *outcome.intervals["few"]
        )
    page.click("#given")
    assert shown_score(page, "few") == yours
    page.click("#reset")
    assert page.inner_text("#option") == "--preference 1,1,1"


def test_the_chart_and_the_keyboard_move_the_value_to_copy(odd, visit):
    page = visit(odd[1])
    page.click("#chart", position={"x": 5, "y": 100})
    page.press("#tilt", "ArrowRight")
    page.click("#copy")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == "--preference 50,7.07,1"


def test_a_class_without_test_images_sorts_last_and_has_no_recall(odd, visit):
    page = visit(odd[1])
    for descending in (False, True):
        *scored, last = rows(page, "classes")
        recalls = [float(row[4].rstrip("%")) for row in scored]
        assert recalls == sorted(recalls, reverse=descending)
        assert (last[1], last[4]) == ("Crème-fraîche", "–")
        page.click("[data-sort=recall]")


def test_on_a_phone_a_scroll_leaves_the_preference_and_a_tap_or_drag_moves_it(odd, visit, swipe):
    page = visit(odd[1], phone=True)
    page.fill("#tilt", "12")
    for start in ("#chart", "#tilt", "#middle"):
        assert swipe(page, start, 0.2, 3, -150) > 50
        assert page.inner_text("#option") == "--preference 1,2.24,5"
        assert (page.input_value("#tilt"), page.input_value("#middle")) == ("12", "2")
    page.tap("#copy")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == "--preference 1,2.24,5"
    page.tap("#chart", position={"x": 44, "y": 100})
    assert page.inner_text("#option") == "--preference 100,10,1"
    swipe(page, "#chart", 0.5, 160, 0)
    assert page.inner_text("#option") == "--preference 1,10,100"
    page.tap("#tilt")
    assert page.inner_text("#option") == "--preference 1,1,1"


def test_the_page_fits_a_phone_and_works_without_scripts(odd, visit):
    page = visit(odd[1], phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    precision = page.locator("th.precision").bounding_box()
    assert precision["x"] + precision["width"] < 360
    # The figures are 10 inches wide, with lettering of 10 points.
    assert page.locator(".figure img").first.bounding_box()["width"] * 10 / 720 > 11
    page = visit(odd[1], java_script_enabled=False)
    assert page.locator("img:visible").count() == 7
    assert "of 280 images labelled right" in page.inner_text("#summary")


def test_a_search_overlooks_spelling_and_agrees_with_the_tables_after_back(odd, visit):
    page = visit(odd[1])
    page.fill("#search", "creme FRAICHE")
    assert [row[1] for row in rows(page, "classes")] == ["Crème-fraîche"]
    assert {row[1] for row in rows(page, "pairs")} == {"Crème-fraîche"}
    page.goto("about:blank")
    page.go_back()
    assert len(rows(page, "classes")) == (1 if page.input_value("#search") else 8)


def test_a_class_chosen_by_keyboard_shows_what_it_is_taken_for(odd, visit):
    findings, page = odd[0], visit(odd[1])
    page.locator("#classes").get_by_text("雪豹").locator("..").press("Enter")
    taken = set(findings.chosen.predicted[findings.labels == 3].tolist()) - {3}
    assert {row[1] for row in rows(page, "pairs")[: len(taken)]} == {NAMES[c] for c in taken}
    assert all("雪豹" in row for row in rows(page, "pairs"))
    page.keyboard.press("Enter")
    assert not all("雪豹" in row for row in rows(page, "pairs"))


def test_copy_works_without_the_clipboard_api_or_says_that_it_cannot(odd, visit):
    page = visit(odd[1])
    page.evaluate("window.board = navigator.clipboard; delete Navigator.prototype.clipboard")
    page.fill("#tilt", "0")
    page.click("#copy")
    assert page.evaluate("board.readText()") == "--preference 100,10,1"
    page.evaluate("void (document.execCommand = () => false)")
    page.click("#reset")
    page.click("#copy")
    assert "Ctrl+C" in page.inner_text("#copied") and page.inner_text("#copy") == "Copy"


def test_all_text_on_the_cards_has_enough_contrast(odd, visit):
    def luminance(colour):
        levels = (int(level) / 255 for level in re.findall(r"\d+", colour))
        linear = (v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in levels)
        return sum(w * v for w, v in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    page = visit(odd[1])
    colours = page.locator(".card *").evaluate_all("all => all.map(n => getComputedStyle(n).color)")
    ground = page.locator(".card").first.evaluate("n => getComputedStyle(n).backgroundColor")
    assert min((luminance(ground) + 0.05) / (luminance(c) + 0.05) for c in colours) >= 4.5


def test_8142_classes_give_a_small_page_that_finds_any_of_them(make_findings, tmp_path, request):
    names = [f"species {number}" for number in range(8142)]
    findings = make_findings(names, [2 + 100_000 // (100 + n) for n in range(8142)], [3] * 8142)
    write_page(findings, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 3e6
    page = request.getfixturevalue("visit")(tmp_path / "report.html")
    assert page.locator("#classes tr").count() == 200
    pane = page.locator(".scroll").first
    pane.evaluate("node => node.scrollTop = 2000")
    page.click("[data-sort=name]")
    assert pane.evaluate("node => node.scrollTop") == 0
    page.fill("#search", "SPECIES 8141")
    assert [row[1] for row in rows(page, "classes")] == ["species 8141"]

    page.fill("#search", "species 7")
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#classes tr").count() == 1111
    assert pane.evaluate("node => node.scrollHeight - node.clientHeight") == 0


def test_equal_counts_and_no_mistakes(make_findings, tmp_path):
    findings = make_findings(["a", "b"], [30, 30], [5, 5])
    findings = replace(findings, chosen=replace(findings.chosen, predicted=findings.labels))
    write_page(findings, tmp_path / "report.html")
    assert "equally frequent" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "correctly" in class_figures.confusions(findings).axes[0].texts[0].get_text()
