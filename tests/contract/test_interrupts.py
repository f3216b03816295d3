"""Ctrl-C during a call into the extension."""

from subprocess_scripts import FIT_SETUP, run_script

# A background job inherits an ignored SIGINT, for which Python installs no handler.
SETUP = FIT_SETUP + "    signal.signal(signal.SIGINT, signal.default_int_handler)\n"


def test_sigint_stops_a_fit_and_keeps_the_previous_fitted_state():
    # Uninterrupted, this fit takes hours. The timer can fire only because the GIL is released.
    script = """
        model = KMeans(2, random_state=0).fit(X)
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        try:
            model.set_params(n_clusters=50, n_init=20_000, tol=0).fit(X)
        except KeyboardInterrupt:
            print(len(model.cluster_centers_), np.array_equal(model.predict(X), model.labels_))
    """
    assert run_script(SETUP, script) == "2 True"


def test_sigint_stops_one_assignment_within_size_limits():
    # Uninterrupted, this takes minutes: beside the outlier, every move needs exact arithmetic.
    script = """
        from pykmeans import BalancedKMeans
        X = np.random.default_rng(0).normal(size=(200_000, 4))
        X[0] = 1e100
        model = BalancedKMeans(50, random_state=0)
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        try:
            model.fit(X)
        except KeyboardInterrupt:
            print(hasattr(model, "labels_"))
    """
    assert run_script(SETUP, script) == "False"


def test_sigint_stops_a_fit_of_incomplete_rows():
    # Uninterrupted, this fit takes minutes: each step moves a few of the evenly spaced centers.
    script = """
        X = np.repeat(np.linspace(0, 1, 400_000)[:, None], 2, axis=1)
        model = KMeans(500, init=X[:500].copy(), tol=0, missing="keep")
        X[::2, 0] = np.nan
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            model.fit(X)
        except KeyboardInterrupt:
            print(hasattr(model, "labels_"))
    """
    assert run_script(SETUP, script) == "False"
