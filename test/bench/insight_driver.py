"""Runs Insight's own services for the benchmark, with their rate limits lifted.

It prints one line of JSON that says where they are, and stops them when its standard input closes.
"""

import argparse
import importlib
import json
import pathlib
import sys
import time


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launcher", required=True, help="the folder that holds insight.py")
    parser.add_argument("--programs", required=True, help="the folder that holds Insight's programs")
    parser.add_argument("--people", required=True, type=int)
    parser.add_argument("--analytics", default="", help="another release's analytics program")
    parser.add_argument("--draft", default="", help="the analytics program that has a cache of its own")
    parser.add_argument("--resolved", action="store_true", help="observations carry addresses, not people's ids")
    return parser.parse_args()


def start(arguments: argparse.Namespace) -> dict[str, object]:
    """Starts everything. The launcher stops it all when this process exits."""
    sys.path.insert(0, arguments.launcher)
    launcher = importlib.import_module("insight")
    warehouse = launcher.insight_warehouse(arguments.people, arguments.resolved)
    programs = pathlib.Path(arguments.programs).resolve()
    services = launcher.Insight(str(programs), warehouse, arguments.people, unlimited=True)
    started_at = int(time.time())
    url, _ = services.analytics(arguments.analytics)
    draft_url = ""
    if arguments.draft:
        draft_url, _ = services.analytics(arguments.draft, redis_url=launcher.Redis().url)
    return {
        "url": url,
        "draft_url": draft_url,
        "started_at": started_at,
        "clickhouse": warehouse.http.removeprefix("http://"),
        "auth_flags": services.auth_flags(),
        "credential": {"token_url": services.token_url, "name": launcher.SERVICE, "key_file": str(services.service_key)},
        "tenant": launcher.TENANT,
        "bearer": services.user()["Authorization"],
        "people": [launcher.person(n) for n in range(1, arguments.people + 1)],
    }


if __name__ == "__main__":
    print(json.dumps(start(parse_arguments())), flush=True)
    sys.stdin.read()
