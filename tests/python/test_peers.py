"""The named learners against Vowpal Wabbit, scikit-learn and the papers' formulas, on seeded weighted streams."""

import itertools
from statistics import NormalDist

import httpx
import numpy as np
import pytest
import vowpalwabbit
from conftest import Server
from sklearn.linear_model import SGDClassifier, SGDRegressor

WIDTH = 8


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("peers"))
    with httpx.Client(base_url=server.url, timeout=60) as http:
        yield http
    server.kill()


def stream(kind, rows=200, density=0.7):
    """Features, noisy labels and weights. The values fit an f32, so that every peer sees the same ones."""
    random = np.random.default_rng(7)
    # A tiny first value would send a normalised rule's score to its limit of 50, where VW's f32 step is inexact.
    x = random.uniform(0.2, 2.0, (rows, WIDTH)) * random.choice([-1, 1], (rows, WIDTH))
    x *= random.uniform(0.2, 1.0, WIDTH) * (random.random((rows, WIDTH)) < density)
    x = x.astype(np.float32).astype(float)
    scores = x @ random.normal(size=(WIDTH, 4)) + random.normal(0.3, 0.5, (rows, 4))
    y = {
        "binary": np.where(scores[:, 0] > 0, 1, -1),
        "regression": np.round(scores[:, 0] * 64) / 64,
        "counts": random.poisson(np.exp(scores[:, 0] / 2)),
        "multiclass": scores.argmax(axis=1),
    }[kind]
    return x, y, random.choice([0.25, 0.5, 1.0, 2.0], rows)


def answers(http, task, learner, x, y, weights, **spec):
    """What learnd answers to each example before it learns it."""
    spec |= {"task": task, "learner": learner, "features": {"numbers": "raw"}}
    created = http.put("/models/peer", json=spec)
    assert created.status_code == 201, created.text
    examples = [
        {"features": {f"f{i}": value for i, value in enumerate(row) if value}, "label": label, "weight": weight}
        for row, label, weight in zip(x.tolist(), y.tolist(), weights.tolist(), strict=True)
    ]
    learned = http.post("/models/peer/learn", json=examples)
    http.delete("/models/peer").raise_for_status()
    assert learned.status_code == 200, learned.text
    return learned.json()


def scores(http, task, learner, *data):
    return np.array([it.get("score", it["prediction"]) for it in answers(http, task, learner, *data)])


def assert_close(ours, theirs, tolerance=1e-4):
    assert np.std(theirs) > 0.01, "the peer learned nothing, so agreeing with it would prove nothing"
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


VW_LOSSES = {
    "logistic": "binary",
    "hinge": "binary",
    "squared": "regression",
    "quantile": "regression",
    "poisson": "counts",
}
VW_RULES = {
    "adaptive": ({"algorithm": "adaptive"}, ""),
    "power_t": ({"algorithm": "adaptive", "power_t": 0.3, "learning_rate": 0.2}, "--power_t 0.3 -l 0.2"),
    "ftrl": ({"algorithm": "ftrl"}, "--ftrl"),
    "ftrl_penalised": (
        {"algorithm": "ftrl", "learning_rate": 0.2, "beta": 0.5, "l1": 0.3, "l2": 1},
        "--ftrl --ftrl_alpha 0.2 --ftrl_beta 0.5 --l1 0.3 --l2 1",
    ),
}


@pytest.mark.parametrize("algorithm", ["adaptive", "ftrl"])
def test_a_label_widens_the_range_of_scores_before_its_own_gradient(http, algorithm):
    x, y = np.array([[1.0], [10.0], [1.0]]), np.array([1, 5, 1])
    peer, expected = vowpalwabbit.Workspace("--quiet " + VW_RULES[algorithm][1]), []
    for (value,), label in zip(x, y, strict=True):
        expected.append(peer.predict(f"| f0:{value}"))
        peer.learn(f"{label} | f0:{value}")
    peer.finish()
    assert_close(scores(http, "regression", {"algorithm": algorithm}, x, y, np.ones(3)), expected, 1e-3)


