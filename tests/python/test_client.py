"""The Python client, installed from its wheel, against the real server."""

import datetime
import decimal
import importlib
import itertools
import json
import pickle
import re
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def learnd(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    build = ["build", "--wheel", "--no-isolation", "--outdir", folder, root / "clients" / "python"]
    subprocess.run([sys.executable, "-m", *build], check=True)
    install = ["pip", "install", "--no-deps", "--no-index", "--target", folder / "site", *folder.glob("*.whl")]
    subprocess.run([sys.executable, "-m", *install], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        module = importlib.import_module("learnd")
    assert Path(module.__file__).is_relative_to(folder)
    return module


class Wire(httpx.HTTPTransport):
    """Records requests, and loses the answers to the next `losses` after the server has acted on them."""

    def __init__(self):
        super().__init__()
        self.requests, self.losses = [], 0

    def handle_request(self, request):
        self.requests.append(request)
        response = super().handle_request(request)
        if self.losses:
            self.losses -= 1
            response.read()
            raise httpx.ReadError("lost")
        return response

    def lines(self):
        bodies = [request.content for request in self.requests if request.url.path.endswith("/stream")]
        return [json.loads(line) for body in bodies for line in body.splitlines()]


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture
def client(learnd, server, wire):
    with learnd.Client(server.url, "m", transport=wire) as client:
        client.create("binary")
        yield client


def pairs(count):
    return (({"colour": ["red", "blue"][n % 2], "size": n % 7}, n % 2) for n in range(count))


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_wheel_is_typed_and_needs_no_pandas(learnd):
    package = Path(learnd.__file__).parent
    assert (package / "py.typed").exists()
    script = "import learnd, sys; print({'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=package.parent, text=True) == "set()\n"


@pytest.mark.parametrize(("page", "printed"), [("docs/python.md", "stay"), ("clients/python/README.md", "'spam': 0.")])
def test_the_documented_examples_run(learnd, root, server, capsys, page, printed):
    code = re.search(r"```python\n(.*?)```", (root / page).read_text(), re.S)[1]
    exec(code.replace("http://127.0.0.1:8080", server.url), {})
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize(
    ("task", "classes", "spec"),
    [
        ("binary", [0, 1], {}),
        ("binary", [-1, 1], {}),
        ("binary", [False, True], {}),
        ("binary", ["no", "yes"], {}),
        ("binary", ["stay", "leave"], {"classes": ["stay", "leave"]}),
        ("multiclass", [3, "4", True, "é"], {}),
    ],
)
def test_classes_come_back_as_they_were_taught(client, task, classes, spec):
    client.create(task, **spec)
    for n, label in list(enumerate(classes)) * 15:
        client.learn_one({"kind": f"k{n}"}, label)
    for n, label in enumerate(classes):
        probabilities = client.predict_proba_one({"kind": f"k{n}"})
        assert sorted(map(repr, probabilities)) == sorted(map(repr, classes))
        assert probabilities[label] > 0.6 and sum(probabilities.values()) == pytest.approx(1)
        assert repr(client.predict_one({"kind": f"k{n}"})) == repr(label)


def test_untaught_models_and_other_tasks(client):
    assert client.predict_proba_one({"a": 1}) == {0: 0.5, 1: 0.5}
    assert client.with_model("default").predict_one({"a": 1}) is None
    client.create("multilabel")
    client.learn_many([({"a": "x"}, {"p", "q"}), ({"a": "y"}, [])] * 20)
    assert sorted(client.predict_one({"a": "x"})) == sorted(client.predict_proba_one({"a": "x"})) == ["p", "q"]
    price = client.with_model("price")
    price.create("regression")
    for _ in range(30):
        price.learn_one({"a": "x"}, 10, weight=2)
    price.learn_one({"a": "x"}, 99, weight=0)
    assert price.predict_one({"a": "x"}) == pytest.approx(10, rel=0.05)
    with pytest.raises(TypeError, match="regression"):
        price.predict_proba_one({"a": "x"})


def test_every_kind_of_input_gives_the_same_model(client):
    xs, ys = map(list, zip(*pairs(200), strict=True))
    frame = pd.DataFrame(xs, index=range(200, 0, -1))
    inputs = [
        ([pairs(200)], {}),
        ([xs, ys], {}),
        ([({"features": x, "label": y} for x, y in pairs(200))], {}),
        ([(x | {"y": y, "w": 1} for x, y in pairs(200))], {"label": "y", "weight": "w"}),
        ([frame, pd.Series(ys)], {}),
        ([frame.assign(y=ys)], {"label": "y"}),
        ([frame.assign(label=ys).itertuples(index=False)], {}),
    ]
    for x, y in pairs(200):
        client.learn_one(x, y)
    expected = [client.predict(x) for x in xs[:14]]
    for n, (arguments, options) in enumerate(inputs):
        model = client.with_model(f"m{n}")
        model.create("binary")
        assert model.learn_many(*arguments, **options).learned == 200
        assert list(model.predict_many(iter(xs[:14]))) == list(model.predict_many(frame[:14])) == expected
    assert list(frame.columns) == ["colour", "size"]


LOCAL_TIME = "2027-01-04T09:30:00+01:00"


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([1.5, np.nan]), 1.5),
        (pd.Series([0.1 + 0.2, np.nan]), 0.1 + 0.2),
        (pd.Series([1.23456789012e-9, np.nan]), 1.23456789012e-9),
        (pd.Series([0.1, None], dtype="float32"), float(np.float32(0.1))),
        (pd.Series([2**62 + 1, None], dtype="Int64"), 2**62 + 1),
        (pd.Series([True, None], dtype="boolean"), True),
        (pd.Series(["é\n\u2028/", None]), "é\n\u2028/"),
        (pd.Series(["a", None], dtype="category"), "a"),
        (pd.Series([7, None], dtype="category"), 7),
        (pd.to_datetime(pd.Series([LOCAL_TIME, None])), LOCAL_TIME),
        (pd.Series([datetime.date(2027, 1, 4), pd.NaT]), "2027-01-04"),
        (pd.to_timedelta(pd.Series(["90s", None])), 90),
        (pd.Series([np.array([0.1 + 0.2, np.nan]), pd.NA]), [0.1 + 0.2, None]),
        (pd.Series([decimal.Decimal("1.25"), decimal.Decimal("nan")]), 1.25),
    ],
)
def test_values_arrive_unchanged(client, wire, column, expected):
    assert client.learn_many(column.to_frame("features"), np.array([1, 0])).learned == 2
    assert wire.lines() == [{"features": expected, "label": 1}, {"features": None, "label": 0}]
    wire.requests.clear()
    assert client.learn_many(({"v": value}, np.int8(1)) for value in column.array).learned == 2
    assert [line["features"]["v"] for line in wire.lines()] == [expected, None]


