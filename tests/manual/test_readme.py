"""The first example in the README needs no data or imports but its own."""

from pathlib import Path

from subprocess_scripts import run_script


def test_the_first_example_converges_in_a_new_interpreter():
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    example = readme.split("```python")[1].split("```")[0]
    assert run_script(example, "print(model.converged_)") == "True"
