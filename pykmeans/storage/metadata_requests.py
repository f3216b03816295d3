"""Converts the effect of scikit-learn's `set_fit_request` and its siblings to data and back."""

from typing import Any

# The attribute in which scikit-learn keeps the requests, as an object that refers to its estimator.
REQUEST_ATTRIBUTE = "_metadata_request"

type Requests = dict[str, dict[str, bool | str | None]]


def get_metadata_requests(estimator: Any) -> Requests:
    """For each method of `estimator`, the request or alias that the user set, by parameter."""
    routing = getattr(estimator, REQUEST_ATTRIBUTE)
    # A default must not be stored: restored as a request, it would disable an automatic one.
    return {
        method: {
            parameter: alias
            for parameter, alias in aliases.items()
            if parameter in getattr(routing, method)._explicit_requests
        }
        for method, aliases in routing._serialize().items()
    }


def set_metadata_requests(estimator: Any, requests: Requests) -> None:
    """Give `estimator` the `requests` from `get_metadata_requests`.

    Unlike `set_fit_request`, this also works while metadata routing is disabled.
    """
    routing = estimator.get_metadata_routing()
    for method, aliases in requests.items():
        for parameter, alias in aliases.items():
            getattr(routing, method).add_request(param=parameter, alias=alias)
    setattr(estimator, REQUEST_ATTRIBUTE, routing)
