import os

from hypothesis import HealthCheck, Phase, settings

# Seeded and quick by default. PYKMEANS_EXAMPLES=5000 asks for a long run on fresh inputs.
examples = os.environ.get("PYKMEANS_EXAMPLES")
settings.register_profile(
    "pykmeans",
    max_examples=int(examples or 150),
    derandomize=examples is None,
    database=None,
    # Inputs grow from one seed, so shrinking would take minutes and simplify little.
    phases=[Phase.explicit, Phase.generate],
    # Stop at the first failure, as no more time is needed to simplify it.
    report_multiple_bugs=False,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("pykmeans")


def pytest_configure(config):
    """.ci/assure counts a Hypothesis test's examples under its marker."""
    for marker in (
        "parity: two implementations agree in every bit",
        "close: two implementations agree to 1e-9",
        "corruption: loads corrupt model files",
        "extremes: makes calls with extreme parameters and data",
    ):
        config.addinivalue_line("markers", marker)
