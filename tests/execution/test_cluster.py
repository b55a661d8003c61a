"""Commands on a real Dask scheduler and two workers, which are processes on 127.0.0.1."""

import os
import socket
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import polars as pl
import psutil
import pytest
from distributed import Client, LocalCluster, get_worker
from support.factories import make_poisson_sales

import shelfcast
from shelfcast import InputError, models
from shelfcast.execution import cluster
from shelfcast.execution.partitioned_table import PartitionedTable
from shelfcast.journal.repository import open_journal
from shelfcast.pipeline.context import create_context
from shelfcast.pipeline.inputs import load_inputs
from shelfcast.pipeline.panel import build_panel

BLOCK_SIZE = 3000  # Values per partition. The sales make two or three partitions.
FAST_FLAGS = ["--sample=1000", "--trees=5", "--features=levels,peers", "--threads=1", "--quiet"]
NAIVE_OPTIONS = {
    "model": "seasonal-naive",
    "features": "levels",
    "block_size": BLOCK_SIZE,
    "quiet": True,
}


@pytest.fixture(autouse=True)
def forced_partitioning(monkeypatch):
    """Lower the threshold for partitioning, so that small inputs are partitioned."""
    monkeypatch.setattr("shelfcast.execution.partition_layout.MAX_UNPARTITIONED_BLOCKS", 1)


def find_unused_address():
    """Return a loopback TCP address whose port is currently unused."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


class ExternalCluster:
    """A scheduler and workers, started with the `dask` command in `working_directory`."""

    def __init__(self, working_directory):
        self.address = find_unused_address()
        self.working_directory = working_directory
        self.processes = []
        self.scheduler_process = self.start_process("scheduler", "--host", self.address)
        self.client = Client(self.address, timeout=60, set_as_default=False)

    def start_process(self, *arguments):
        """Start `dask` with `arguments` and no dashboard, and return the process."""
        dashboard_flags = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *dashboard_flags],
            cwd=self.working_directory,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def ensure_workers(self, worker_count):
        """Start workers until there are `worker_count`, and wait until they have connected."""
        for _ in range(worker_count - len(self.client.nthreads())):
            self.start_process(
                "worker", self.address, "--host", "127.0.0.1", "--nthreads=1", "--no-nanny"
            )
        self.client.wait_for_workers(worker_count, timeout=60)

    def close(self):
        """Close the client and kill the processes that this cluster started."""
        with suppress(Exception):  # A test may have killed the scheduler.
            self.client.close(timeout=1)
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    """Yield the cluster that the tests share, and close it afterwards."""
    external_cluster = ExternalCluster(tmp_path_factory.mktemp("workers"))
    yield external_cluster
    external_cluster.close()


@pytest.fixture
def dask_cluster(shared_cluster):
    """Return the shared cluster with at least two workers."""
    shared_cluster.ensure_workers(2)
    return shared_cluster


@pytest.fixture(scope="module")
def sales_directory(retailer_settings_path):
    """One file per month, so that each store's rows must be gathered from several files."""
    sales = pl.read_csv(
        retailer_settings_path.with_name("WFM_Sales.txt"), separator="\t", infer_schema=False
    )
    sales = sales.filter(pl.col("SALEDATE") >= "2026-08")
    directory = retailer_settings_path.with_name("partitions")
    directory.mkdir()
    for (month,), rows in sales.group_by(pl.col("SALEDATE").str.head(7).alias("month")):
        rows.write_parquet(directory / f"{month}.parquet")
    return directory


def read_outputs(output_path):
    """Return the contents of the files at `output_path` by relative path, except TOML files."""
    paths = sorted(output_path.rglob("*.*")) if output_path.is_dir() else [output_path]
    return {
        path.relative_to(output_path): read_output(path) for path in paths if path.suffix != ".toml"
    }


def read_output(path):
    """Return the bytes of `path` or, for a journal, the rows of its plans' tables."""
    if path.suffix != ".db":
        return path.read_bytes()
    with open_journal(path) as journal:  # The file itself includes timestamps.
        entries = journal.list_entries("plan")["entry"]
        return [journal.read_table(name, entries).rows() for name in ("lines", "forecast", "ahead")]


