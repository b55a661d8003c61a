"""The thread limits that the command sets at start-up."""

import pytest

from shelfcast.runtime import startup


@pytest.mark.parametrize(
    ("schedstat_text", "is_contended"), [("900 20 4", False), ("900 2100 9", True), ("", False)]
)
def test_is_cpu_contended_compares_waiting_and_running_time(tmp_path, schedstat_text, is_contended):
    (tmp_path / "schedstat").write_text(schedstat_text)
    assert startup.is_cpu_contended(tmp_path / "schedstat") == is_contended


@pytest.mark.parametrize("fits_trees", [True, False])
def test_limit_threads_under_contention_limits_only_tree_training(monkeypatch, fits_trees):
    environments = []
    for is_contended in (False, True):
        monkeypatch.setattr(
            startup, "is_cpu_contended", lambda is_contended=is_contended: is_contended
        )
        monkeypatch.setattr(startup.os, "environ", environment := {})
        startup.limit_threads(None, fits_trees)
        environments.append(environment)
    assert environments[0] == {"OPENBLAS_NUM_THREADS": "1"}
    assert environments[1] == environments[0] | ({"OMP_NUM_THREADS": "1"} if fits_trees else {})
