"""The Python API leaves the state of its caller's process unchanged."""

import json

import pytest
from support.python_scripts import run_python_script

FORECAST_SCRIPT = """
import gc, json, os, random, sys, warnings
import numpy as np, polars as pl, scipy.sparse, lightgbm, numba

def capture_process_state():
    return {
        "environment": dict(os.environ),
        "garbage collection": (gc.isenabled(), gc.get_freeze_count()),
        "NumPy error handling": np.geterr(),
        "working directory": os.getcwd(),
        "Polars configuration": pl.Config.state(),
        "random state": random.getstate(),
        "NumPy random state": np.random.get_state()[1].tolist(),
        "warning filters": list(warnings.filters),
        "recursion limit": sys.getrecursionlimit(),
    }

# An earlier test may have set these in the parent process, which would hide a change.
for name in ("GOMP_SPINCOUNT", "KMP_DUPLICATE_LIB_OK"):
    os.environ.pop(name, None)
initial_state = capture_process_state()

import shelfcast
dates = pl.date_range(pl.date(2025, 1, 1), pl.date(2025, 3, 1), eager=True)
sales = pl.DataFrame({"date": dates, "units": dates.dt.weekday()})
shelfcast.Forecaster(sample=1000, threads=1).fit(sales).predict(3).total()

final_state = capture_process_state()
changed_state = [name for name in initial_state if final_state[name] != initial_state[name]]
print(json.dumps({"changed_state": changed_state, "modules": list(sys.modules)}))
"""


@pytest.fixture(scope="module")
def process_summary():
    """The state that changed and the modules that were imported in a process that forecast."""
    return json.loads(run_python_script(FORECAST_SCRIPT).stdout.splitlines()[-1])


def test_forecaster_changes_no_process_state(process_summary):
    assert process_summary["changed_state"] == []


def test_forecaster_triggers_no_unneeded_lazy_import(process_summary):
    assert not {"plotly", "shelfcast.runtime.jit"} & set(process_summary["modules"])
