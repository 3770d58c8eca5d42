"""Runs the shell blocks of each guide as written, on generated data. Only the ports change."""

import datetime
import json
import os
import random
import re
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import vowpalwabbit


@pytest.fixture
def guide(root, binary, server, tmp_path):
    """Gives a function for each block, which runs it and returns what it printed."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "learnd").symlink_to(binary)
    env = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}

    def step(block):
        def run():
            command = ["bash", "-euo", "pipefail", "-c", block]
            done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)
            assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"
            return done.stdout

        return run

    def read(name, source_port=None):
        ports = {"8080": server.port, "9000": source_port}
        text = (root / "docs" / "guides" / name).read_text()
        text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(ports[port[0]]), text)
        return [step(block) for block in re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M)]

    return read


def last_json(output):
    return json.loads(output[output.rfind("\n{") + 1 :])


def test_spam(guide, tmp_path):
    rng, common = random.Random(1), ["your", "the", "now", "today", "please", "for"]
    words = {"spam": ["free", "prize", "claim", "cash", "won"], "ham": ["lunch", "meeting", "notes", "draft", "call"]}
    with (tmp_path / "mail.ndjson").open("w") as file:
        for label in rng.choices(list(words), k=600):
            subject, body = (" ".join(rng.choices(words[label] + common, k=count)) for count in (3, 10))
            print(json.dumps({"subject": subject.capitalize(), "body": body, "label": label}), file=file)
    create, send, watch, judge, correct = guide("spam.md")
    create()
    send()
    status = last_json(watch())
    assert status["examples"] == 600 and status["quality"]["accuracy"] > 0.95
    answer = last_json(judge())
    assert answer["prediction"] == "spam" and answer["probability"] > 0.9
    assert any(word in feature for word in words["spam"] for feature in answer["because"])
    first, second = last_json(correct()), last_json(correct())
    assert first["examples"] == second["examples"] == 601
    assert second["skipped"] and second["probability"] > first["probability"]


def test_clicks(guide, tmp_path):
    rng, fits = random.Random(2), {"sport": "boots", "food": "pans", "news": "books"}
    for name, first, count in [("history.csv", 0, 4000), ("later.csv", 4000, 1000)]:
        lines = ["request_id,time,site,ad,device,clicked"]
        for n in range(first, first + count):
            site, ad, device = rng.choice(list(fits)), rng.choice(list(fits.values())), rng.choice(["phone", "desk"])
            moment = datetime.datetime(2027, 1, 4) + datetime.timedelta(seconds=90 * n)
            clicked = rng.random() < (0.7 if fits[site] == ad else 0.05)
            lines.append(f"r{n},{moment.isoformat()},{site},{ad},{device},{clicked:d}")
        (tmp_path / name).write_text("\n".join(lines))
    train, evaluate, serve, predict, label, patch = guide("clicks.md")
    train()
    # Neither the site nor the ad says anything alone, so this needs the cross.
    assert last_json(evaluate())["auc"] > 0.8
    assert last_json(serve())["examples"] == 4000
    answer = last_json(predict())
    assert answer["remembered"] and 0.55 < answer["probability"] < 0.85
    assert last_json(label())["examples"] == 4001
    assert last_json(patch())["spec"]["pending"]["default_label"] == 0


def test_demand(guide, tmp_path):
    rng = random.Random(3)

    def rows(first_day, days):
        for day in (first_day + datetime.timedelta(n) for n in range(days)):
            for product, usual in [("bread", 120), ("milk", 80), ("cake", 60)]:
                price, promoted = round(rng.uniform(1, 4), 2), int(rng.random() < 0.2)
                sold = usual - 10 * price + 25 * promoted + 30 * (day.weekday() == 5)
                yield day.isoformat(), product, price, promoted, round(sold + rng.gauss(0, 3))

    future = list(rows(datetime.date(2027, 1, 1), 7))
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.execute("create table sales (day text, product text, price real, promoted integer, sold integer)")
        db.execute("create table plan (id integer, day text, product text, price real, promoted integer)")
        db.executemany("insert into sales values (?, ?, ?, ?, ?)", rows(datetime.date(2025, 1, 1), 730))
        db.executemany("insert into plan values (?, ?, ?, ?, ?)", [(n, *row[:4]) for n, row in enumerate(future)])
        db.commit()
        train, evaluate, resume, forecast = guide("demand.md")
        train()
        assert last_json(evaluate())["rmse"] < 6
        resume()
        forecast()
        forecasts = [sold for (sold,) in db.execute("select sold from forecast order by id")]
    assert forecasts == pytest.approx([row[4] for row in future], abs=15)


def test_live_stream(guide, server):
    rng, may_end = random.Random(4), threading.Event()

    class Edits(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            for bot in rng.choices([True, False], k=300):
                comment = rng.choice(["Fix broken link", "Update template"] if bot else ["Add a source", "Reword"])
                edit = {"user": f"user{rng.randrange(99)}", "comment": comment, "bytes": rng.randrange(50), "bot": bot}
                self.wfile.write(f"event: edit\ndata: {json.dumps(edit)}\n\n".encode())
            may_end.wait(30)

    with HTTPServer(("127.0.0.1", 0), Edits) as source, ThreadPoolExecutor() as pool:
        create, follow, watch, predict = guide("live-stream.md", source.server_port)
        create()
        source.timeout = 30
        pool.submit(source.handle_request)
        following = pool.submit(follow)
        try:
            deadline = time.monotonic() + 20
            while httpx.get(f"{server.url}/models/bots").json()["examples"] < 300:
                assert time.monotonic() < deadline and not following.done(), "the open stream was not learned"
                time.sleep(0.05)
            assert last_json(watch())["quality"]["accuracy"] > 0.9
            assert last_json(predict())["prediction"] is True
            assert not following.done()
        finally:
            may_end.set()
        assert last_json(following.result()) == {"learned": 300, "rejected": 0, "skipped": 0, "errors": []}


def test_from_vw(guide, tmp_path):
    rng, words = random.Random(5), {"cheap": 2, "flights": 1, "hotel": 0, "luxury": -2, "cruise": -1, "deal": 0}
    lines = []
    for n in range(1800):
        title, country, age = rng.sample(list(words), 2), rng.choice(["FR", "NO"]), round(rng.uniform(0.18, 0.8), 2)
        score = sum(map(words.get, title)) + (country == "FR") - age + rng.gauss(0, 1)
        features = f"|title {' '.join(title)} |user country={country} age:{age}"
        lines.append(f"{1 if score > 0 else -1} {rng.choice([1, 2])} 'a{n}{features}")
    (tmp_path / "train.vw").write_text("\n".join(lines[:1500]))
    (tmp_path / "test.vw").write_text("\n".join(lines[1500:]))
    peer = vowpalwabbit.Workspace("--quiet --loss_function logistic -b 22")
    for line in lines[:1500]:
        peer.learn(line)
    expected = {f"a{n}": peer.predict(lines[n]) for n in range(1500, 1800)}
    peer.finish()

    imitate, compare, serve, ask_in_vw, ask_in_json = guide("from-vw.md")
    imitate()
    answers = map(json.loads, (tmp_path / "answers.ndjson").read_text().splitlines())
    assert {answer["id"]: answer["score"] for answer in answers} == pytest.approx(expected, abs=0.01)
    assert last_json(compare())["accuracy"] > 0.8
    assert last_json(serve())["examples"] == 1500
    answer = last_json(ask_in_vw())
    assert answer["probability"] > 0.9 and answer == last_json(ask_in_json())
