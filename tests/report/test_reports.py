"""Each kind of HTML report in Chromium, on a phone and on a desktop, light and dark."""

import copy
import itertools
import random
import shutil

import pytest
from models import ROOT, memory, repetition, stand_in
from msgspec.structs import replace

import qecwitness as qw
from qecwitness.files import from_json, to_json
from qecwitness.rates.results import Cost, Rate, Rates, Ratio
from qecwitness.report.labels import Mark, place_labels
from qecwitness.search.results import Results, Run

LONG = "a_name_with_no_break_" * 8

LABEL_BOXES = """[...document.querySelectorAll('figure > svg')].map(svg => [svg,
    ...svg.querySelectorAll('text')].map(each => each.getBoundingClientRect().toJSON()))"""
WIDEST = """Math.max(document.documentElement.scrollWidth,
    ...[...document.querySelectorAll('body *')].map(each => each.getBoundingClientRect().right))"""
TEXT_COLOURS = """[...new Set([...document.querySelectorAll('body *:not(svg *)')]
    .filter(each => [...each.childNodes].some(node => node.data?.match(/\\w/))).map(each => {
        let under = each;
        while (getComputedStyle(under).backgroundColor.endsWith(', 0)')) under = under.parentNode;
        return getComputedStyle(each).color + ';' + getComputedStyle(under).backgroundColor;
    }))]"""


def some_rates(finding):
    budget = {"gate": {"CX": 1.1, LONG: 0.4, "H": -0.01}}
    rates = [
        Rate(
            target=f"{LONG}.stim",
            subject=subject,
            scale=scale,
            rate=rate * scale**2,
            interval=(0.9 * rate * scale**2, 1.1 * rate * scale**2),
            converged=scale < 1,
            method="paths",
            by_weight={2: 0.9, 3: 0.1},
            error_budget=budget,
            costs=[Cost(kind="miscorrection", if_fixed=rate * scale**2 / 2)],
        )
        for subject, rate in [("mine", 1e-3), ("theirs", 2e-3)]
        for scale in (0.00125, 0.9, 0.95, 1)
    ]
    rates.append(Rate(target="c.stim", subject="broken", scale=1, findings=[finding]))
    names = {"target": LONG, "subject": "theirs", "baseline": "mine"}
    return Rates(rates=rates, comparisons=[Ratio(**names, scale=1, ratio=2, interval=(1.9, 2.1))])


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    quick = {"first": True, "workers": 1}
    repetition().to_file(named := folder / f"<b>&{LONG}.stim")
    raised = qw.test(named, stand_in("raises"), out=folder, **quick)
    wrong = qw.test(memory(), "pymatching-correlated", out=folder, **quick)
    many = [
        replace(wrong, target=f"{n}.stim", findings=copy.deepcopy(wrong.findings))
        for n in range(40)
    ]
    many += [replace(wrong, target=LONG, status="passed", findings=[]) for _ in range(37)]
    many += [raised, replace(raised, target="again.stim", findings=copy.deepcopy(raised.findings))]
    many.append(Run.untested("bad.stim", "mine", qw.InputError(LONG)))
    results = {
        "decoder": wrong,
        "lattice": qw.test(memory(distance=15, rounds=2), stand_in("raises_on_heavy"), **quick),
        "conformance": qw.conformance("vacuous", **quick),
        "pipeline": qw.test(f"{ROOT}/examples/pipelines/repetition.py:buggy", **quick),
        "gadget": qw.test(f"{ROOT}/examples/gadgets/flag.py:wrong_hook", **quick),
        "campaign": Results(runs=many),
        "rates": some_rates(raised.findings[0]),
    }
    for kind, result in results.items():
        qw.write_html(result, folder / f"{kind}.html")
    return folder, results


@pytest.fixture(scope="module")
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium).new_page()


