import json
import shutil
import socket
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

from mmpretrain_ipe import IPEInferencer
from mmpretrain_ipe.serving import limits
from mmpretrain_ipe.serving.server import choose_token
from mmpretrain_ipe.serving.service import Service

RULES = [{"kind": "recall", "classes": ["8", "9"], "value": 0.85}]
TOKEN = "a-token-of-some-length"


@pytest.fixture(scope="module")
def files(pngs, tmp_path_factory):
    paths = [tmp_path_factory.getbasetemp() / f"digit {n}.png" for n in range(len(pngs))]
    for path, content in zip(paths, pngs, strict=True):
        path.write_bytes(content)
    return paths


@pytest.fixture(scope="module")
def inferencer(digits):
    return IPEInferencer(digits.checkpoint, verbose=False)


def refusal(response):
    return response.status, response.json()["detail"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def held_backbone(server, monkeypatch):
    """Keep the backbone from finishing until the block ends, and list its batches' sizes."""
    encoder, release, sizes = server.service.batcher.encoder, threading.Event(), []
    uncached = encoder.uncached

    def held(sources):
        sizes.append(len(sources))
        release.wait(60)
        return uncached(sources)

    monkeypatch.setattr(encoder, "uncached", held)
    try:
        yield sizes
    finally:
        release.set()


@pytest.mark.parametrize("preference", [None, "1,2,50", "never miss 9", "auto", RULES])
def test_predict_gives_the_inferencers_results(preference, server, inferencer, pngs, files):
    text = json.dumps(preference) if preference is RULES else preference or ""
    results = server.predict(*pngs, preference=text).json()["results"]
    for number, (result, wanted) in enumerate(
        zip(results, inferencer(files, preference), strict=True)
    ):
        assert np.allclose(result.pop("pred_scores"), wanted.pop("pred_scores"), atol=1e-4)
        assert result == pytest.approx(wanted | {"path": f"{number}.png"}, abs=1e-4)


def test_a_bad_image_gets_its_own_error_and_no_upload_is_kept(server, pngs, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    names = ["../../outside.png", "<b>雪豹</b>.jpg", "empty.png", "cut.png"]
    contents = [pngs[0], b"no image", b"", pngs[1][:50]]
    fields = [("images", part) for part in zip(names, contents, strict=True)]
    results = server.post("predict", fields=fields).json()["results"]
    assert [result["path"] for result in results] == names
    assert [result["error"] is None for result in results] == [True, False, False, False]
    assert results[1]["error"] == "not an image in a known format"
    assert (results[1]["pred_class"], results[1]["needs_review"]) == (None, True)
    assert server.predict(b"", preference="auto").json()["results"][0]["error"]
    assert not list(tmp_path.iterdir())


def test_steer_explains_and_counts_and_its_rules_stand_in_for_the_wish(server, pngs, digits):
    plain = server.post("steer", json={}).json()
    assert plain["counts"]["right"] == round(5 * digits.metrics["lt/top1"])
    answer = server.post("steer", json={"preference": [{**RULES[0], "classes": ["loops"]}]}).json()
    assert "of 100 images that are 8 or 9, at least 85" in answer["reading"][1]
    (loops,) = answer["counts"]["sets"]
    assert loops["classes"] == ["8", "9"] and loops["found"] + loops["missed"] == 100
    as_file = ("mine.yaml", b"\xef\xbb\xbf- {kind: recall, classes: [8, 9], value: 85%}\r\n")
    as_json = json.dumps(answer["preference"])
    first, second = (server.predict(*pngs, preference=p).json() for p in (as_file, as_json))
    assert first == second != server.predict(*pngs).json()


@pytest.mark.parametrize(
    ("preference", "cause"),
    [
        ("1,2", "three"),
        ("what time is it?", "what time is it"),
        ('[{"kind": "recall", "classes": ["wolf"], "value": 0.9}]', "no class wolf"),
        ('[{"kind": "recall"', "not JSON"),
        ('{"vector": [1e999, 1, NaN]}', "vector"),
        ('{"rules": [{"kind": "merge", "classes": 1.5}]}', "names only 1.5"),
        (("rules.yaml", b"text: &a [x]\nvector: *a"), "alias"),
        (("rules.yaml", b"```yaml\ntext: &a [x]\nvector: *a\n```"), "alias"),
        (("rules.yaml", b"\xff\xfe"), "UTF-8"),
    ],
)
def test_a_refused_preference_gets_422_and_the_message(preference, cause, server, pngs):
    status, message = refusal(server.predict(pngs[0], preference=preference))
    assert status == 422 and cause in message


def test_a_malformed_request_is_refused_whole(server, pngs):
    assert "no field preferences" in refusal(server.predict(pngs[0], preferences="1,2,5"))[1]
    assert "no query" in refusal(server.post("predict?preference=1,2,5"))[1]
    assert refusal(server.post("predict", json={}))[0] == 422
    assert refusal(server.post("steer", json={"wish": "1,2,5"}))[1].startswith("wish: extra")
    assert "JSON" in refusal(server.post("steer", body="1,2,5"))[1]


def test_a_request_never_names_a_file(server, inferencer, pngs, files, tmp_path):
    (table := tmp_path / "weights.csv").write_text("class,weight\n9,50\n")
    (rules := tmp_path / "rules.YAML").write_text(json.dumps(RULES))
    for path in (table, rules):
        assert inferencer.steer(str(path)).reading
        for response in (
            server.predict(pngs[0], preference=f" {path} "),
            *(server.post(p, json={"preference": str(path)}) for p in ("steer", "page/default")),
        ):
            assert response.status == 422 and "cannot name a file" in refusal(response)[1]
    assert "cannot name a file" in refusal(server.predict(images=str(files[0])))[1]
    assert [server.get(f"page/pictures/{n}").status for n in (499, 500, -1)] == [200, 404, 404]


def test_waiting_requests_share_a_batch_and_keep_their_own_preferences(server, pngs, monkeypatch):
    wishes = [json.dumps({"class_weights": {str(digit): 1e20}}) for digit in range(9)]
    with ThreadPoolExecutor(9) as clients:
        with held_backbone(server, monkeypatch) as sizes:
            answers = [clients.submit(server.predict, pngs[0], preference=wishes[0])]
            wait_until(lambda: sizes)
            answers += [
                clients.submit(server.predict, *[b""] * (n % 2), pngs[n], preference=wishes[n])
                for n in range(1, 9)
            ]
            wait_until(lambda: server.service.batcher._jobs.qsize() == 8)
        results = [answer.result().json()["results"] for answer in answers]
    assert sizes == [1, 12]
    assert [own[-1]["pred_label"] for own in results] == list(range(9))
    assert [len(own) - 1 for own in results] == [bool(own[0]["error"]) for own in results]


def test_a_full_queue_refuses_at_once_and_recovers(server, pngs, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING", 1)
    with ThreadPoolExecutor(1) as clients:
        with held_backbone(server, monkeypatch) as sizes:
            first = clients.submit(server.predict, pngs[0])
            wait_until(lambda: sizes)
            second = server.predict(pngs[0])
            assert (second.status, second.headers["Retry-After"]) == (503, "1")
            assert server.get("health").json()["status"] == "ok"
        assert first.result().status == 200
    wait_until(lambda: server.predict(pngs[0]).status == 200)


def test_a_large_request_is_refused_before_it_is_read(server, pngs, monkeypatch):
    with closing(HTTPConnection(server.url.split("/")[2], timeout=30)) as connection:
        headers = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": "200000001"}
        connection.request("POST", "/predict", headers=headers)
        response = connection.getresponse()
        assert response.status == 413 and b"200 MB" in response.read()
    assert len(server.predict(*pngs[:1] * 256).json()["results"]) == 256
    for count in (257, 300):
        status, message = refusal(server.predict(*pngs[:1] * count))
        assert status == 413 and "256 images" in message
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 1000)
    chunked = dict(body=iter([b" " * 600] * 2), headers={"Content-Type": "application/json"})
    assert server.post("steer", **chunked).status == 413
    monkeypatch.setattr(limits, "MAX_WAITING_BYTES", 1000)
    assert [server.predict(*pngs[:count]).status for count in (20, 1)] == [503, 200]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "localhost.example.org:8000"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_web_page_can_neither_read_images_nor_save(headers, server):
    before = server.service.path.read_bytes()
    assert server.get("page/pictures/0", headers=headers).status == 403
    assert server.post("page/default", json={"preference": "1,2,5"}, headers=headers).status == 403
    assert server.service.path.read_bytes() == before


def test_this_computers_names_and_a_link_to_the_page_are_let_in(server):
    for host in ("localhost:9000", "[::1]:8000", "127.0.0.1"):
        assert (
            server.get("health", headers={"Host": host, "Origin": f"http://{host}"}).status == 200
        )
    page = server.get("", headers={"Sec-Fetch-Site": "cross-site"})
    assert page.status == 200 and page.headers["X-Frame-Options"] == "DENY"


def test_a_token_is_needed_for_everything_and_for_any_address_but_loopback(server, serving):
    assert [choose_token(host, None) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    assert all(len(choose_token(host, "")) >= 32 for host in ("0.0.0.0", "::", "", "clinic"))
    with serving(server.service, TOKEN) as locked:
        for path in ("", "?token=wrong", "health", "openapi.json", "page/pictures/0"):
            assert locked.get(path, headers={"Authorization": "Bearer wrong"}).status == 401
        bearer = {"Authorization": f"Bearer {TOKEN}", "Host": "clinic:8000"}
        assert locked.get("openapi.json", headers=bearer).json()["security"]
        entry = locked.get(f"?token={TOKEN}")
        assert entry.status == 303 and "HttpOnly" in entry.headers["Set-Cookie"]
        cookie = {"Cookie": entry.headers["Set-Cookie"].partition(";")[0]}
        assert locked.get("page/pictures/0", headers=cookie).status == 200
        assert locked.post("steer", headers=cookie | {"Origin": "http://example.org"}).status == 403


def test_the_openapi_description_has_the_keys_of_a_result(server, pngs):
    description = server.get("openapi.json").json()
    assert set(description["paths"]) == {"/predict", "/steer", "/classes", "/health"}
    (result,) = server.predict(pngs[0]).json()["results"]
    assert set(description["components"]["schemas"]["Prediction"]["properties"]) == set(result)
    assert server.get("classes").json() == list("0123456789")


def test_a_saved_default_holds_at_once_and_in_the_file(digits, serving, pngs, files, tmp_path):
    path = Path(shutil.copy(digits.checkpoint, tmp_path))
    with closing(Service(tmp_path, with_data=False)) as service, serving(service) as server:

        def labels(**fields):
            return [r["pred_label"] for r in server.predict(*pngs, **fields).json()["results"]]

        plain, wished = labels(), labels(preference="never miss 8")
        assert server.post("page/default", json={"preference": "1,2"}).status == 422
        assert server.post("page/default", json={"preference": "never miss 8"}).status == 200
        assert labels() == wished != plain
        assert [r["pred_label"] for r in IPEInferencer(path, verbose=False)(files)] == wished
        assert server.post("page/default", json={}).status == 200 and labels() == plain
        shutil.copy(digits.checkpoint, path)
        assert "has changed" in refusal(server.post("page/default", json={}))[1]


def test_mistakes_on_the_command_line_get_one_line(refused, digits, tmp_path):
    assert "no checkpoint" in refused("serve", tmp_path, "--port", 0)
    assert "16" in refused("serve", digits.checkpoint, "--token", "short")
    assert "not exist" in refused("serve", digits.checkpoint, "--port", 0, "--data", tmp_path / "x")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refused("serve", digits.checkpoint, "--port", taken.getsockname()[1])