@pytest.mark.parametrize("rule", VW_RULES)
@pytest.mark.parametrize("loss", VW_LOSSES)
def test_gradient_rules_match_vowpal_wabbit(http, rule, loss):
    (learner, options), kind = VW_RULES[rule], VW_LOSSES[loss]
    learner, options = learner | {"loss": loss}, f"--quiet --loss_function {loss} {options}"
    if loss == "quantile":
        learner, options = learner | {"tau": 0.8}, f"{options} --quantile_tau 0.8"
    data = stream(kind)
    peer, expected = vowpalwabbit.Workspace(options), []
    for row, label, weight in zip(*data, strict=True):
        features = " ".join(f"f{i}:{value:.9g}" for i, value in enumerate(row) if value)
        # Asked apart from learning, where VW lets the label widen the range of its own prediction.
        expected.append(peer.predict(f"| {features}"))
        peer.learn(f"{label} {weight} | {features}")
    peer.finish()
    ours = scores(http, "binary" if kind == "binary" else "regression", learner, *data)
    # VW approximates the logistic step, and on some processors the reciprocal root.
    assert_close(np.log(ours) if loss == "poisson" else ours, expected, 1e-3)


SCIKIT_LOSSES = {
    "logistic": "log_loss",
    "hinge": "hinge",
    "squared_hinge": "squared_hinge",
    "modified_huber": "modified_huber",
    "perceptron": "perceptron",
    "squared": "squared_error",
    "huber": "huber",
}
SCHEDULES = {
    "constant": ({"learning_rate": 0.05}, {"learning_rate": "constant", "eta0": 0.05, "alpha": 0.02}),
    "inverse_scaling": (
        {"learning_rate": 0.1, "power_t": 0.3},
        {"learning_rate": "invscaling", "eta0": 0.1, "power_t": 0.3, "alpha": 0.02},
    ),
    "optimal": ({}, {"learning_rate": "optimal", "alpha": 0.1}),
}


@pytest.mark.parametrize(
    ("loss", "schedule", "l1_ratio"), list(itertools.product(SCIKIT_LOSSES, SCHEDULES, [0, 0.3, 1]))
)
def test_sgd_matches_scikit_learn(http, loss, schedule, l1_ratio):
    task, peer = ("regression", SGDRegressor) if loss in ("squared", "huber") else ("binary", SGDClassifier)
    ours, theirs = SCHEDULES[schedule]
    penalties = {"l1": theirs["alpha"] * l1_ratio, "l2": theirs["alpha"] * (1 - l1_ratio)}
    learner = {"algorithm": "sgd", "loss": loss, "schedule": schedule, **ours, **penalties}
    model = peer(
        loss=SCIKIT_LOSSES[loss], penalty="elasticnet", l1_ratio=l1_ratio, max_iter=1, tol=None, shuffle=False, **theirs
    )
    # Dense, since scikit-learn slows the intercept on sparse input, and applies L1 to zeros in dense input.
    x, y, weights = stream(task, density=1)
    # Each is a fit from the start, because `partial_fit` forgets the L1 penalty that is still owed.
    checked, expected = range(10, len(x), 17), []
    for i in checked:
        model.fit(x[:i], y[:i], sample_weight=weights[:i])
        expected.append(x[i] @ model.coef_.ravel() + model.intercept_[0])
    assert_close(scores(http, task, learner, x, y, weights)[checked], expected)


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize(("variant", "rule"), [("I", "pa1"), ("II", "pa2")])
def test_passive_aggressive_matches_scikit_learn(http, task, variant, rule):
    x, y, weights = stream(task, rows=100)
    peer, loss = (SGDClassifier, "hinge") if task == "binary" else (SGDRegressor, "epsilon_insensitive")
    # learnd counts the bias in the norm, as scikit-learn does a constant column.
    model = peer(loss=loss, penalty=None, learning_rate=rule, fit_intercept=False)
    expected, extra = [0.0], {"classes": [-1, 1]} if task == "binary" else {}
    padded = np.column_stack([x, np.ones(len(x))])
    for i in range(len(x) - 1):
        # A weight multiplies C, where scikit-learn's own would multiply the step and overshoot.
        model.set_params(eta0=0.3 * weights[i]).partial_fit(padded[i : i + 1], y[i : i + 1], **extra)
        expected.append(padded[i + 1] @ model.coef_.ravel())
    assert_close(scores(http, task, {"algorithm": "pa", "variant": variant, "c": 0.3}, x, y, weights), expected)


PHI, R, C = NormalDist().inv_cdf(0.8), 2.0, 0.3


def arow(m, v, h):
    return max(0, 1 - m) / (v + R / h), h / R


def plain_pa(m, v, h):
    return max(0, 1 - m) / v, 0


def cw_variance(m, v, h):
    b = 1 + 2 * PHI * m
    alpha = max(0, (-b + np.sqrt(b * b - 8 * PHI * (m - PHI * v))) / (4 * PHI * v))
    return alpha, 2 * alpha * PHI


