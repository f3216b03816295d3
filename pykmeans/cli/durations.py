"""The text form of durations, which polars can neither cast to text nor write as CSV."""

import polars as pl


def format_durations(durations: pl.Series) -> pl.Series:
    """Return `durations` as text in hours, minutes and seconds, as in 37:30:00 or -00:00:01.500."""
    duration = pl.first()
    hours = duration.dt.total_hours()
    remainder = (duration - pl.duration(hours=hours).cast(durations.dtype)).abs()
    text = pl.concat_str(
        pl.when(duration.to_physical() < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        hours.abs().cast(pl.String).str.zfill(2),
        remainder.dt.total_nanoseconds().cast(pl.Time).dt.to_string(":%M:%S%.f"),
    )
    return durations.to_frame().select(text.alias(durations.name)).to_series()
