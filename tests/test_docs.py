"""The manual's examples run, its links lead somewhere, and it covers what the code offers."""

import re
import shlex
from pathlib import Path

import pytest
from manual import run_examples
from shown_examples import FENCE, examples, matches, outputs
from stand_ins import CLASSES, labels, pictures, standing_in
from typer.main import get_command

import demur
from demur._core import limits
from demur.cli import app
from demur.datasets import make_tickets

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API = ROOT / "docs" / "api.rst"
FORMATS = ROOT / "docs" / "formats.md"
COMMAND = get_command(app)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCE.sub("", read(page))


def spans(page):
    return re.findall(r"`([^`]+)`", prose(page))


def write_named_files():
    """The tutorial's table, cut short for speed, and a folder of pictures."""
    tickets, given, _ = make_tickets(400, random_state=0)
    tickets.assign(topic=given).to_csv("tickets.csv", index=False)
    true, given = labels(60)
    pictures(true, [f"pets/{name}" for name in CLASSES[given]])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # a reader sees them, and goes on
@each([page for page in PAGES if examples(read(page))])
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_named_files()
    with standing_in(tmp_path):
        for example, printed in outputs(page):
            assert example.shown is None or matches(example.shown, printed), printed


def test_output_that_differs_from_what_is_shown_is_noticed():
    shown = "About 31.4% of the 2,000 labels\nare wrong.\n...\nDone in [0.25 0.1]."
    assert matches(shown, "About 30.9% of the 2,000 labels are wrong.\nMore.\nDone in [0.26 0.1].\n")
    assert not matches(shown, "About 21.4% of the 2,000 labels are wrong.\nDone in [0.25 0.1].")
    assert not matches(shown, "About 31.4% of the 2,000 labels are right.\nDone in [0.25 0.1].")
    assert not matches(shown, "About 31.4% of the 2,000 labels are wrong.\nDone in [0.25 0.2].")
    assert not matches(shown, "About 31.4% of the 2,000 labels are wrong.\nDone in [0.25 0.1]. And more.")


def test_a_wrongly_stated_output_is_noticed():
    run_examples(["print(1 + 1)  # 2", "print(3)  # an explanation"], "page")
    with pytest.raises(AssertionError):
        run_examples(["print(1 + 1)  # 3"], "page")


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page)))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


@each(PAGES)
def test_the_links_resolve(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


@each(PAGES)
def test_the_modules_that_a_page_names_exist(page):
    named = [span for span in spans(page) if re.fullmatch(r"\w+/[\w/]+\.py", span)]
    assert not [
        name for name in named if not any((folder / name).exists() for folder in (ROOT, ROOT / "src" / "demur"))
    ]


def test_the_readme_links_to_every_page():
    assert not {page.name for page in PAGES[1:]} - {path.name for path, _ in links(PAGES[0])}


def test_the_reference_has_every_public_name():
    names = set(demur.__all__)
    for name in demur.__all__:
        names.update(getattr(getattr(demur, name), "__all__", ()))
    missing = sorted(names - set(re.findall(r"^(?:   |demur\.)(\w+)$", read(API), re.MULTILINE)))
    assert not missing


def test_the_reference_has_every_limit():
    values = {f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_") and "BYTES" not in name}
    stated = set(re.findall(r"\d[\d,]*\d(?: GiB)?", read(FORMATS).partition("## Limits")[2]))
    assert not {*values, f"{limits.MAX_FILE_BYTES // 2**30} GiB"} - stated


def command_lines(page):
    """The words after `demur` in each command line, in a shell block or in running text."""
    blocks = [code for language, code in FENCE.findall(read(page)) if language in ("sh", "bash", "console")]
    lines = [*"\n".join(blocks).replace("\\\n", " ").splitlines(), *spans(page)]
    found = (re.match(r"(?:\$ )?(?:\S*/bin/|python -m )?demur\s+([^|>;&]+)", line) for line in lines)
    return [shlex.split(re.sub(r"[][]", "", line[1]), comments=True) for line in found if line]


def flags_of(command):
    return {"-h", "--help", *(flag for option in command.params for flag in (*option.opts, *option.secondary_opts))}


def unknown_words(words):
    is_general = words[0].startswith("-") or words[0] == "COMMAND"
    command = COMMAND if is_general else COMMAND.commands.get(words[0])
    if command is None:
        return words[:1]
    flags = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
    return [flag for flag in flags if flag not in flags_of(command)]


def test_a_wrong_command_line_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Run `demur adit`.\n\n```sh\ndemur audit a.csv --label y \\\n  [--lable=y]  # --note\n```\n")
    assert [unknown_words(words) for words in command_lines(page)] == [["--lable"], ["adit"]]


@each([page for page in PAGES if command_lines(page)])
def test_the_command_lines_use_flags_that_exist(page):
    assert not [(shlex.join(words), unknown) for words in command_lines(page) if (unknown := unknown_words(words))]
