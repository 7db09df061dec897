import re
from pathlib import Path

import pytest

from ppl_topics.catalog import CATALOG
from scripts import doc_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([\w./-]+\.\w+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_name_is_in_the_table_of_models():
    assert [name for name in CATALOG if f"`{name}`" not in (ROOT / "docs/models.md").read_text()] == []


def test_every_page_is_listed():
    for index, pages in {"README.md": "docs/*.md", "docs/benchmarks.md": "docs/benchmarks/*.md"}.items():
        listed = (ROOT / index).read_text()
        assert [page.name for page in ROOT.glob(pages) if f"/{page.name})" not in listed] == []


def test_refreshing_writes_an_examples_output_and_leaves_other_blocks_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (
        "```python\nx = 6\n```\n\nSo:\n\n```text\nx ~ Normal\n```\n\n```python\nprint(7 * x)\n```\n\n```text\n{}```\n"
    )
    (page := tmp_path / "page.md").write_text(text.format("stale\n"))
    doc_examples.run(page, {}, refresh=False)
    assert page.read_text() == text.format("stale\n")
    doc_examples.run(page, {}, refresh=True)
    assert page.read_text() == text.format("42\n")
