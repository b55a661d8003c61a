"""Time the app's pages against the demo's `plan`, and let 50 stores submit counts during a run.

    python benchmarks/app.py [--sizes demo large] [--rounds 9]

`large` is a generated retailer with ten times the demo's stores. Each time is that of complete HTTP
requests to `shelfcast serve`. A round begins with an order override, so no page is served from an
earlier round's cache, and the job that the override starts competes for the CPU.
"""

import argparse
import json
import random
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlencode

from measurement import measure_seconds
from speed import write_retailer_files

from shelfcast.journal.repository import open_journal
from shelfcast.web.app_database import AppDatabase
from shelfcast.web.users import UserRepository
from shelfcast.web.workspace import APP_DATABASE_PATH

SHELFCAST_COMMAND = [sys.executable, "-m", "shelfcast"]
# The number of clients that submit counts concurrently during a run.
STORE_CLIENT_COUNT = 50
# Each store's client waits this long between two counts.
COUNT_INTERVAL_SECONDS = 1.0
JOB_POLL_INTERVAL_SECONDS = 0.3
# A page should take less than this fraction of the time of the demo's plan.
MAX_PAGE_TO_PLAN_RATIO = 0.1
PROXYLESS_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# The latency of each submitted count in seconds, by its line id. None if the request failed.
type CountLatencies = dict[str, float | None]


@dataclass(frozen=True)
class AppClient:
    """An HTTP client of the app at `base_url`, authenticated with `token` if there is one."""

    base_url: str
    token: str = ""

    def send_request(self, path: str, body: Any = None, **query: Any) -> bytes:
        """GET `path`, or POST `body` to it as JSON, and return the response's body."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        request = urllib.request.Request(f"{self.base_url}{path}?{urlencode(query)}", data, headers)
        with PROXYLESS_OPENER.open(request) as response:
            return response.read()

    def call_api(self, path: str, body: Any = None, **query: Any) -> Any:
        """Send a request to the API endpoint `path`, and return its decoded JSON response."""
        return json.loads(self.send_request(f"/api/v1/{path}", body, **query))

    def wait_for_job(self, job_name: str) -> None:
        """Block until the latest job named `job_name` is done. Exit if it fails."""
        while True:
            jobs = self.call_api("status")["jobs"]
            job = next((job for job in jobs if job["name"] == job_name), {})
            if job.get("state") == "failed":
                raise SystemExit(job["error"])
            if job.get("state") == "done":
                return
            time.sleep(JOB_POLL_INTERVAL_SECONDS)


@contextmanager
def start_server(directory: Path) -> Iterator[AppClient]:
    """Serve `directory` on a free local port, and yield a client once its plan is loaded."""
    command = [*SHELFCAST_COMMAND, "serve", str(directory), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            first_line = server.stderr.readline()
            url_match = re.search(r"http://\S+", first_line)
            if url_match is None:
                server.terminate()
                raise SystemExit(f"The server did not start: {first_line}{server.stderr.read()}")
            client = AppClient(url_match[0])
            client.wait_for_job("load")
            yield client
        finally:
            server.terminate()


def measure_plan(directory: Path) -> float:
    """Run `plan` on the retailer in `directory`, and return its wall time in seconds."""
    command = [*SHELFCAST_COMMAND, "plan", "--quiet", "--settings", "chain.toml"]
    return measure_seconds(subprocess.run, command, cwd=directory, check=True)


def override_order_line(client: AppClient, line: dict[str, Any]) -> None:
    """Send the orders page's three requests: the entry, the updated line, and its effect."""
    line_key = {key: line[key] for key in ("store", "item", "delivery_date")}
    new_units = line["units"] + 3
    client.call_api("entries/order", {"rows": [line_key | {"units": new_units, "seen": 0}]})
    client.call_api("line", **line_key)
    client.call_api("effect", **line_key, units=new_units)


def measure_round(client: AppClient, line: dict[str, Any]) -> dict[str, float]:
    """Override `line`, open each page, and return the seconds of each action."""

    def measure_page(path: str, **query: Any) -> float:
        return measure_seconds(client.send_request, path, **query)

    return {
        "change a line": measure_seconds(override_order_line, client, line),
        "open the orders": measure_page("/orders"),
        "search": measure_page("/orders", q=f"{line['name']} {line['store']}"),
        "open a line": measure_page("/line", store=line["store"], item=line["item"]),
        "open the alerts": measure_page("/today"),
        "open a pack list": measure_page("/kitchen", list="pack"),
        "open a store's lists": measure_page("/store", store=line["store"]),
    }


