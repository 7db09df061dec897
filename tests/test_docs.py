import re
import runpy
from pathlib import Path

import pytest

from ppl_topics.catalog import CATALOG

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/own-models.md"])
def test_the_first_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("reviews.csv").write_text("body\n" + "clean quiet room\ntasty fresh breakfast\n" * 10)
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1])
    assert runpy.run_path("example.py")["fit"].topic_word().sum(1) == pytest.approx(1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([\w./-]+\.md)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_name_is_in_the_table_of_models():
    assert [name for name in CATALOG if f"`{name}`" not in (ROOT / "docs/inference.md").read_text()] == []
