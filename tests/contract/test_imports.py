"""What an import of pykmeans loads, and how it fails."""

from subprocess_scripts import run_script


def test_the_reference_and_the_command_line_entry_point_import_no_numerical_library():
    script = "import sys, pykmeans.reference, pykmeans.cli.main; print(*sys.modules)"
    assert not {"numpy", "sklearn", "pykmeans._native"} & set(run_script(script).split())


def test_a_missing_extension_is_an_import_error():
    script = """
        import sys
        sys.modules["pykmeans._native"] = None
        try:
            from pykmeans import KMeans
        except ImportError as error:
            print(error)
    """
    assert "_native" in run_script(script)