@pytest.mark.parametrize(
    "command_line",
    [
        "forecast --by market --target revenue",
        "plan",
        "replay --from 2026-10-13 --model seasonal-naive",
        "backtest --windows 2 --horizon 7 --model seasonal-naive",
        "fit",
    ],
)
def test_cluster_outputs_equal_local_outputs(
    command_line,
    dask_cluster,
    retailer_settings_path,
    sales_directory,
    run_command,
    tmp_path,
    monkeypatch,
):
    monkeypatch.chdir(sales_directory.parent)  # The workers have another working directory.
    name, *flags = command_line.split()
    arguments = [name, sales_directory.name, *flags, *FAST_FLAGS, "--block-size", BLOCK_SIZE]
    if name not in ("backtest", "fit"):
        arguments += ["--settings", retailer_settings_path]
    suffix = ".csv" if name == "forecast" else ""
    local_path, cluster_path = tmp_path / f"local{suffix}", tmp_path / f"cluster{suffix}"
    run_command(*arguments, "--out", local_path)
    run_command(*arguments, "--out", cluster_path, "--cluster", dask_cluster.address)
    expected = read_outputs(local_path)
    assert expected
    assert read_outputs(cluster_path) == expected


def test_forecast_command_does_not_collect_the_table(
    dask_cluster, sales_directory, run_command, tmp_path, monkeypatch
):
    expected = shelfcast.forecast(sales_directory, **NAIVE_OPTIONS)
    monkeypatch.delattr(PartitionedTable, "collect_rows")
    output_path = tmp_path / "forecast.parquet"
    flags = ["--model=seasonal-naive", "--features=levels", f"--block-size={BLOCK_SIZE}"]
    run_command(
        "forecast", sales_directory, *flags, "--cluster", dask_cluster.address, "--out", output_path
    )
    assert pl.read_parquet(output_path).equals(expected)


def test_workers_receive_a_pandas_frame_and_a_stored_network(dask_cluster, rng, tmp_path):
    sales = pl.concat(make_poisson_sales(rng, [3, 9], store=name) for name in "abcd")
    sales = pd.DataFrame(sales.to_dict(as_series=False))
    options = {"block_size": 150, "threads": 1, "quiet": True}
    model_path = shelfcast.fit(
        sales, model="mlp", epochs=1, features="levels", out=tmp_path / "mlp.model", **options
    )
    expected = shelfcast.forecast(sales, model_file=model_path, **options)
    actual = shelfcast.forecast(
        sales, model_file=model_path, cluster=dask_cluster.address, **options
    )
    assert actual.equals(expected)


def test_cluster_run_keeps_series_partitioned(dask_cluster, sales_directory):
    options = {"sales": sales_directory, "cluster": dask_cluster.address, "block_size": BLOCK_SIZE}
    with create_context("forecast", options) as run:
        partitioned_panel = build_panel(run, load_inputs(run).inputs).partitioned_panel
        placements = partitioned_panel.panels.map_and_collect(
            lambda panel: (get_worker().address, panel.series_count)
        )
        sampled_series = partitioned_panel.sample_series(40, seed=0)
        subsample = partitioned_panel.collect_feature_context(sampled_series).panel
    worker_addresses, series_counts = zip(*placements, strict=True)
    total_series_count = partitioned_panel.panel_index.series_count
    assert len(set(worker_addresses)) == 2
    assert max(series_counts) <= total_series_count / 2
    assert subsample.series_count < total_series_count / 8
    assert subsample.series["store"].n_unique() > 3


def test_input_error_on_a_worker_keeps_its_location(dask_cluster, run_command, tmp_path):
    for store, units in (("a", "1"), ("b", "some")):
        rows = pl.DataFrame({"store": store, "date": "2025-01-01", "units": [units]})
        rows.write_parquet(tmp_path / f"{store}.parquet")
    output = run_command(
        "forecast", tmp_path, "--cluster", dask_cluster.address, "--out", "-", expected_exit_code=2
    )
    assert "b.parquet, row 1, column units: 'some' is not a number" in output.err


def test_worker_with_another_shelfcast_version_is_rejected(
    dask_cluster, sales_directory, monkeypatch
):
    monkeypatch.setattr(cluster, "__version__", "99")
    with pytest.raises(InputError, match=r"has shelfcast 0\..*Install shelfcast 99") as raised:
        shelfcast.forecast(sales_directory, cluster=dask_cluster.address)
    assert raised.value.code == "incompatible_version"


