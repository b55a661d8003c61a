"""Create a journal with a first plan, and read what was recorded in it."""

from support.planning_harness import PlanningHarness

from shelfcast.journal.repository import open_journal


def create_planned_harness(directory):
    """Return a harness in `directory` that has planned its first date."""
    harness = PlanningHarness(directory)
    harness.run_plan()
    return harness


def read_journal_lines(harness, kind):
    """Return the effective lines of `kind` in the journal of `harness`."""
    with open_journal(harness.journal_path) as journal:
        return journal.read_lines().filter(kind=kind)
