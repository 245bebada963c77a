"""The docs' examples run, their commands parse, and their links resolve."""

import ast
import re
import shlex
import shutil

import cv2
import numpy as np
import pytest
from envelopes import write_video

import tinysight
from support.images import REPOSITORY_ROOT, SAMPLES_DIRECTORY, render_page, write_class_directories
from support.produce_images import PLUM, draw_fruit_pile
from tinysight.cli import main
from tinysight.cli.arguments import build_parser
from tinysight_training.recipe import Recipe, load_builtin_recipes

PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
}


def extract_code_blocks(text, *languages):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [code for language, code in fenced if language in languages]


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """A directory with every file that the examples refer to."""
    directory = tmp_path_factory.mktemp("docs")
    shutil.copytree(SAMPLES_DIRECTORY, directory / "examples" / "samples")
    write_class_directories(directory / "letters", "abc", 10)
    np.savez(
        directory / "more-letters.npz", images=np.random.default_rng(0).random((9, 8, 8)), labels=[*"abc"] * 3
    )
    (directory / "pincodes.csv").write_text("pincode\n560037\n")
    (directory / "routes.csv").write_text("route,destination\n1,560037\n")
    write_video(directory / "belt.mp4", ["560037"])
    cv2.imwrite(str(directory / "page.jpg"), render_page({"one": (100, 100), "two": (400, 100)})[0])
    for seed, name in enumerate([*"12345", "scale"]):
        cv2.imwrite(str(directory / f"{name}.jpg"), draw_fruit_pile(PLUM, seed))
    return directory


# The examples in gpu.md need an accelerator. tests/sdk/runtimes/gpu makes the same calls.
@pytest.mark.parametrize(
    "path",
    [path for path, text in PAGES.items() if extract_code_blocks(text, "python") and path.name != "gpu.md"],
    ids=lambda path: path.name,
)
def test_examples_run(path, example_files, monkeypatch):
    monkeypatch.chdir(example_files)
    namespace = {"tinysight": tinysight, "image": SAMPLES_DIRECTORY / "number.png"}
    exec("\n".join(extract_code_blocks(PAGES[path], "python")), namespace)


def test_commands_parse():
    script = "\n".join(block for text in PAGES.values() for block in extract_code_blocks(text, "sh", ""))
    commands = re.findall(r"(?:^|&& |=\S* )tinysight (\w.*)", script.replace("\\\n", ""), re.MULTILINE)
    examples = [command for command in commands if "[" not in command]  # The rest are synopses.
    assert len(examples) > 25
    for command in examples:
        build_parser().parse_args(shlex.split(command, comments=True))


def test_links_resolve_to_files_and_headings():
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), f"{path.name} links to {file}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, f"{path.name} links to {file}#{anchor}"


def test_every_recipe_and_key_is_documented():
    text = PAGES[REPOSITORY_ROOT / "docs" / "recipes.md"] + PAGES[REPOSITORY_ROOT / "docs" / "papers.md"]
    assert [name for name in [*Recipe().to_dict(), *load_builtin_recipes()] if f"`{name}`" not in text] == []


def test_every_command_line_argument_has_help_text():
    """Scans the source, because most scripts build their parser inside `main`."""
    calls = {
        f"{path.relative_to(REPOSITORY_ROOT)}:{node.lineno}": node
        for directory in ("sdk", "converters", "training", "examples", "benchmarks", "scripts")
        for path in (REPOSITORY_ROOT / directory).rglob("*.py")
        if "add_argument" in (source := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "add_argument"
    }
    assert len(calls) > 100
    assert [
        location
        for location, call in calls.items()
        if not any(keyword.arg == "help" for keyword in call.keywords)
    ] == []


def get_command_parsers():
    (subparsers,) = [action for action in build_parser()._actions if action.dest == "command"]
    return subparsers.choices


def test_every_command_formats_its_help():
    for command, parser in get_command_parsers().items():
        assert parser.format_help().startswith(f"usage: tinysight {command}")


def test_the_command_reference_has_every_command_and_option():
    text = PAGES[REPOSITORY_ROOT / "docs" / "cli.md"]
    documented_options = set(re.findall(r"--[\w-]+", text))
    for command, parser in get_command_parsers().items():
        assert f"## `{command}`" in text
        options = {option for action in parser._actions for option in action.option_strings}
        assert options - documented_options == {"-h"}, command


def test_the_api_reference_has_every_public_name():
    text = PAGES[REPOSITORY_ROOT / "docs" / "api.md"]
    assert [name for name in tinysight.__all__ if f"`{name}`" not in text] == []


def test_the_readme_links_to_every_page():
    readme = PAGES[REPOSITORY_ROOT / "README.md"]
    pages = [path.name for path in PAGES if path.parent.name == "docs" and path.name != "README.md"]
    assert [name for name in pages if f"(docs/{name})" not in readme] == []
    assert (REPOSITORY_ROOT / re.search(r'<img src="([^"]+)"', readme)[1]).is_file()


def test_the_readme_command_reads_and_annotates_the_envelope(example_files, monkeypatch, capsys):
    monkeypatch.chdir(example_files)
    command = re.search(r"^tinysight (.*)", PAGES[REPOSITORY_ROOT / "README.md"], re.MULTILINE)[1]
    assert main(shlex.split(command)) == 0
    assert "\t560037\t" in capsys.readouterr().out
    assert (example_files / "annotated" / "envelope.png").is_file()
