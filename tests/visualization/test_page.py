import shlex
import shutil
from dataclasses import replace

import pytest

from mmpretrain_ipe.visualization import class_figures
from mmpretrain_ipe.visualization.findings import Outcome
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
    "never tested",
]
CLIPBOARD = ["clipboard-read", "clipboard-write"]
SENTENCE = "don't miss <i id=italic>雪豹</i> or $HOME"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a page, which must raise no error and load nothing else."""
    problems, contexts = [], []

    def open_page(path, **options):
        contexts.append(browser.new_context(permissions=CLIPBOARD, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture(scope="module")
def odd(make_findings, tmp_path_factory):
    findings = make_findings(NAMES, [400, 150, 70, 40, 22, 9, 4, 1], [40] * 7 + [0], SENTENCE)
    path = tmp_path_factory.mktemp("odd") / "report.html"
    write_page(findings, path)
    return findings, path


def rows(page, table):
    return [row.locator("td").all_text_contents() for row in page.locator(f"#{table} tr").all()]


def shown_score(page, key):
    return float(page.inner_text(f"#score-{key} b").rstrip("%"))


def test_names_and_sentences_stay_text(odd, visit):
    page = visit(odd[1])
    assert sorted(row[1] for row in rows(page, "classes")) == sorted(NAMES)
    assert page.locator("#bold, #italic").count() == 0
    assert NAMES[0] in page.title() and SENTENCE in page.inner_text("header")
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
        assert (last[1], last[4]) == ("never tested", "–")
        page.click("[data-sort=recall]")


def test_the_page_fits_a_phone_and_works_without_scripts(odd, visit):
    page = visit(odd[1], viewport={"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert visit(odd[1], java_script_enabled=False).locator("img:visible").count() == 7


def test_8142_classes_give_a_small_page_that_finds_any_of_them(make_findings, tmp_path, request):
    names = [f"species {number}" for number in range(8142)]
    findings = make_findings(names, [2 + 100_000 // (100 + n) for n in range(8142)], [3] * 8142)
    write_page(findings, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 3e6
    page = request.getfixturevalue("visit")(tmp_path / "report.html")
    assert page.locator("#classes tr").count() == 200
    page.fill("#search", "SPECIES 8141")
    assert [row[1] for row in rows(page, "classes")] == ["species 8141"]


def test_equal_counts_and_no_mistakes(make_findings, tmp_path):
    findings = make_findings(["a", "b"], [30, 30], [5, 5])
    findings = replace(findings, chosen=Outcome(findings.labels, findings.chosen.scores))
    write_page(findings, tmp_path / "report.html")
    assert "equally frequent" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "correctly" in class_figures.confusions(findings).axes[0].texts[0].get_text()
