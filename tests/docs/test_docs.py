"""The manual says what the package does."""

import re
import shlex

import pytest

import dqn_dynamic as dqn
from dqn_dynamic.usercode.marks import METHODS
from tests.commands import QUICK, ROOT, command
from tests.docs import reference
from tests.stored_sweeps import stored_sweep

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# What makes each of the README's commands short. The walk-through's test runs `ui` and a real job.
SHORTER = {
    "sweep": [*QUICK],
    "tune": [*QUICK, "seed=0", "--budget", "2"],
    "train": [*QUICK],
    "tournament": ["--games", "2", "--rounds", "1"],
    "submit": ["--dry-run"],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_reference_is_made_from_todays_docstrings():
    assert reference.PAGE.read_text() == reference.page(), "Run: python -m tests.docs.reference"


def test_the_reference_has_every_public_name():
    listed = {name for names in reference.SECTIONS.values() for name in names}
    assert set(dqn.__all__) - listed == {"Board", "SoinnView", "__version__"}


def test_the_manual_lists_the_methods_of_a_game_and_a_learner():
    text = (ROOT / "docs/games.md").read_text()
    assert [name for names in METHODS.values() for name in names if f"| `{name}(" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_manuals_learner_trains_at_the_manuals_game(tmp_path):
    files = [tmp_path / "nim.py", tmp_path / "linear.py"]
    for file, text in zip(files, blocks(ROOT / "docs/games.md", "python"), strict=True):
        file.write_text(text)
    choices = ("variant=baseline", "seed=0", "game=Nim", "learner=Linear", "episodes=2000")
    (result,) = stored_sweep(tmp_path, *choices, code=files).finished().values()
    assert result.summary["final_win_rate"] > 0.85


@pytest.mark.slow
def test_the_readmes_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("builtins.input", lambda _: "quit")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    lines = "".join(blocks(ROOT / "README.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("dqn-d")]
    assert len(commands) > 8
    for words in (words for words in commands if words[0] != "ui"):
        words = [word for word in words if not word.startswith(("episodes=", "seed="))]
        limit = ["--max-seeds", "5"] if "--settle" in words else []
        few_seeds = ["seed=0,1"] if words[0] == "sweep" else []
        ran = command(*words, *few_seeds, *SHORTER.get(words[0], ()), *limit)
        assert ran.exit_code == 0, f"{shlex.join(words)}\n{ran.output}"
