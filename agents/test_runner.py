"""Read the result of AMD's test runner. It is in an Event; the exit status is 0 even when every test was skipped."""

import json

from .checking import FAIL, INCONCLUSIVE, PASS, Finding
from .kube import Client, Object

_RESULTS = ("TestPassed", "TestFailed", "TestTimedOut", "TestSkipped", "TestQueued", "TestConfigError")


def result_of(client: Client, namespace: str, pod: str, gpus: int = 1) -> Finding:
    events = client.items(f"/api/v1/namespaces/{namespace}/events", fieldSelector=f"involvedObject.name={pod}")
    return judged([event for event in events if event.get("source", {}).get("component") == "amd-test-runner"], gpus)


def judged(events: list[Object], gpus: int = 1) -> Finding:
    findings = [_one(event, gpus) for event in events if event.get("reason") in _RESULTS]
    absent = Finding(INCONCLUSIVE, "the test runner left no result, or its event has expired")
    return min(findings, key=lambda finding: (FAIL, INCONCLUSIVE, PASS).index(finding.status), default=absent)


def _one(event: Object, gpus: int) -> Finding:
    reason = event["reason"]
    try:
        actions = [
            (gpu, action, outcome)
            for iteration in json.loads(event["message"])
            for gpu, suite in iteration["suitesResult"].items()
            for action, outcome in suite.items()
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        actions = []
    failures = [f"{action} on GPU {gpu}" for gpu, action, outcome in actions if outcome == "failure"]
    if failures or reason == "TestFailed":
        return Finding(FAIL, f"failed: {', '.join(failures[:4]) or event.get('message', '')[:200]}")
    outcomes = {outcome for _, _, outcome in actions}
    if reason == "TestTimedOut" or "timedout" in outcomes:
        return Finding(FAIL, "the tests timed out")
    if reason == "TestConfigError":
        return Finding(INCONCLUSIVE, f"the test runner refused its settings: {event.get('message', '')[:200]}")
    tested = {gpu for gpu, _, outcome in actions if outcome == "success"}
    if not tested:
        return Finding(INCONCLUSIVE, "every test was skipped")
    if reason != "TestPassed" or outcomes - {"success", "skipped"}:
        return Finding(INCONCLUSIVE, "the tests did not finish")
    if len(tested) < gpus:
        return Finding(INCONCLUSIVE, f"only {len(tested)} of {gpus} GPUs were tested")
    return Finding(PASS, f"{sum(outcome == 'success' for *_, outcome in actions)} tests passed on {len(tested)} GPUs")
