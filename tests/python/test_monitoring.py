"""The files in docker/, against a real Prometheus and promtool."""

import json
import math
import re
import shutil
import subprocess
import time
from urllib.parse import urlsplit

import pytest
import requests
import yaml

KEY = "a key for monitoring"
HEADERS = {"Authorization": f"Bearer {KEY}"}


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def load(path):
    return yaml.safe_load(path.read_text())


def work(server):
    """Does a little of everything that has a metric."""
    for path, body, status in [
        ("clicks/learn", [{"ad": "shoes", "label": 1}, {"ad": "loans", "label": 0}], 200),
        ("clicks/learn", {"ad": "shoes", "label": "perhaps"}, 422),
        ("clicks/predict", {"ad": "shoes"}, 200),
        ("clicks/snapshots", None, 201),
        ("demand/learn", {"hour": 9, "label": 120}, 200),
    ]:
        assert requests.post(f"{server.url}/models/{path}", json=body, headers=HEADERS).status_code == status


@pytest.fixture
def busy_server(start_server):
    server = start_server(env={"LEARND_API_KEY": KEY})
    for name, spec in [
        ("clicks", {"task": "binary"}),
        ("rival", {"task": "binary", "shadow_of": "clicks"}),
        ("demand", {"task": "regression"}),
    ]:
        requests.put(f"{server.url}/models/{name}", json=spec, headers=HEADERS).raise_for_status()
    work(server)
    return server


@pytest.fixture
def prometheus(root, busy_server, tmp_path):
    """Runs the shipped configuration, with this test's address, key file and a faster clock."""
    config = load(root / "docker/prometheus.yml")
    (job,) = config["scrape_configs"]
    job["static_configs"][0]["targets"] = [f"127.0.0.1:{busy_server.port}"]
    job["authorization"]["credentials_file"] = "key"
    config["global"] = {name: "250ms" for name in config["global"]}
    (tmp_path / "key").write_text(KEY)
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    for name in config["rule_files"]:
        shutil.copy(root / "docker" / name, tmp_path)

    log = tmp_path / "prometheus.log"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    with log.open("w") as output:
        process = subprocess.Popen(["prometheus", *flags], cwd=tmp_path, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not ("ready to receive" in log.read_text() and "Listening on" in log.read_text()):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        address = re.search(r'"Listening on" .*address=(\S+)', log.read_text())[1]
        yield lambda path, **query: requests.get(f"http://{address}/api/v1/{path}", params=query).json()["data"]
    finally:
        process.kill()
        process.wait()


def test_promtool_finds_nothing_wrong_with_the_metrics(busy_server):
    metrics = requests.get(f"{busy_server.url}/metrics", headers=HEADERS).text
    assert 'learnd_examples_learned_total{model="clicks"} 2' in metrics
    assert promtool("check", "metrics", text=metrics) == ""


def test_every_alert_fires_when_it_should_and_not_before(root):
    promtool("test", "rules", root / "docker/alerts.test.yml")
    alerts = {rule["alert"] for group in load(root / "docker/alerts.yml")["groups"] for rule in group["rules"]}
    cases = [case for test in load(root / "docker/alerts.test.yml")["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == alerts
    assert {case["alertname"] for case in cases if not case["exp_alerts"]} == alerts


def test_alerts_name_only_metrics_that_exist(root, busy_server):
    metrics = requests.get(f"{busy_server.url}/metrics", headers=HEADERS).text
    named = set(re.findall(r"learnd_\w+", (root / "docker/alerts.yml").read_text()))
    assert named and named <= set(re.findall(r"^learnd_\w+", metrics, re.M))


def test_prometheus_scrapes_with_a_key_and_answers_every_grafana_query(root, busy_server, prometheus):
    def has_data(query):
        query = query.replace("$model", ".*").replace("$__rate_interval", "1m")
        return any(math.isfinite(float(series["value"][1])) for series in prometheus("query", query=query)["result"])

    dashboard = json.loads((root / "docker/grafana/dashboards/learnd.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) >= 20
    # A rate needs two scrapes with work between them.
    deadline = time.monotonic() + 60
    while queries := [query for query in queries if not has_data(query)]:
        assert time.monotonic() < deadline, (queries, prometheus("targets"))
        work(busy_server)
        time.sleep(0.3)

    (variable,) = [it for it in dashboard["templating"]["list"] if it["name"] == "model"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert prometheus(f"label/{label}/values", **{"match[]": metric}) == ["clicks", "default", "demand", "rival"]
    assert [target["health"] for target in prometheus("targets")["activeTargets"]] == ["up"]
    (group,) = prometheus("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_the_compose_file_agrees_with_the_files_that_it_mounts(root):
    folder = root / "docker"
    services = load(folder / "compose.yaml")["services"]
    ports = {name: service["ports"][0].split(":") for name, service in services.items()}
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service["ports"])
    mounted = [volume.split(":")[0] for service in services.values() for volume in service["volumes"]]
    assert all((folder / path).exists() for path in mounted if path.startswith("."))

    config = load(folder / "prometheus.yml")
    (job,) = config["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"learnd:{ports['learnd'][2]}"]}]
    assert job["authorization"]["credentials_file"] == f"/run/secrets/{services['prometheus']['secrets'][0]}"
    (source,) = load(folder / "grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert urlsplit(source["url"]).netloc == f"prometheus:{ports['prometheus'][2]}"
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]
