"""The page in real Chromium, with scripts blocked unless a test says otherwise."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from reporting.records import IMAGE, entry, stock_release, write

from tritoncheck.record.schema import BadReply, Diagnosis, LoadStep, Measurements, Placement
from tritoncheck.reporting import write_reports

WIDE, NARROW = {"width": 1280, "height": 720}, {"width": 375, "height": 720}
MARKUP = "</pre></style>\"'><img src=x.png onerror=\"document.title='ran'\"><script>document.title='ran'</script>"


def failure(name, text, **fields):
    step = LoadStep(
        concurrency=64,
        replies=128,
        bad_replies=32,
        peak_in_flight=64,
        first_token_seconds=None,
        latency_seconds=1.2,
        worst_latency_seconds=3,
        tokens_per_second=900,
    )
    measurements = Measurements(
        placements=[Placement(owner=text, wanted=[1], net_bytes={0: 27 << 30, 1: 1 << 20}, method=text)],
        load=[step],
        bad_replies=[BadReply(prompt=text, baseline=text, observed=f"1, 2, {text}", problem=text, start=6, end=999)],
    )
    diagnosis = Diagnosis(line=text, cause=text, advice=text)
    return entry(
        name, "failed", message=text, log_excerpt=text, diagnosis=diagnosis, measurements=measurements, **fields
    )


@pytest.fixture(scope="module")
def browser(slow):
    chromium = shutil.which("chromium")
    assert chromium, "These tests need Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    def show(*entries, viewport=WIDE, scripts=False, **run):
        write_reports(write(tmp_path, *entries, **run))
        page = browser.new_page(viewport=viewport, java_script_enabled=scripts, offline=True)
        page.goto((tmp_path / "index.html").as_uri())
        return page

    yield show
    for context in browser.contexts:
        context.close()


def test_the_first_screen_has_the_outcome_the_target_the_stand_ins_and_the_failure(show):
    page = show(*(entry(f"case_{n}.x") for n in range(60)), failure("z.x", "wanted GPU 1", simulated=True))
    for selector, words in [
        ("h1", "Failed"),
        (".banner", "stand-ins"),
        ("#tested", "24.10-vllm-python-py3"),
        ("#tested", "H100"),
        ("#attention", "wanted GPU 1"),
    ]:
        expect(page.locator(selector)).to_contain_text(words)
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)


def test_the_table_filters_by_verdict_and_topic(show):
    page = show(entry("a.x", topic="gpu"), entry("b.x", "failed", topic="gpu"), entry("c.x", "failed", topic="http"))
    shown = page.locator("#checks tbody th:visible")
    expect(shown).to_have_text(["a.x", "b.x", "c.x"])
    page.click("label:text-is('failed')")
    expect(shown).to_have_text(["b.x", "c.x"])
    page.click("label:text-is('gpu')")
    expect(shown).to_have_text(["b.x"])


def test_dozens_of_known_bugs_are_folded_and_one_click_away(show):
    page = show(*stock_release(), features_used=["ensembles"])
    expect(page.locator("#attention")).to_contain_text("a new crash")
    expect(page.locator("#yours .card:visible")).to_have_count(8)
    expect(page.locator("#known .card:visible")).to_have_count(0)
    page.click("#checks tr:has-text('known_bug_39') a")
    expect(page.get_by_role("link", name="example.org/39")).to_be_in_viewport()


def test_a_failure_is_drawn_and_explained(show):
    card = show(failure("a.x", "2, 2, 2", reports=["https://example.org/7786"]), viewport=NARROW).locator(".card")
    expect(card.locator(".memory td")).to_have_text(["27.0 GiB not wanted here", "1 MiB wanted here"])
    expect(card.get_by_role("img", name="Bad replies as load rises")).to_contain_text("32/128")
    expect(card.locator("mark")).to_have_text("2, 2, 2")
    expect(card.get_by_role("link", name="example.org/7786")).to_be_visible()
    expect(card.locator(".command")).to_have_text("tritoncheck run -k a")


def test_markup_stays_text_even_where_scripts_may_run(show):
    fields = {"title": MARKUP, "topic": MARKUP, "rerun": MARKUP, "reports": ["javascript:alert(1)"]}
    page = show(failure("a.x", MARKUP, evidence=["javascript:x"], **fields), entry("b.x", topic="t"), scripts=True)
    assert page.locator("img, script").count() == 0
    assert set(page.evaluate("[...document.links].map(link => link.protocol)")) == {"file:"}
    expect(page.locator(".log")).to_have_text(MARKUP)


@pytest.mark.parametrize("viewport", [WIDE, NARROW], ids=["wide", "narrow"])
def test_two_thousand_results_fit_the_window_and_a_cell_leads_to_its_failure(show, viewport):
    targets = [IMAGE.model_copy(update={"name": f"2.{40 + n}"}) for n in range(13)]
    entries = [entry(f"case_{n}.x", target=target.name) for n in range(154) for target in targets]
    entries += [failure("wordy.x", "x" * 900, target="2.40"), entry("z.x", "known", target="2.52", notes=["found"])]
    page = show(*entries, targets=targets, viewport=viewport)
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    page.click("#checks a.known")
    expect(page.locator("#known dd", has_text="found")).to_be_in_viewport()
