"""How good a model is, whether it beats its baseline, and what to worry about, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kerasgx.attribution import Explanation
from kerasgx.tasks.tallies import Tally
from kerasgx.wording import Phrase

_FEW_EXAMPLES, _FEWEST_TO_BLAME, _NAMES_SHOWN = 100, 5, 3
_POOR_SHARE, _POORLY_CALIBRATED, _POOR_COVERAGE = 0.5, 0.1, 0.8


def in_words(
    verdict: Mapping[str, Any], ours: Tally, theirs: Tally, baseline: Phrase
) -> list[Phrase]:
    """Words the `verdict` of metrics.json."""
    value, other, low, high = map(ours.written, (ours.value, theirs.value, *verdict["interval"]))
    outcomes = {
        "better": t"It beats a simpler model ({baseline}: {other}) by more than chance.",
        "same": t"The gap to a simpler model ({baseline}: {other}) could be chance.",
        "worse": t"A simpler model is better ({baseline}: {other}), by more than chance. Use that.",
    }
    return [
        ours.in_words(value),
        t"On more examples like these, expect {low} to {high} (95% confidence).",
        outcomes[verdict["against_baseline"]],
    ]


def worries(metrics: Mapping[str, Any], explanations: Sequence[Explanation]) -> Iterator[Phrase]:
    """Yields the worries that follow from the test's own figures."""
    count = metrics["test_size"]
    if metrics["verdict"]["against_guessing"] != "better":
        yield t"The model is not clearly better than always giving the same answer."
    if count < _FEW_EXAMPLES:
        yield t"The test has only {count} examples, so every figure here is rough."
    tested = [row for row in metrics.get("classes", ()) if row["count"] >= _FEWEST_TO_BLAME]
    for key in ("recall", "precision"):
        # A class that is never predicted has no precision, and is among the missed already.
        poor = [row for row in tested if row[key] < _POOR_SHARE and (key == "recall" or row[key])]
        # Of links, the classes are only the two halves of a made-up test.
        poor = [] if "references" in metrics else poor
        poor.sort(key=lambda row: row[key])
        for row in poor[:_NAMES_SHOWN]:
            name, share = row["name"], row[key]
            if key == "recall":
                yield t"It finds only {share:.0%} of “{name}” ({row['count']:,} examples)."
            else:
                yield t"When it says “{name}”, it is right only {share:.0%} of the time."
        if len(poor) > _NAMES_SHOWN:
            yield t"The same holds for {len(poor) - _NAMES_SHOWN} more: see the table."
    if count >= _FEW_EXAMPLES:
        if (error := metrics.get("test_calibration_error") or 0) > _POORLY_CALIBRATED:
            yield t"Its probabilities are off by {100 * error:.0f} points on average."
        if (coverage := metrics.get("test_coverage") or 1) < _POOR_COVERAGE:
            yield t"Its 90% intervals hold only {coverage:.0%} of the true values."
    if missed := sum(why.converged is False for why in explanations):
        yield t"{missed} of {len(explanations)} explanations do not add up, and are marked."
