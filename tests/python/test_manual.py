"""The manual's examples run, its links lead somewhere, and its table of models is true."""

import json
import re

import pytest

import treadle
from support import peer_families
from support.manual import Page, Runner, all_pages, pages_for
from support.manual.checks import block_faults, link_faults, path_faults
from support.recordings import read_recording
from support.resources import MODELS, ROOT
from support.tiny import RECIPES


@pytest.fixture(scope="module")
def runner(program, tmp_path_factory):
    return Runner("plain", program, tmp_path_factory.mktemp("manual"))


@pytest.mark.parametrize("page", pages_for("plain"), ids=str)
def test_the_examples_run(runner, page):
    runner.run(page)


@pytest.mark.parametrize("page", pages_for("mpi"), ids=str)
def test_the_examples_for_several_ranks_run(program, tmp_path, page):
    Runner("mpi", program, tmp_path).run(page)


@pytest.mark.parametrize("find", [block_faults, link_faults, path_faults])
def test_no_page_has(find):
    faults = [fault for page in all_pages() for fault in find(page)]
    assert not faults, "\n".join(faults)


def test_the_links_of_the_guide_to_contributing_lead_somewhere():
    assert list(link_faults(Page(ROOT / "CONTRIBUTING.md"))) == []


def test_the_readmes_table_links_every_page():
    rows = "\n".join(re.findall(r"^\|.*", (ROOT / "README.md").read_text(), re.MULTILINE))
    linked = set(re.findall(r"\]\((docs/[^)#]+)", rows))
    assert sorted({str(page) for page in all_pages()} - linked) == ["README.md"]


def rows_of_models(heading):
    """Each row of that table as its model types, its cells, and the file of its test."""
    text = (ROOT / "docs/models.md").read_text()
    tests = dict(re.findall(r"^\[(\w+)\]: \.\./(.*)$", text, re.MULTILINE))
    section = text.split(f"## {heading}\n")[1].split("\n## ")[0]
    for row in re.findall(r"^\| (.*) \|$", section, re.MULTILINE)[1:]:
        cells = row.split(" | ")
        yield re.findall("`(.*?)`", cells[0]), cells, tests[re.match(r"\[(\w+)\]", cells[-1])[1]]


REAL, TINY = "Verified on real weights", "Verified on tiny random models only"


def test_each_family_is_in_one_table_of_models(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "unheard-of"}))
    with pytest.raises(treadle.UnsupportedError, match="Treadle runs ") as refusal:
        treadle.inspect(tmp_path)
    families = str(refusal.value).split("Treadle runs ")[1].split(", ")
    real, tiny = ({n for names, *_ in rows_of_models(each) for n in names} for each in (REAL, TINY))
    assert sorted([*real, *tiny]) == sorted(families)


def test_each_real_checkpoint_is_in_the_test_that_its_row_names():
    for _, cells, test in rows_of_models(REAL):
        for checkpoint in cells[2].split(", "):
            assert checkpoint in MODELS and f'"{checkpoint}"' in (ROOT / test).read_text()


def test_each_tiny_model_is_in_the_test_that_its_row_names():
    recorded = [RECIPES[c["model"]] for c in read_recording("forward") if c["model"] in RECIPES]
    models = {
        "test_families.py": peer_families.MODELS.values(),
        "test_recorded_answers.py": recorded,
    }
    for names, _, test in rows_of_models(TINY):
        if table := models.get(test.split("/")[-1]):
            assert set(names) <= {model.config["model_type"] for model in table}
        else:  # It builds them from Transformers' classes.
            source = (ROOT / test).read_text().lower()
            assert all(f'"{name.replace("-", "")}"' in source for name in names)
