"""Renders the templates in this directory. Every value that they insert is escaped."""

from functools import cache
from typing import TYPE_CHECKING, Any

from pykmeans.formatting import format_count, format_percent

if TYPE_CHECKING:
    from jinja2 import Environment

# A cell has its full color at this score, in standard deviations.
MAX_COLORED_SCORE = 2.0


def format_cell_color(score: float) -> str:
    """A translucent CSS color: orange for a positive `score`, and blue for a negative one."""
    opacity = 0.6 * min(abs(score) / MAX_COLORED_SCORE, 1)
    return f"rgb({'230 120 30' if score > 0 else '50 130 210'} / {opacity:.0%})"


@cache
def create_environment() -> Environment:
    """The Jinja environment, with the filters that the templates use."""
    # It is slow to import, and only HTML needs it.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("pykmeans"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell_color": format_cell_color,
        "count_of": format_count,
        "percent": format_percent,
    }
    return environment


def render_template(name: str, **values: Any) -> str:
    """The HTML of the template `name`, whose variables are `values`."""
    return create_environment().get_template(name).render(values)
