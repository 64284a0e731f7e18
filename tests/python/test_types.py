"""What type checkers are told is what there is."""

import ast

import pytest

pytestmark = pytest.mark.release_only


def test_the_stub_names_what_the_extension_has(package, package_folder):
    def public(names):
        return {name for name in names if not name.startswith("_")}

    stub = ast.parse((package_folder / "pestle/_core.pyi").read_text())
    defined = [node for node in stub.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    assert {node.name for node in defined} | {"version"} == public(dir(package._core))
    for node in defined:
        if isinstance(node, ast.ClassDef):
            assert {method.name for method in node.body} == public(dir(getattr(package._core, node.name)))


def test_the_typed_options_are_those_that_are_accepted(package):
    assert package.LoadOptions.__optional_keys__ == package._options.LOAD.keys()
    assert package.GenerateOptions.__optional_keys__ == package._options.GENERATE.keys()
    assert package.ChatOptions.__optional_keys__ == package._options.CHAT.keys()
