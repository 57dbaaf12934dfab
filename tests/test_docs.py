import re
from pathlib import Path

import pytest

import crowd_models as cm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("error:The chains have not converged")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """A page's examples run in order, in one namespace and an empty folder."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
    assert any(value is cm for value in namespace.values()) or "crowd_models" in examples(page)[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_public_names_are_those_of_the_reference():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    assert set(cm.__all__) == set(listed)
    assert all(getattr(cm, name).__doc__ for name in cm.__all__)