def print_page_latencies(client: AppClient, round_count: int, plan_seconds: float) -> None:
    """Print each action's latency over `round_count` rounds, and its ratio to `plan_seconds`."""
    latencies_by_action = defaultdict(list)
    for line in random.sample(client.call_api("lines", show="due")["rows"], round_count):
        for action, seconds in measure_round(client, line).items():
            latencies_by_action[action].append(seconds)
    print(f"{'':24}  median  slowest  median ÷ the demo's plan")
    for action, latencies in latencies_by_action.items():
        median_seconds = statistics.median(latencies)
        ratio = median_seconds / plan_seconds
        warning = "" if ratio < MAX_PAGE_TO_PLAN_RATIO else "  OVER A TENTH"
        print(f"  {action:22}{median_seconds:8.3f}{max(latencies):9.3f}{ratio:8.3f}{warning}")


def submit_counts(client: AppClient, store: str, item: str, stop_event: Event) -> CountLatencies:
    """Submit counts of one series at regular intervals, until `stop_event` is set."""
    latencies: CountLatencies = {}
    while not stop_event.is_set():
        line_id = secrets.token_hex()
        body = {"rows": [{"store": store, "item": item, "units": 5, "id": line_id}]}
        try:
            latencies[line_id] = measure_seconds(client.call_api, "entries/count", body)
        except OSError:
            latencies[line_id] = None
        stop_event.wait(COUNT_INTERVAL_SECONDS)
    return latencies


def submit_counts_during_plan(client: AppClient, directory: Path) -> CountLatencies:
    """Start a plan, and let each store's user submit counts until it has written its lists."""
    item_by_store = {row["store"]: row["item"] for row in client.call_api("lists/orders")["rows"]}
    users = UserRepository(AppDatabase.open_or_create(directory / APP_DATABASE_PATH))

    def create_user_client(user_name: str, role: str, *sites: str) -> AppClient:
        users.save_user(user_name, role, sites, secrets.token_hex())
        token = users.issue_token(users.find_user_by_name(user_name), "api").token
        return AppClient(client.base_url, token)

    planner_client = create_user_client("planner", "planner")
    stores = list(islice(cycle(item_by_store), STORE_CLIENT_COUNT))
    store_clients = [
        create_user_client(f"store {index}", "store", store) for index, store in enumerate(stores)
    ]
    planner_client.wait_for_job("refresh")
    stop_event = Event()
    with ThreadPoolExecutor(STORE_CLIENT_COUNT) as executor:
        planner_client.call_api("plan", {})
        futures = [
            executor.submit(submit_counts, store_client, store, item_by_store[store], stop_event)
            for store_client, store in zip(store_clients, stores, strict=True)
        ]
        try:
            planner_client.wait_for_job("plan")
        finally:
            stop_event.set()
    return {line_id: seconds for future in futures for line_id, seconds in future.result().items()}


def check_concurrent_counts(client: AppClient, directory: Path) -> bool:
    """Return True if each count submitted during a plan is accepted, and stored exactly once."""
    latency_by_id = submit_counts_during_plan(client, directory)
    with open_journal(directory / "journal.db") as journal:
        stored_counts = Counter(journal.find_lines_by_id(latency_by_id)["id"])
    latencies = [seconds for seconds in latency_by_id.values() if seconds is not None]
    rejected_count = len(latency_by_id) - len(latencies)
    mismatch_count = sum(stored_counts[line_id] != 1 for line_id in latency_by_id)
    print(
        f"{STORE_CLIENT_COUNT} stores sent {len(latency_by_id)} counts during a run: "
        f"{rejected_count} refused, {mismatch_count} lost or doubled. "
        f"Median {statistics.median(latencies):.2f} s, slowest {max(latencies):.2f} s."
    )
    return rejected_count == mismatch_count == 0


def main() -> None:
    """Time the app at each size. Exit with status 1 unless all submitted counts are intact."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=["demo", "large"], default=["demo", "large"])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments = parser.parse_args()
    random.seed(arguments.seed)
    are_counts_intact = True
    with tempfile.TemporaryDirectory() as temp_directory:
        demo_directory = Path(temp_directory, "demo")
        demo_flags = ["--quiet", "--seed", str(arguments.seed), "--out", str(demo_directory)]
        subprocess.run([*SHELFCAST_COMMAND, "demo", *demo_flags], check=True)
        plan_seconds = min(measure_plan(demo_directory) for _ in range(2))
        print(f"Seed {arguments.seed}. The demo's plan takes {plan_seconds:.2f} s.")
        if "demo" in arguments.sizes:
            print(f"\nThe demo, in seconds, of {arguments.rounds} rounds")
            with start_server(demo_directory) as client:
                print_page_latencies(client, arguments.rounds, plan_seconds)
                are_counts_intact = check_concurrent_counts(client, demo_directory)
        if "large" in arguments.sizes:
            large_directory = Path(temp_directory, "large")
            large_directory.mkdir()
            write_retailer_files(large_directory, arguments.seed, "large")
            large_plan_seconds = measure_plan(large_directory)
            print(f"\nTen times its size, whose own plan takes {large_plan_seconds:.1f} s")
            with start_server(large_directory) as client:
                print_page_latencies(client, arguments.rounds, plan_seconds)
    sys.exit(0 if are_counts_intact else 1)


if __name__ == "__main__":
    main()
