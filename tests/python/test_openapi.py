"""`openapi.yaml` against the source and the running server."""

import re

import httpx
import pytest
import schemathesis
import yaml
from conftest import ROOT
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
    status_code_conformance,
)

FILE = ROOT / "openapi.yaml"
DOCUMENT = yaml.safe_load(FILE.read_text(encoding="utf-8"))
METHODS = {"get", "put", "post", "patch", "delete"}
ROUTES = {path: METHODS & set(item) for path, item in DOCUMENT["paths"].items()}
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
]
LABELS = {"binary": [0, 1], "multiclass": ["a", "b", 3], "regression": [1.5, -2], "multilabel": [["a"], [], ["a", "b"]]}


def source(path):
    return (ROOT / "src" / path).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def schema():
    schema = schemathesis.openapi.from_path(FILE)
    for media_type in ["application/x-ndjson", "application/jsonl", "text/csv", "text/tab-separated-values"]:
        schemathesis.serializer.alias(media_type, "text/plain")
    return schema


def test_the_served_file_is_the_committed_one(server):
    assert httpx.get(f"{server.url}/openapi.yaml").content == FILE.read_bytes()


def test_it_is_valid_openapi(schema):
    schema.validate()


def test_each_path_takes_exactly_its_methods(server):
    with httpx.Client(base_url=server.url) as client:
        for path, methods in ROUTES.items():
            answer = client.options(re.sub(r"{\w+}", "x", path))
            assert answer.status_code == 405, path
            assert set(re.findall(r"\w+", answer.headers["allow"].lower())) - {"head"} == methods, path


def test_every_route_in_the_source_is_documented():
    router = source("http/mod.rs")
    actions = re.findall(r'\("(\w+)", Action::', router)
    templates = re.findall(r'\.route\(\s*(?:&format!\()?"([^"]+)"', router)
    assert len(templates) == router.count(".route(")
    paths = {
        template.replace("{prefix}", prefix).replace("{path}", action)
        for template in templates
        for prefix in ["", "/models/{name}"]
        for action in actions
    }
    assert paths | {"/"} == set(ROUTES)


def test_every_error_code_in_the_source_is_documented():
    codes = set()
    for path, name in [("service/error.rs", "Code"), ("record/rejection.rs", "FaultCode")]:
        variants = re.search(rf"pub enum {name} {{(.*?)\n}}", source(path), re.S)[1]
        codes |= {re.sub(r"\B([A-Z])", r"_\1", it).lower() for it in re.findall(r"^ +(\w+),$", variants, re.M)}
    components = DOCUMENT["components"]
    assert codes == set(components["schemas"]["Code"]["enum"])
    assert codes <= set(re.findall(r"`(\w+)`", components["responses"]["Problem"]["description"]))


@pytest.mark.parametrize("task", LABELS)
def test_the_answers_of_a_working_model_fit_the_schema(schema, server, task):
    """Generated requests seldom get this far, since each step needs the one before."""

    def call(method, path="", name="m", item=None, **request):
        operation = schema[f"/models/{{name}}{path}"][method]
        case = operation.Case(path_parameters={"name": name} | (item or {}), **request)
        answer = case.call_and_validate(base_url=server.url, checks=CHECKS)
        assert answer.status_code < 300, answer.text
        return answer

    labels, json = LABELS[task], {"media_type": "application/json"}
    examples = [{"n": n, "text": f"word{n % 5} and more", "label": labels[n % len(labels)]} for n in range(120)]
    call("PUT", body={"task": task, "bits": 12})
    call("PUT", name="rival", body={"task": task, "bits": 12, "shadow_of": "m", "learner": {"algorithm": "ftrl"}})
    call("PATCH", body={"pending": {"ttl_seconds": 600}})
    for _ in range(2):
        call("POST", "/learn", body=examples, headers={"Idempotency-Key": "k"})
    call("POST", "/learn/stream", body=[examples[0], {"n": 1}], **json)
    remembered = [{"features": {"n": 1, "unseen": "x"}, "id": 7}] * 2
    call("POST", "/predict", body=remembered, query={"explain": "true", "remember": "true"})
    call("POST", "/label", body={"id": 7, "label": labels[0]})
    call("POST", "/features", body=remembered[0])
    snapshot = {"id": call("POST", "/snapshots").json()["id"]}
    for path in ["", "/quality", "/rejections", "/snapshots"]:
        call("GET", path)
    call("PUT", "/import", name="copy", body=call("GET", "/snapshots/{id}", item=snapshot).content)
    call("POST", "/snapshots/{id}/restore", item=snapshot)
    call("POST", "/promote", name="rival")
    schema["/models"]["GET"].Case().call_and_validate(base_url=server.url, checks=CHECKS)
    call("DELETE")


def test_generated_requests_get_no_server_error_and_fit_the_schema(schema, server):
    def check(operation, mode):
        @seed(1)
        @settings(
            max_examples=8,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def run(case):
            case.call_and_validate(base_url=server.url, checks=CHECKS)

        run()

    operations = [result.ok() for result in schema.get_all_operations()]
    for operation in sorted(operations, key=lambda operation: operation.method.lower() == "delete"):
        check(operation, schemathesis.GenerationMode.POSITIVE)
        if operation.body:
            check(operation, schemathesis.GenerationMode.NEGATIVE)