def test_numpy_times_are_not_sent_as_integers(client, wire):
    client.learn_many([({"at": np.array(["2027-01-04T09:30", "NaT"], dtype="datetime64[ns]")}, np.True_)])
    assert wire.lines() == [{"features": {"at": ["2027-01-04T09:30:00.000000000", None]}, "label": True}]


def test_rejected_examples_are_reported_by_position(learnd, client, caplog):
    examples = [*pairs(25_000), ({"size": 1}, "maybe"), ({"size": float("inf")}, 1), *pairs(3)]
    with pytest.raises(learnd.RejectedError, match="example 25001.*maybe") as caught:
        client.learn_many(examples)
    summary = caught.value.summary
    assert (summary.learned, summary.rejected, client.get()["examples"]) == (25_003, 2, 25_003)
    assert [error.line for error in summary.errors] == [25_001, 25_002] and "maybe" in caplog.text
    assert client.learn_many(pd.DataFrame({"size": [np.inf], "label": [1]}), strict=False).rejected == 1

    questions = [{"size": 1}] * 1500 + [{"features": 3}, {"size": 2}]
    with pytest.raises(learnd.RejectedError, match="example 1501"):
        list(client.predict_many(questions))
    *_, bad, good = client.predict_many(questions, strict=False)
    assert bad["line"] == 1501 and bad["error"]["code"] == "invalid_example" and "probability" in good


def test_a_blocked_source_holds_nothing_back(client):
    def examples():
        yield from pairs(3)
        wait_until(lambda: client.get()["examples"] == 3)

    assert client.learn_many(examples()).learned == 3
    answered = threading.Event()

    def questions():
        yield from pairs(3)
        assert answered.wait(20)

    answers = client.predict_many(questions())
    assert len(list(itertools.islice(answers, 3))) == 3
    answered.set()
    assert list(answers) == []


def test_streams_go_in_large_blocks_and_read_only_a_little_ahead(client, wire):
    def examples():
        for n in range(2000):
            assert n * 5000 < sum(len(request.content) for request in wire.requests) + 2.2 * 2**20
            yield {"text": "x" * 5000}, n % 2

    assert client.learn_many(examples(), max_delay=None).learned == 2000
    assert len(wire.requests) < 13 and max(len(request.content) for request in wire.requests) < 1.1 * 2**20
    counter = itertools.count()
    answers = client.predict_many({"size": n} for n in counter)
    assert "probability" in next(answers)
    answers.close()
    wait_until(lambda: all(thread.name != "learnd" for thread in threading.enumerate()))
    assert next(counter) <= 2001


def test_a_source_may_fail_or_be_bound_to_its_thread(client):
    def failing():
        yield from pairs(5)
        raise OSError("the source broke")

    with pytest.raises(OSError, match="broke"):
        client.learn_many(failing())
    assert client.get()["examples"] == 5
    with pytest.raises(OSError, match="broke"):
        list(client.predict_many(failing()))
    db = sqlite3.connect(":memory:")
    db.row_factory = lambda _, row: {"size": row[0], "label": 1}
    assert client.learn_many(db.execute("values (1), (2)")).learned == 2
    assert len(list(client.predict_many(db.execute("values (1), (2)"), max_delay=None))) == 2
    db.close()


