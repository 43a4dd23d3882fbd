"""`analyze --html` writes one small page that stands alone, and on which text from a log stays text."""

import json
import random
import re
from collections.abc import Iterable
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

from harness import autotune

LOG = Path("a.log")
PAGE = Path("a.html")
HOSTILE = """"'></title></svg><script>x()</script><img src=x>&lt;"""
TAGS = {"html", "head", "meta", "title", "style", "body", "header", "h1", "h2", "h3", "p", "b", "i", "div"}
TAGS |= {"span", "figure", "figcaption", "table", "tr", "th", "td", "svg", "g", "rect", "path", "text"}
ATTRIBUTES = {"lang", "charset", "http-equiv", "name", "content", "class", "style", "title", "role"}
ATTRIBUTES |= {"aria-label", "viewbox", "x", "y", "width", "height", "d"}


class Page(HTMLParser):
    """Reading one checks that nothing on it can load or run anything."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.markup = markup
        self.texts: list[str] = []
        self.feed(markup[markup.index("<body>") :])
        assert "default-src 'none'" in markup
        assert not re.search(r"url\(|@import|://|<link|<script|\b(nan|inf)%", markup)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        assert tag in TAGS
        assert {name for name, _ in attrs} <= ATTRIBUTES

    def handle_data(self, data: str) -> None:
        if data.strip():
            self.texts.append(data)

    def after(self, text: str) -> list[str]:
        return self.texts[self.texts.index(text) + 1 :]


def trial(task: str = "t", seconds: float = 1e-3, error_no: int = 0, **fields: Any) -> dict[str, Any]:
    line = {"v": 1, "type": "trial", "task": task, "target": "chip", "config": {}, "error_no": error_no}
    return line | {"costs": [] if error_no else [seconds]} | fields


def lines(trials: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(each) + "\n" for each in trials)


def page_of(trials: Iterable[dict[str, Any]]) -> Page:
    LOG.write_text(lines(trials))
    autotune("analyze", LOG, "--html", PAGE)
    return Page(PAGE.read_text())


def test_the_verdict_comes_first_and_a_stuck_run_is_marked() -> None:
    page = page_of([trial()] * 700 + [trial(error_no=7, all_cost=0.25, message="no reply")] * 300)
    assert page.texts[0] == "Verdict: stuck since line 701"
    assert re.findall("<h2>(.*)</h2>", page.markup) == [
        "Best so far",
        "Timeline",
        "Share of the latency",
        "Time lost by cause",
        "Knobs that matter",
    ]
    assert "Ends in 300 failures in a row, from line 701" in page.texts
    assert '<path class="alarm" d="M700.0 ' in page.markup
    assert "Trials 697 to 704; no error: 4; run time-out: 4" in page.texts
    assert page.after("no reply")[:4] == ["701", "300", "75.0 s", "100.0%"]


def test_a_healthy_run_has_no_mark_and_its_shares_follow_the_counts() -> None:
    page = page_of([trial("a", 2e-3), trial("b", 1e-3, count=6)] * 10 + [trial("a", error_no=1)])
    assert page.texts[0] == "Verdict: healthy"
    assert 'class="alarm' not in page.markup
    shares = page.after("Share of 8.00 ms")
    assert shares[:10] == ["b", "1.00 ms", "6", "6.00 ms", "75.0%", "a", "2.00 ms", "1", "2.00 ms", "25.0%"]


def test_only_the_knob_that_sets_the_time_matters() -> None:
    chance = random.Random(1)
    configs: list[Any] = [
        {"tile": [chance.randrange(4), chance.choice([2, 8])], "index": i} for i in range(400)
    ]
    page = page_of(trial(seconds=chance.uniform(1, 1.001) / each["tile"][1], config=each) for each in configs)
    assert page.after("Variance explained") == ["t", "tile[1]", "8", "2", "4.00x", "100.0%"]


def test_a_curve_starts_afresh_with_a_new_space_version() -> None:
    times = [(1e-3, 1), (4e-3, 2), (1e-4, 1), (2e-3, 2)]
    page = page_of(trial(seconds=seconds, space_version=version) for seconds, version in times)
    assert 'aria-label="From 4.00 ms to 2.00 ms"' in page.markup


def test_text_from_a_log_stays_text() -> None:
    same: dict[str, Any] = {"target": "target" + HOSTILE, "name": "name" + HOSTILE}
    fast = trial(config={"knob" + HOSTILE: "fast" + HOSTILE}, **same)
    slow = trial(seconds=1, config={"knob" + HOSTILE: "slow" + HOSTILE}, **same)
    failed = trial(error_no=4, config={"knob" + HOSTILE: HOSTILE}, message="message\0" + HOSTILE, **same)
    for trials in ([failed] * 20, [fast, slow, failed, failed, failed] * 20 + [fast]):
        page = page_of(trials)
    for start in ("target", "name", "knob", "fast", "slow", "message\\x00"):
        assert start + HOSTILE in page.texts


def test_the_page_stays_small_whatever_the_log_holds() -> None:
    def each(i: int) -> dict[str, Any]:
        task, long = i % 600, '"' * (20_000 if i >= 59_400 else 1)
        fields = {"target": f"chip{task % 12}", "name": long, "message": long, "config": {"k": i // 600 % 5}}
        return trial(f"t{task}", 1 / (i + 1), i % 7 and i % 11 % 9, **fields)

    page = page_of(map(each, range(60_000)))
    assert "4 targets not shown." in page.texts
    assert PAGE.stat().st_size < 3 << 20


def test_a_long_descent_keeps_its_ends() -> None:
    page = page_of(trial(seconds=1 / i) for i in range(1, 20_001))
    assert 'aria-label="From 1.00 s to 50.0 us"' in page.markup
    assert PAGE.stat().st_size < 50_000


def test_the_log_and_the_page_may_be_pipes() -> None:
    result = autotune("analyze", "-", "--html", "-", stdin=lines([trial()] * 10))
    assert Page(result.stdout).texts[0] == "Verdict: healthy"
    assert result.stdout.endswith("</html>\n")
    assert "Verdict: healthy" in result.stderr


def test_the_page_replaces_neither_a_log_nor_the_other_output() -> None:
    LOG.write_text(lines([trial()]))
    PAGE.symlink_to(LOG)
    assert "its own log" in autotune("analyze", LOG, "--html", PAGE, status=2).stderr
    assert "same file" in autotune("analyze", LOG, "--html", "-", "--t4", "-", status=2).stderr
    assert LOG.read_text() == lines([trial()])
