"""`python -m compat [pytest options]`. It fails unless the migration page lists exactly the public tests that fail."""

import os
import re
import sys
import tempfile
from pathlib import Path

import pytest
import sklearn

from compat.substitution import Outcome, Substitution

MODULES = ["cluster/tests/test_k_means.py", "cluster/tests/test_bisect_k_means.py", "mixture/tests"]
PAGE = Path(__file__).parents[1] / "docs" / "migration.md"
GOAL = 0.95


def report(outcomes: list[Outcome]) -> bool:
    exercising = [outcome for outcome in outcomes if outcome.exercises and outcome.result != "skipped"]
    public = [outcome for outcome in exercising if not outcome.private_names]
    failed = [outcome for outcome in public if outcome.result != "passed"]
    n_skipped = sum(outcome.result == "skipped" for outcome in outcomes)
    share = 1 - len(failed) / max(len(public), 1)
    print(f"\nscikit-learn {sklearn.__version__}: {len(outcomes)} cases")
    print(f"  {n_skipped} skip themselves")
    print(f"  {len(outcomes) - n_skipped - len(exercising)} never reach fastcluster_jit")
    print(f"  {len(exercising) - len(public)} use scikit-learn's private names")
    print(f"  {len(public)} use public names alone, of which {len(public) - len(failed)} pass: {share:.1%}")

    listed = set(re.findall(r"`(test_\w+)`", PAGE.read_text("utf-8")))
    for outcome in failed:
        if outcome.function not in listed:
            print(f"Not on the migration page: {outcome.case}: {outcome.reason}")
    stale = listed & {outcome.function for outcome in public} - {outcome.function for outcome in failed}
    for function in sorted(stale):
        print(f"On the migration page, but passing: {function}")
    return bool(public) and share >= GOAL and not stale and {outcome.function for outcome in failed} <= listed


def main() -> int:
    substitution, root = Substitution(), Path(sklearn.__file__).parent
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider", "-c", os.devnull]
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(root / module) for module in MODULES]
        status = pytest.main(
            [*options, f"--rootdir={root}", f"--basetemp={folder}", *paths, *sys.argv[1:]], [substitution]
        )
    ran = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return 0 if report(list(substitution.outcomes.values())) and ran else 1


sys.exit(main())