def with_precision(alpha, v):
    root_u = (-alpha * v * PHI + np.sqrt((alpha * v * PHI) ** 2 + 4 * v)) / 2
    return alpha, alpha * PHI / root_u


def cw_exact(m, v, h):
    psi, zeta = 1 + PHI**2 / 2, 1 + PHI**2
    return with_precision(max(0, (-m * psi + np.sqrt(m * m * PHI**4 / 4 + v * PHI**2 * zeta)) / (v * zeta)), v)


def scw_1(m, v, h):
    return with_precision(min(C * h, cw_exact(m, v, h)[0]), v)


def scw_2(m, v, h):
    n = v + 1 / (2 * C * h)
    gamma = PHI * np.sqrt((PHI * m * v) ** 2 + 4 * n * v * (n + v * PHI**2))
    return with_precision(max(0, (gamma - 2 * m * n - PHI**2 * m * v) / (2 * (n * n + n * v * PHI**2))), v)


class Gaussian:
    """A diagonal Gaussian over weights, which shrinks either its covariance or the inverse."""

    def __init__(self, size, rule, projects=False):
        self.mean, self.variance, self.rule, self.projects = np.zeros(size), np.ones(size), rule, projects

    def update(self, direction, margin, weight):
        v = self.variance @ direction**2
        alpha, kappa = self.rule(margin, v, weight)
        if alpha > 0:
            self.mean += alpha * self.variance * direction
            if self.projects:
                self.variance = 1 / (1 / self.variance + kappa * direction**2)
            else:
                self.variance -= kappa / (1 + kappa * v) * (self.variance * direction) ** 2


def with_bias(x, y, weights):
    return zip(np.column_stack([x, np.ones(len(x))]), y, weights, strict=True)


@pytest.mark.parametrize(
    ("learner", "rule", "projects"),
    [
        ({"algorithm": "arow", "r": R}, arow, False),
        ({"algorithm": "arow", "r": R, "variant": "B"}, arow, True),
        ({"algorithm": "pa", "variant": "plain"}, plain_pa, False),
        ({"algorithm": "cw", "confidence": 0.8}, cw_exact, False),
        ({"algorithm": "cw", "confidence": 0.8, "variant": "variance"}, cw_variance, True),
        ({"algorithm": "scw", "confidence": 0.8, "c": C}, scw_1, False),
        ({"algorithm": "scw", "confidence": 0.8, "c": C, "variant": "II"}, scw_2, False),
    ],
)
def test_margin_rules_match_their_formulas(http, learner, rule, projects):
    data, model, expected = stream("binary"), Gaussian(WIDTH + 1, rule, projects), []
    for row, label, weight in with_bias(*data):
        expected.append(model.mean @ row)
        model.update(label * row, label * expected[-1], weight)
    assert_close(scores(http, "binary", learner, *data), expected)


def test_arow_regression_matches_its_formula(http):
    data, model, expected = stream("regression"), Gaussian(WIDTH + 1, arow), []
    for row, label, weight in with_bias(*data):
        expected.append(model.mean @ row)
        error = label - expected[-1]
        model.update(np.sign(error) * row, 1 - (abs(error) - 0.2), weight)
    assert_close(scores(http, "regression", {"algorithm": "arow", "r": R, "epsilon": 0.2}, *data), expected)


def test_multiclass_arow_matches_its_formula(http):
    """It is binary AROW on the difference between the true class's vector and its best rival's."""
    data, model, classes = stream("multiclass"), Gaussian(4 * (WIDTH + 1), arow), np.eye(4)
    served = answers(http, "multiclass", {"algorithm": "arow", "r": R}, *data, classes=[0, 1, 2, 3])
    for answer, (row, label, weight) in zip(served, with_bias(*data), strict=True):
        expected = model.mean.reshape(4, -1) @ row
        assert answer["prediction"] == expected.argmax()
        # Probabilities are a softmax at a learned temperature, so only the scale of their logarithms is free.
        logits = np.log([answer["probabilities"][str(k)] for k in range(4)])
        if expected.any():
            np.testing.assert_allclose(*((it - it.mean()) / it.std() for it in (logits, expected)), atol=1e-3)
        rival = np.where(classes[label], -np.inf, expected).argmax()
        direction = np.outer(classes[label] - classes[rival], row).ravel()
        model.update(direction, model.mean @ direction, weight)