def test_a_stream_outlasts_kill_9_and_learns_nothing_twice(client, server, wire):
    count, send, delays = 90_000, wire.handle_request, [0.03, 0.003]

    def crash_during(request):
        if not delays:
            return send(request)
        killer = threading.Timer(delays.pop(), server.kill)
        killer.start()
        try:
            # If the server was quicker than the kill, its answer is lost instead.
            send(request).read()
            raise httpx.ReadError("lost")
        finally:
            killer.join()
            server.start()

    def examples():
        for n, pair in enumerate(pairs(count)):
            if n == 45_000:
                wire.handle_request = crash_during
            yield pair

    summary = client.learn_many(examples(), max_delay=None)
    keys = [request.headers["idempotency-key"] for request in wire.requests[1:]]
    assert not delays and len(keys) - len(set(keys)) >= 2
    assert summary.learned == client.get()["examples"] == count
    calm = client.with_model("calm")
    calm.create("binary")
    calm.learn_many(pairs(count))
    assert list(client.predict_many(pairs(14))) == list(calm.predict_many(pairs(14)))


def test_lost_answers_repeat_no_effect(learnd, client, wire):
    calls = [
        lambda: client.learn_one({"size": 1}, 1)["examples"] == 1,
        lambda: client.learn_many(pairs(10)).learned == 10,
        lambda: client.remember({"size": 1}, "a")["remembered"],
        lambda: client.label("a", 0)["examples"] == 12,
    ]
    for call in calls:
        wire.losses = 2
        assert call()
    challenger = client.with_model("challenger")
    challenger.create("binary", learner={"algorithm": "arow"}, shadow_of="m")
    wire.losses = 1
    with pytest.raises(learnd.UnreachableError):
        challenger.promote()
    assert client.get()["spec"]["learner"]["algorithm"] == "arow"


def test_late_labels_and_explanations(client):
    examples = [{"features": x, "id": n} for n, (x, _) in enumerate(pairs(40))]
    assert all(answer["remembered"] for answer in client.predict_many(examples, remember=True))
    summary = client.label_many(((n, n % 2) for n in range(41)), strict=False)
    assert summary.learned == 40 and [(it.line, it.code) for it in summary.errors] == [(41, "unknown_id")]
    answer = client.explain({"colour": "blue"})
    assert answer["prediction"] == 1
    assert sum(it["contribution"] for it in answer["contributions"]) == pytest.approx(answer["score"], abs=1e-4)


def test_models_and_snapshots(learnd, client, tmp_path):
    client.learn_many(pairs(20))
    snapshot, before = client.snapshot(), client.predict({"colour": "red"})
    client.learn_many(pairs(20))
    assert client.list_snapshots()[0]["id"] == snapshot["id"]
    copy = client.with_model("copy")
    assert copy.import_file(client.download(tmp_path / "now.learnd"))["examples"] == 40
    assert copy.import_file(client.download(tmp_path / "old.learnd", snapshot["id"]), replace=True)["examples"] == 20
    assert client.restore(snapshot["id"])["examples"] == 20
    assert client.predict({"colour": "red"}) == copy.predict({"colour": "red"}) == before
    with pytest.raises(learnd.LearndError, match="snapshot_not_found"):
        client.download(tmp_path / "none.learnd", "999999")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["now.learnd", "old.learnd"]
    assert client.patch(pending={"ttl_seconds": 5})["spec"]["pending"]["ttl_seconds"] == 5
    copy.delete()
    assert {model["name"] for model in client.list_models()} == {"default", "m"}
    topics = client.with_model("default")
    topics.learn_many([({"a": 1}, "x/y.z"), ({"a": 2}, "kept")])
    topics.retire_class("x/y.z")
    assert list(topics.predict_proba_one({"a": 1})) == ["kept"]


def test_errors_carry_status_code_and_detail(learnd, start_server):
    server = start_server(env={"LEARND_API_KEY": "a-key-for-this-test-only"})
    with learnd.Client(server.url) as stranger, pytest.raises(learnd.LearndError) as caught:
        stranger.get()
    assert (caught.value.status, caught.value.code) == (401, "unauthorized")
    with learnd.Client(server.url, "absent", "a-key-for-this-test-only", retry_seconds=0.2) as client:
        with pytest.raises(learnd.LearndError) as caught:
            client.learn_many(itertools.repeat(({"a": 1}, 1)), max_delay=0)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.status, error.code, error.summary.learned) == (404, "model_not_found", 0)
        assert "absent" in error.detail
        server.kill()
        with pytest.raises(learnd.UnreachableError) as caught:
            client.predict_one({"a": 1})
        assert (caught.value.status, caught.value.code) == (None, "connection_failed")