def contrast(colours):
    """As WCAG defines it, for "rgb(...);rgb(...)"."""
    lights = []
    for colour in colours.split(";"):
        parts = [((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in colour[4:-1].split(",")]
        lights.append(0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2] + 0.05)
    return max(lights) / min(lights)


def overlap(a, b):
    across = a["left"] < b["right"] and b["left"] < a["right"]
    return across and a["top"] < b["bottom"] and b["top"] < a["bottom"]


def test_every_kind_of_report_in_a_browser(tab, reports):
    """One test, so that parallel workers do not each build the reports."""
    folder, results = reports
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    for kind in results:
        tab.set_viewport_size({"width": 1280, "height": 800})
        tab.goto((folder / f"{kind}.html").as_uri())
        assert tab.locator("h1").inner_text() == "qecwitness: failed"
        assert tab.locator("#overview").bounding_box()["y"] < 200
        assert tab.locator("b, script").count() == 0
        links = tab.locator("a[href^='#']").evaluate_all("all => all.map(a => a.hash)")
        assert links and tab.evaluate("all => all.every(id => document.querySelector(id))", links)
        CONTENT[kind](tab)
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        check_layout(tab, kind)
    assert len(requests) == len(results)

    stored = from_json(to_json(results["decoder"]), Run)
    stored.findings[0].witness = "gone.json"
    qw.write_html(stored, folder / "stored.html")
    assert "DEPOLARIZE2" in (folder / "stored.html").read_text()


def check_layout(tab, kind):
    backgrounds = set()
    for width, scheme in itertools.product([390, 1280], ["light", "dark"]):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        assert tab.evaluate(WIDEST) <= width, (kind, width)
        assert min(map(contrast, tab.evaluate(TEXT_COLOURS))) >= 4.5, (kind, scheme)
        backgrounds.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
        for figure, *labels in tab.evaluate(LABEL_BOXES):
            assert not any(itertools.starmap(overlap, itertools.combinations(labels, 2))), kind
            for label in labels:
                assert figure["left"] <= label["left"] and label["right"] <= figure["right"], kind
                assert label["height"] >= 10, (kind, width)
    assert len(backgrounds) == 2


def decoder_page(tab):
    assert "decision" in tab.locator("tr.diverges").inner_text()
    assert tab.locator("figure > svg circle.lit").count() > 0
    assert tab.locator("figure > svg circle.error").count() == 2
    assert "MARK" in tab.locator("a.crumble").get_attribute("href")
    assert tab.locator(".weights").count() == tab.locator(".coverage").count() == 1


def lattice_page(tab):
    """The run wrote no witness file, and is drawn all the same."""
    marks = tab.locator("figure > svg circle:is(.lit, .error)").count()
    assert tab.locator("figure > svg text").count() == marks >= 6


def conformance_page(tab):
    assert tab.locator(".model pre").inner_text().startswith("error(0.01) D0 L0")


def pipeline_page(tab):
    assert tab.locator("figure > svg text").all_text_contents() == ["X0", "check 0"]


def gadget_page(tab):
    assert "flag.py:16" in tab.locator(".finding").inner_text()
    assert "error left" in tab.locator("tr.diverges").inner_text()


def campaign_page(tab):
    """Its 80 runs have 40 wrong answers, one exception that is met twice, and a refusal."""
    assert tab.evaluate("document.documentElement.scrollHeight") < 6000
    assert tab.locator("#overview tbody tr").count() == 42
    assert not tab.locator("#problem-41").is_visible()
    tab.locator("#overview a", has_text="unhandled").click()
    shown = tab.locator("#problem-41")
    shown.wait_for()
    assert "<script>alert(1)</script>" in shown.inner_text() and "again.stim" in shown.inner_text()
    assert "<b>&" in tab.locator(".finding h3").last.inner_text()


def rates_page(tab):
    overview = tab.locator("#overview").inner_text()
    assert "from 0.002 to 0.001" in overview and "2 times as often" in overview
    assert overview.count("not converged") == 2


CONTENT = {
    "decoder": decoder_page,
    "lattice": lattice_page,
    "conformance": conformance_page,
    "pipeline": pipeline_page,
    "gadget": gadget_page,
    "campaign": campaign_page,
    "rates": rates_page,
}


def test_crowded_labels_move_apart_or_are_left_out():
    rng = random.Random(0)
    marks = [Mark("lit", rng.gauss(190, 9), rng.gauss(90, 9), 4, f"D{n}00") for n in range(60)]
    labels = place_labels(marks, 380, 180)
    assert 15 < len(labels) < len(marks)
    for a, b in itertools.combinations(labels, 2):
        assert abs(a.y - b.y) >= 15 or abs(a.x - b.x) >= 3.6 * len(a.text + b.text)
