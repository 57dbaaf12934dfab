import inspect
import re
from pathlib import Path

import pytest

import crowd_models as cm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DATA_TYPES = (cm.Annotations, cm.Ratings, cm.Comparisons, cm.Tags, cm.Spans, cm.Boxes, cm.Texts)
METHODS = ("from_long", "from_wide", "from_rankings", "select", "to_frame")
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
QUICK = ("README.md", "formats.md")


def examples(page):
    """Each example, and its output if the page shows that."""
    block = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return re.findall(block, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def words_and_numbers(text):
    numbers = [float(each.replace(",", "")) for each in NUMBER.findall(text)]
    return NUMBER.sub("#", text).split(), numbers


def marked(page):
    return pytest.param(page, id=page.name, marks=[] if page.name in QUICK else pytest.mark.slow)


@pytest.mark.filterwarnings("error:The chains have not converged")
@pytest.mark.parametrize("page", [marked(page) for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    """A page's examples run in order, in one namespace and an empty folder."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example, shown in examples(page):
        exec(compile(example, page.name, "exec"), namespace)
        printed = words_and_numbers(capsys.readouterr().out)
        if shown:  # a sampler's digits differ from one processor to another
            words, numbers = words_and_numbers(shown)
            assert printed[0] == words
            assert printed[1] == pytest.approx(numbers, rel=0.03, abs=0.02)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_public_names_are_those_of_the_reference():
    table = (ROOT / "docs" / "api.md").read_text("utf-8").split("| --- |")[1].split("##")[0]
    listed = re.findall(r"`(\w+)`", table)
    assert set(cm.__all__) == set(listed)


def public_callables():
    modules = cm, cm.plots, cm.estimators
    found = [getattr(module, name) for module in modules for name in module.__all__]
    found += [getattr(kind, name) for kind in DATA_TYPES for name in METHODS if hasattr(kind, name)]
    return [each for each in found if callable(each)]


@pytest.mark.parametrize("function", public_callables(), ids=lambda function: function.__qualname__)
def test_a_public_docstring_has_its_parameters_its_result_and_an_example(function):
    text = inspect.getdoc(function)
    sections = dict(
        re.findall(r"^(\w+)\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", text, re.DOTALL | re.MULTILINE)
    )
    assert ">>> " in sections["Examples"]
    if inspect.isclass(function) and (issubclass(function, Exception) or function in DATA_TYPES):
        return  # nobody calls these directly
    signature = inspect.signature(function)
    entries = re.findall(r"^\S.*", sections.get("Parameters", ""), re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(entries))) == set(signature.parameters) - {"self"}
    assert ("Returns" in sections) == (signature.return_annotation not in (None, "None"))
