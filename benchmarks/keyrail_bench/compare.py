"""Two result files side by side. Only a change that exceeds the noise of both is shown."""

from collections.abc import Iterator

from keyrail_bench.results import Results, Row, Series, figure

#: Between runs a machine drifts by more than it does within one.
LEAST_CHANGE = 0.05
LEAST_SAMPLES = 3


def _spread(series: Series) -> float:
    low, high = series.quartiles
    return (high - low) / series.median


def _change(old: Row, new: Row, before: Series, after: Series) -> str | None:
    figures = f"{figure(before.median, old.unit)} to {figure(after.median, new.unit)}"
    if new.unit == "allocations":
        return None if before.median == after.median else figures
    if min(len(before.samples), len(after.samples)) < LEAST_SAMPLES:
        return None
    gain, noise = new.gain(after.median, before.median), _spread(before) + _spread(after)
    if old.peer and new.peer and old.peer.label == new.peer.label:
        # The peer did not change, so its drift is the machine's. A change has to show with and without it.
        corrected = gain / new.gain(new.peer.median, old.peer.median)
        gain = sorted([gain, corrected, 1])[1]
    if max(gain, 1 / gain) - 1 <= max(noise, LEAST_CHANGE):
        return None
    return f"{figures}, {f'{gain:.2f}x better' if gain > 1 else f'{1 / gain:.2f}x WORSE'} (noise {noise:.0%})"


def compare(old: Results, new: Results) -> Iterator[str]:
    earlier = {(row.suite, row.name): row for row in old.rows}
    compared = changed = unjudged = 0
    for name in sorted(old.about.keys() & new.about.keys() - {"date", "command"}):
        if old.about[name] != new.about[name]:
            yield f"{name}: {old.about[name]}, now {new.about[name]}"
    for row in new.rows:
        if (was := earlier.get((row.suite, row.name))) is None:
            continue
        if row.error and not was.error:
            yield f"{row.suite}: {row.name}: now fails: {row.error}"
        before = {series.label: series for series in was.series}
        for after in row.series:
            if after.role == "subject" and after.label in before:
                compared += 1
                samples = min(len(after.samples), len(before[after.label].samples))
                unjudged += row.unit != "allocations" and samples < LEAST_SAMPLES
                if change := _change(was, row, before[after.label], after):
                    changed += 1
                    yield f"{row.suite}: {row.name} ({after.label}): {change}"
    yield f"{changed} of {compared} figures changed beyond the noise; {unjudged} have too few samples to tell."
