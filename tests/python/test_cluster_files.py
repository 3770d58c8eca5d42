"""The files in docker/cluster, as far as they can be checked without Docker or Kubernetes."""

import os
import re
import subprocess

import yaml

PASSWORD = "p0123abc"


def environments(folder):
    """Those of a NATS server and of a node, under compose and under Kubernetes."""
    services = yaml.safe_load((folder / "compose.yaml").read_text())["services"]
    pods = [
        resource["spec"]["template"]["spec"]
        for path in yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"]
        for resource in yaml.safe_load_all((folder / path).read_text())
        if "template" in resource["spec"]
    ]
    in_pods = [{it["name"]: it.get("value", PASSWORD) for it in pod["containers"][0]["env"]} for pod in pods]
    for pair in [[services[name]["environment"] for name in ["nats-0", "learnd-1"]], in_pods]:
        yield [{name: re.sub(r"\$[{(].*?[})]", PASSWORD, value) for name, value in env.items()} for env in pair]


def test_nats_accepts_its_configuration_and_the_nodes_know_every_server(root, tmp_path):
    folder = root / "docker" / "cluster"
    # Debian's NATS is too old for this one setting.
    config, removed = re.subn(r"sync_interval: always", "", (folder / "nats.conf").read_text())
    assert removed == 1
    (tmp_path / "nats.conf").write_text(config)
    settings = set(re.findall(r"^(\w+) =", (root / "config" / "default.toml").read_text(), re.M))
    for nats, node in environments(folder):
        check = subprocess.run(
            ["nats-server", "-t", "-c", tmp_path / "nats.conf"],
            env={**nats, "PATH": f"{os.environ['PATH']}:/usr/sbin"},
            capture_output=True,
            text=True,
        )
        assert check.returncode == 0, check.stderr
        routes = [nats[f"ROUTE_{server}"].split("@")[1].removesuffix(":6222") for server in range(3)]
        assert node["LEARND_NATS_URL"] == ",".join(f"nats://{host}:4222" for host in routes)
        assert f"user: {node['LEARND_NATS_USER']}, password: $NATS_PASSWORD" in config
        assert {re.sub("^LEARND_(NATS_)?", "", name).lower() for name in node} <= settings
