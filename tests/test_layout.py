"""The tests are laid out as the source is."""

import ast

from support import ROOT

TESTS = ROOT / "tests"
FILES = sorted(TESTS.rglob("test_*.py"))


def test_each_folder_of_tests_names_a_package_of_the_source():
    folders = {file.parent.relative_to(TESTS).as_posix() for file in FILES} - {".", "e2e"}
    assert "engine/running" in folders
    assert {folder for folder in folders if not (ROOT / folder / "__init__.py").is_file()} == set()


def test_each_file_of_tests_says_what_it_is_about():
    assert [file for file in FILES if not ast.get_docstring(ast.parse(file.read_bytes()))] == []