def test_worker_with_another_python_version_is_rejected(dask_cluster, sales_directory, monkeypatch):
    monkeypatch.setattr(cluster, "LOCAL_PYTHON_VERSION", "3.99")
    with pytest.raises(InputError, match=r"runs Python 3\.\d+, and this process 3\.99") as raised:
        shelfcast.forecast(sales_directory, cluster=dask_cluster.address)
    assert raised.value.code == "incompatible_version"


@pytest.mark.parametrize("listener", ["none", "dashboard", "worker"])
def test_address_without_a_scheduler_gives_one_error_line(
    listener, dask_cluster, sales_directory, run_command, monkeypatch
):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.5)
    scheduler_info = dask_cluster.client.scheduler_info()
    address = {
        "none": find_unused_address(),
        "dashboard": f"127.0.0.1:{scheduler_info['services']['dashboard']}",
        "worker": next(iter(scheduler_info["workers"])),
    }[listener]
    output = run_command(
        "forecast",
        sales_directory,
        "--cluster",
        address,
        "--out",
        "-",
        "--quiet",
        expected_exit_code=2,
    )
    assert output.err.startswith(f"shelfcast: No Dask scheduler answers at {address}")
    assert output.err.count("\n") == 1


@pytest.mark.parametrize("address", ["http://127.0.0.1:8787", "127.0.0.1", "127.0.0.1:99999", 4])
def test_malformed_scheduler_address_is_rejected(address, sales_directory):
    with pytest.raises(InputError, match=r"cluster`? is .* must be local, or"):
        shelfcast.forecast(sales_directory, cluster=address)


def test_killed_worker_does_not_change_the_orders(
    dask_cluster, retailer_settings_path, sales_directory, monkeypatch
):
    options = {"settings": retailer_settings_path, **NAIVE_OPTIONS}
    expected = shelfcast.order(sales_directory, **options)
    client, fit_model = dask_cluster.client, models.fit

    def kill_worker_and_fit(*arguments):
        keys_by_worker = client.has_what()
        worker_address = max(keys_by_worker, key=lambda address: len(keys_by_worker[address]))
        assert keys_by_worker[worker_address]
        process_id = client.run(os.getpid, workers=[worker_address])[worker_address]
        psutil.Process(process_id).kill()
        return fit_model(*arguments)

    monkeypatch.setattr(models, "fit", kill_worker_and_fit)
    orders = shelfcast.order(sales_directory, cluster=dask_cluster.address, **options)
    assert orders.equals(expected)
    assert len(client.nthreads()) == 1


def test_cluster_without_workers_fails_the_run(sales_directory, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_SECONDS", 0.2)
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", scheduler_kwargs=scheduler_options) as empty,
        pytest.raises(InputError, match=r"has had no worker .*`dask worker") as raised,
    ):
        shelfcast.forecast(sales_directory, cluster=empty.scheduler_address, **NAIVE_OPTIONS)
    assert raised.value.code == "cluster_failure"


def test_lost_scheduler_fails_the_run(shared_cluster, sales_directory, tmp_path, monkeypatch):
    """This kills the shared scheduler, so it must be the last test that uses it."""
    shared_cluster.ensure_workers(1)
    # The client tries to reconnect for this long.
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 1)
    fit_model, output_path = models.fit, tmp_path / "forecast.csv"

    def kill_scheduler_and_fit(*arguments):
        shared_cluster.scheduler_process.kill()
        return fit_model(*arguments)

    monkeypatch.setattr(models, "fit", kill_scheduler_and_fit)
    with pytest.raises(InputError, match="was lost, and nothing was written") as raised:
        shelfcast.forecast(
            sales_directory, cluster=shared_cluster.address, out=output_path, **NAIVE_OPTIONS
        )
    assert raised.value.code == "cluster_failure"
    assert not output_path.exists()


def test_local_cluster_runs_from_a_script_without_a_main_guard(sales_directory, tmp_path):
    options = NAIVE_OPTIONS | {"threads": 1}
    script = f"""
import os, shelfcast
thread_limit = os.environ.get("OMP_NUM_THREADS")
print("started")
shelfcast.forecast({str(sales_directory)!r}, cluster="local", out="forecast.parquet", **{options})
assert os.environ.get("OMP_NUM_THREADS") == thread_limit
"""
    (tmp_path / "script.py").write_text(script)
    process = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, "started\n", "")
    expected = shelfcast.forecast(sales_directory, **options)
    assert pl.read_parquet(tmp_path / "forecast.parquet").equals(expected)
