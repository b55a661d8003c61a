"""Run a scenario with the `shelfcast` that this Python imports, and keep what it writes."""

import json
import re
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

# The timeout for one request, and for the server to become idle.
SERVER_TIMEOUT_SECONDS = 300
LINE_QUERY = "store=10001&item=07103"
SERVED_PATHS = (
    "/",
    "/orders",
    "/events",
    "/kitchen",
    "/store?store=10001",
    "/setup/tables/menu",
    "/api/v1/lists/orders.csv",
    "/api/v1/lists/pack_list",
    "/api/v1/lists/cook_list",
    "/api/v1/lists/attention",
    "/api/v1/van?store=10001",
    "/api/v1/lines?show=all",
    f"/api/v1/line?{LINE_QUERY}",
    f"/api/v1/effect?{LINE_QUERY}&delivery_date=2026-10-16&units=20",
    "/api/v1/tables/products",
    "/api/v1/settings",
)


def record_scenario(commands: list[str], input_directory: Path, output_directory: Path) -> None:
    """Run `commands` in a copy of `input_directory`, and log their exit codes and messages."""
    shutil.rmtree(output_directory, ignore_errors=True)
    shutil.copytree(input_directory, output_directory)
    log_lines = []
    for command in commands:
        if command == "serve":
            _record_responses(output_directory)
            continue
        arguments = command.split()
        if arguments[0] not in ("demo", "record"):
            arguments += ["--settings", "chain.toml"]
        result = subprocess.run(
            [sys.executable, "-m", "shelfcast", *arguments, "--threads", "1"],
            cwd=output_directory,
            capture_output=True,
            text=True,
        )
        # A step is announced only if it is slow, so those lines depend on the machine's load.
        messages = [line for line in result.stderr.splitlines() if not line.endswith(" ...")]
        log_lines += [f"$ {command}", *messages, f"exit {result.returncode}"]
    (output_directory / "commands.log").write_text("\n".join(log_lines) + "\n")


def _record_responses(directory: Path) -> None:
    command = [sys.executable, "-m", "shelfcast", "serve", ".", "--port", "0", "--threads", "1"]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as server:
        try:
            base_url = re.findall(r"http://\S+", server.stderr.readline())[0].rstrip("/")
            _wait_until_idle(base_url)
            for index, path in enumerate(SERVED_PATHS):
                suffix = "txt" if path.startswith("/api") else "html"
                (directory / f"response-{index}.{suffix}").write_bytes(_fetch_url(base_url + path))
        finally:
            server.terminate()


def _wait_until_idle(base_url: str) -> None:
    for _ in range(SERVER_TIMEOUT_SECONDS):
        jobs = json.loads(_fetch_url(f"{base_url}/api/v1/status"))["jobs"]
        if jobs and all(job["state"] in ("done", "failed") for job in jobs):
            return
        time.sleep(1)
    raise TimeoutError(f"The server was still busy after {SERVER_TIMEOUT_SECONDS} seconds.")


def _fetch_url(url: str) -> bytes:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(url, timeout=SERVER_TIMEOUT_SECONDS).read()
    except urllib.error.HTTPError as error:
        return f"HTTP {error.code}".encode()
