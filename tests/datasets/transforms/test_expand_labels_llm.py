import json
import pickle
import tarfile
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mmpretrain.datasets.categories import CIFAR100_CATEGORIES
from mmpretrain.registry import TRANSFORMS
from tokenizers import Tokenizer

from mmpretrain_ipe.cues import chat, llm, neighbours
from mmpretrain_ipe.datasets.transforms.expand_labels import ExpandLabelsLLM
from mmpretrain_ipe.errors import UserError
from tests.cues.mock_llm import serving

REFERENCE = Path(__file__).parents[4] / "shared/data/cue_reference.tar.xz"
KEY = "sk-not-a-real-key"


def birds(count):
    return [f"bird_{number}" for number in range(count)]


def next_bird(asked):
    """Answers that each bird resembles the one after it, and the last the first of 40."""
    return json.dumps({name: [f"bird {(int(name[5:]) + 1) % 40}"] for name in asked})


NEXT_BIRD = [[number, (number + 1) % 40] for number in range(40)]


@pytest.fixture
def server():
    with serving(next_bird) as server:
        yield server


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    """Isolates the test, puts the names on a line for the encoder, and collects what is logged."""

    def embed(names):
        angles = torch.arange(len(names), dtype=torch.float64) ** 1.01 / len(names)
        return torch.stack([angles.cos(), angles.sin()], dim=1).float()

    lines = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name in ("CUE_LLM_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(neighbours, "embed", embed)
    for module in (llm, neighbours):
        monkeypatch.setattr(module, "print_log", lambda line, **_: lines.append(line))
    return lines


def cues(classes, **settings):
    transform = TRANSFORMS.build(dict(type="ExpandLabelsLLM", **settings))
    transform.prepare([], np.arange(len(classes)), classes)
    rows = np.stack([transform(dict(gt_label=y))["cues"]["llm"] for y in range(len(classes))])
    assert rows.dtype == np.int64
    return rows.tolist()


def test_asks_in_batches_once_and_counts_tokens(server, log):
    assert cues(birds(40), **server.settings) == NEXT_BIRD
    assert sorted(len(query["asked"]) for query in server.seen) == [13, 13, 14]
    assert "3 queries; the server counted 300 tokens" in log[0]
    assert cues(birds(40), **server.settings) == NEXT_BIRD
    assert len(server.seen) == 3
    cues(birds(40), **{**server.settings, "model": "another"})
    assert len(server.seen) == 6


@pytest.mark.parametrize(
    "reply",
    [
        lambda asked: f"Sure [1]!\n```json\n{next_bird(asked)}\n```\nSee [2].",
        lambda asked: '<think>{"bird 0": ["bird 9"]}</think>' + next_bird(asked).upper(),
        lambda asked: next_bird(asked).replace('"', "'").replace("]", ",]"),
        lambda asked: next_bird(asked).replace("[", '["dragon", '),
        lambda asked: next_bird(asked)[:132],
        lambda asked: next_bird(asked[:6]),
        lambda asked: next_bird(asked).replace('["bird 3"]', '["roc"]', len(asked) > 8),
    ],
    ids=["fenced", "thinking", "sloppy", "invented", "cut off", "skipped", "all invented"],
)
def test_flawed_replies_are_repaired_or_asked_again(server, log, reply):
    server.reply = reply
    assert cues(birds(40), **server.settings) == NEXT_BIRD
    assert not any("encoder" in line for line in log)


def test_a_class_that_is_never_answered_gets_the_encoder(server, log):
    server.reply = lambda asked: next_bird([name for name in asked if name != "bird 20"])
    rows = cues(birds(40), **server.settings, top_k=2)
    assert (rows[19], rows[20]) == ([19, 20, 19], [20, 19, 21])
    assert "no usable answer for 1 of 40 classes" in log[-1]


def test_a_useless_model_stops_after_one_batch(server):
    server.reply = lambda asked: "I like birds."
    with pytest.raises(UserError, match="no usable answer"):
        cues(birds(40), **server.settings)
    assert len({name for query in server.seen for name in query["asked"]}) == 14


def test_rate_limits_and_server_faults_are_retried(server):
    faults = [(429, "{}"), (503, "{}")]
    server.reply = lambda asked: faults.pop() if faults else next_bird(asked)
    assert cues(birds(40), **server.settings) == NEXT_BIRD


def completion(content, finish_reason="stop"):
    choice = dict(message=dict(role="assistant", content=content), finish_reason=finish_reason)
    return 200, json.dumps(dict(choices=[choice]))


@pytest.mark.parametrize("start", ["<think>", "<think>a</think><think>", "[THINK]", "Let me see: "])
def test_a_draft_in_unfinished_reasoning_is_no_answer(server, start):
    def reply(asked):
        draft = json.dumps({name: ["bird 7"] for name in asked})
        return completion(f"{start}{draft} but", "length") if len(asked) > 8 else next_bird(asked)

    server.reply = reply
    assert cues(birds(40), **server.settings) == NEXT_BIRD


def test_content_in_parts_is_joined_without_its_reasoning(server):
    def reply(asked):
        text, draft = next_bird(asked), json.dumps({name: ["bird 7"] for name in asked})
        parts = [dict(type="text", text=part) for part in (text[:25], text[25:])]
        return completion([*parts, dict(type="reasoning", text=draft)])

    server.reply = reply
    assert cues(birds(40), **server.settings) == NEXT_BIRD


def test_retries_outlast_a_quota_per_minute_but_not_an_empty_account(server, monkeypatch):
    waited = []
    monkeypatch.setattr(chat, "sleep", waited.append)
    server.reply = lambda asked: next_bird(asked) if sum(waited) > 60 else (429, "{}")
    assert cues(birds(40), **server.settings) == NEXT_BIRD
    for code, seconds in (("insufficient_quota", 0), ("rate_limit_exceeded", 150)):
        waited.clear()
        server.reply = lambda asked, code=code: (429, json.dumps(dict(error=dict(code=code))))
        with pytest.raises(UserError, match=code):
            cues(birds(5), **server.settings)
        assert sum(waited) == seconds


@pytest.mark.parametrize("fault", [(402, "{}"), (200, "<html>"), (200, "{}"), (200, "[]")])
def test_a_failed_run_resumes(server, fault):
    server.reply = lambda asked: fault if "bird 39" in asked else next_bird(asked)
    with pytest.raises(UserError, match="answers so far are kept"):
        cues(birds(40), **server.settings)
    server.seen, server.reply = [], next_bird
    assert cues(birds(40), **server.settings) == NEXT_BIRD
    assert [query["asked"][-1] for query in server.seen] == ["bird 39"]


def test_many_classes_are_shortlisted(server):
    cues(birds(400), **server.settings)
    for query in server.seen:
        first, last = (int(query["asked"][end][5:]) for end in (0, -1))
        close = {f"bird {number}" for number in range(max(first - 8, 0), min(last + 8, 400))}
        assert close <= set(query["offered"])
        assert len(query["offered"]) < 50


def test_odd_names_stay_text(server):
    classes = ['say "hi"\n[now]', "{batch}", "猫", "sea_lion", "sea lion"]
    server.reply = lambda asked: json.dumps(
        dict(zip(asked, ([n] for n in asked[::-1]), strict=True))
    )
    assert cues(classes, **server.settings) == [[0, 4], [1, 3], [2, 2], [3, 1], [4, 0]]


def test_the_key_reaches_the_server_and_nothing_else(server, log, tmp_path, monkeypatch):
    monkeypatch.setenv("CUE_LLM_API_KEY", KEY + "\n")
    transform = ExpandLabelsLLM(**server.settings)
    transform.prepare([], np.arange(40), birds(40))
    assert f"Bearer {KEY}" in server.seen[0]["headers"]

    server.reply = lambda asked: (401, json.dumps(dict(error=dict(message=f"Bad key {KEY}"))))
    with pytest.raises(UserError, match="401") as failure:
        cues(birds(5), **server.settings)
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    kept = [log, written, pickle.dumps(transform), traceback.format_exception(failure.value)]
    assert KEY not in repr(kept)


def test_the_openai_key_goes_only_to_its_own_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    cues(birds(5), **server.settings)
    assert KEY not in repr(server.seen)
    monkeypatch.setenv("OPENAI_BASE_URL", server.settings["endpoint"])
    cues(birds(6), **server.settings)
    assert KEY in server.seen[-1]["headers"]


def test_openai_headers_go_only_to_their_own_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "private-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "private-project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    monkeypatch.setenv("CUE_LLM_API_KEY", KEY)
    cues(birds(5), **server.settings)
    assert "private" not in repr(server.seen) and KEY in server.seen[0]["headers"]
    monkeypatch.setenv("OPENAI_BASE_URL", server.settings["endpoint"])
    cues(birds(6), **server.settings)
    assert all(name in server.seen[-1]["headers"] for name in ("private-org", "private-project"))


def test_without_an_endpoint_nothing_is_sent(server, log, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.settings["endpoint"])
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert cues(birds(40))[20] == [20, 19, 21, 18, 22, 17]
    assert "sentence encoder alone" in log[0]
    assert not server.seen
    monkeypatch.setattr(neighbours, "embed", None)
    assert cues(birds(40))[0] == [0, 1, 2, 3, 4, 5]


def test_small_sets_keep_classes_that_are_no_cue():
    assert cues(birds(2)) == [[0], [1]]
    assert cues(birds(3)) == [[0, 1], [1, 0], [2, 1]]


def test_cifar100_gets_the_shipped_list_however_it_is_spelled(log):
    classes = [name.replace("_", " ").title() for name in reversed(CIFAR100_CATEGORIES)]
    rows = cues(classes)
    assert "model-written" in log[0]
    assert all(row[0] == own and len(set(row)) > 2 for own, row in enumerate(rows))
    apple = [classes[other] for other in rows[-1]]
    assert apple == ["Apple", "Pear", "Orange", "Sweet Pepper", "Apple", "Apple"]


def reference(name):
    if not REFERENCE.exists():
        pytest.skip(f"../shared/data/{REFERENCE.name} is absent")
    with tarfile.open(REFERENCE) as archive:
        return archive.extractfile(f"./{name}").read()


def test_inaturalist_needs_under_three_million_tokens(server, monkeypatch):
    names = reference("inat2018_names.txt").decode().splitlines()
    # Random shortlists hardly overlap, so they cost more tokens than a real encoder's.
    vectors = torch.randn(len(names), 32, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(neighbours, "embed", lambda _: F.normalize(vectors))
    server.reply = lambda asked: json.dumps(dict.fromkeys(asked, asked[:5]), indent=2)
    cues(names, **server.settings)
    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokens = [len(text) for text in tokenizer.encode_batch_fast([q["text"] for q in server.seen])]
    print(f"{len(tokens)} queries, {sum(tokens):,} tokens, at most {max(tokens):,} in one")
    assert sum(len(query["asked"]) for query in server.seen) == 8142
    assert sum(tokens) < 3_000_000


def test_the_shipped_list_mostly_agrees_with_the_authors(tmp_path):
    file = tmp_path / "authors.json"
    file.write_bytes(reference("cifar100_neighbours.json"))
    ours, theirs = (
        {(own, other) for own, *row in cues(CIFAR100_CATEGORIES, file=source) for other in row}
        - {(own, own) for own in range(100)}
        for source in (None, file)
    )
    assert len(ours & theirs) > 0.6 * max(len(ours), len(theirs))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_neighbours(tmp_path, encoding):
    file = tmp_path / "neighbours.json"
    file.write_text('{"Sea Lion": ["seals", "otter", "seal"], "seal": ["seal"]}', encoding)
    assert cues(["otter", "sea_lion", "seal"], file=file) == [[0, 0, 0], [1, 2, 0], [2, 2, 2]]


@pytest.mark.parametrize(
    "content, message",
    [('{"seal": ["orca"]}', "'orca' in"), ('{"seal": "otter"}', "the form"), ("{", "cannot read")],
)
def test_a_wrong_file_is_named(tmp_path, content, message):
    (tmp_path / "neighbours.json").write_text(content)
    with pytest.raises(UserError, match=message):
        cues(["otter", "seal"], file=tmp_path / "neighbours.json")


@pytest.mark.parametrize(
    "settings, message",
    [
        (dict(model="qwen-plus"), "needs an `endpoint`"),
        (dict(endpoint="http://localhost/v1"), "needs a `model`"),
        (dict(endpoint="localhost:11434", model="m"), "base URL"),
        (dict(endpoint=f"http://me:{KEY}@localhost/v1", model="m"), "CUE_LLM_API_KEY"),
        (dict(endpoint="http://localhost/v1", model="m", file="f.json"), "Leave one out"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message) as failure:
        ExpandLabelsLLM(**settings)
    assert KEY not in str(failure.value)
