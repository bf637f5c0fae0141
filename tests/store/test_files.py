"""Damage and growth, on more files than a kernel could be taken through."""

import sys

import pytest
from pydantic_ai.messages import ModelResponse, TextPart

from tests.store.support import FIXTURES
from tests.support.size import FULL
from truffle_magic.agent.compaction import view
from truffle_magic.agent.conversation import Compaction, Conversation
from truffle_magic.agent.history import user_message
from truffle_magic.core.errors import TruffleError
from truffle_magic.notebook.record import Execution
from truffle_magic.secrets.masking import Secrets
from truffle_magic.store.journal import Journal
from truffle_magic.store.lines import LinesFile
from truffle_magic.store.recording import Recording
from truffle_magic.store.steps import End, RecordedTurn, Reply, Start, digest

RECORDING = (FIXTURES / "recording-v1.jsonl").read_bytes()
CONVERSATION = (FIXTURES / "conversation-v1.jsonl").read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.jsonl"


def recording_of(path, data=None):
    if data is not None:
        path.write_bytes(data)
    recording = Recording(str(path))
    return recording, recording.refresh()


def journal_at(path):
    return Journal(LinesFile(str(path), path.name, "conversation", 2**30))


def conversation_of(path, data):
    path.write_bytes(data)
    return journal_at(path).load()


def turn(prompt):
    start = Start(prompt=prompt, occurrence=1, model="scripted")
    return RecordedTurn(start, [Reply(text="Done.")], End(outcome="success"))


def assert_calls_and_results_pair(conversation):
    open_calls = []
    for message in [*view(conversation), user_message("next")]:
        assert [p.tool_call_id for p in message.parts if p.part_kind == "tool-return"] == open_calls
        open_calls = [p.tool_call_id for p in message.parts if p.part_kind == "tool-call"]


def untidy(data):
    return b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n \r\n")


def test_crlf_a_byte_order_mark_and_blank_lines_read_as_a_clean_file_does(path):
    clean, _ = recording_of(path, RECORDING)
    recording, warnings = recording_of(path, untidy(RECORDING))
    assert (recording.turns, warnings) == (clean.turns, [])
    clean, _ = conversation_of(path, CONVERSATION)
    conversation, warnings = conversation_of(path, untidy(CONVERSATION))
    assert (conversation.messages, warnings) == (clean.messages, [])


@pytest.mark.parametrize("data", [untidy(RECORDING), untidy(b"\n" * 50)], ids=["turns", "blank"])
def test_untidy_file_can_be_added_to(path, data):
    recording_of(path, data)[0].append(turn("new"), Secrets())
    recording, warnings = recording_of(path)
    assert (recording.turns["new", 1], warnings) == (turn("new"), [])


def test_recording_torn_anywhere_keeps_its_finished_turns_and_takes_new_ones(path):
    for size in range(0, len(RECORDING), 7 if FULL else 71):
        kept = RECORDING[:size]
        recording, warnings = recording_of(path, kept)
        whole = kept.rstrip().endswith(b"}") and kept.rstrip().rpartition(b"\n")[2].startswith(
            (b'{"type": "end"', b'{"truffle"')
        )
        assert bool(warnings) == (size > 0 and not whole), kept
        ends = sum(b'"end"' in line and line.endswith(b"}") for line in kept.splitlines())
        recording.append(turn("new"), Secrets())
        replaced = ends > 2  # The third turn takes the place of the second.
        assert len(recording_of(path)[0].turns) == ends - replaced + 1


def test_conversation_torn_anywhere_keeps_its_finished_turns_and_a_valid_history(path):
    for size in range(1, len(CONVERSATION), 211):
        kept = CONVERSATION[:size]
        conversation, warnings = conversation_of(path, kept)
        assert warnings or kept.rstrip().endswith(b"}")
        assert_calls_and_results_pair(conversation)
        finished = b"made Image" in kept
        assert not finished or conversation.turns[1].messages[-1].text == "A second try."


def test_conversation_with_any_one_line_damaged_has_a_valid_history(path):
    lines = CONVERSATION.splitlines()
    for n in range(1, len(lines)):
        conversation, warnings = conversation_of(
            path, b"\n".join([*lines[:n], b"{", *lines[n + 1 :]])
        )
        assert f"line {n + 1}" in warnings[0]
        assert_calls_and_results_pair(conversation)


def carried_on(path):
    conversation, _ = (journal := journal_at(path)).load()
    conversation.on_message = lambda message: journal.add_message(conversation, message)
    return conversation, journal


def test_torn_line_costs_no_later_summary(path):
    path.write_bytes(CONVERSATION + b'{"type": "message", "tu')
    conversation, journal = carried_on(path)
    conversation.begin("Go on")
    conversation.add(user_message("Go on"))
    conversation.add(ModelResponse([TextPart("Done.")]))
    count = len(conversation.messages)
    conversation.turns[-1].compaction = summary = Compaction("the gist", count, count)
    journal.checkpoint(conversation)
    resumed, warnings = journal_at(path).load()
    assert (resumed.compaction, len(view(resumed)), len(warnings)) == (summary, 1, 1)


def test_summary_that_ends_anywhere_parts_no_call_from_its_result_after_damage(path):
    for cut in range(1, len(conversation_of(path, CONVERSATION)[0].messages) + 2):
        path.write_bytes(CONVERSATION + b"{\n")
        conversation, journal = carried_on(path)
        conversation.turns[-1].compaction = Compaction("the gist", cut, cut)
        journal.checkpoint(conversation)
        assert_calls_and_results_pair(journal_at(path).load()[0])


def test_rerun_whose_kernel_died_before_any_reply_drops_nothing(path):
    path.write_bytes(CONVERSATION)
    conversation, _ = carried_on(path)
    before = [turn.id for turn in conversation.turns]
    conversation.begin("Go on", "again")
    conversation.add(user_message("Go on"))
    assert len(conversation.turns) < len(before)
    assert [turn.id for turn in journal_at(path).load()[0].turns] == before


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CONVERSATION.replace(b'"version": 1', b'"version": 3'), "Upgrade"),
        (CONVERSATION + b">>>>>>> main\n", "merge conflict"),
        (RECORDING, "is not a conversation"),
    ],
    ids=["newer", "conflict", "other kind"],
)
def test_conversation_that_cannot_be_read_says_why(path, data, cause):
    with pytest.raises(TruffleError, match=cause):
        conversation_of(path, data)


def test_file_is_never_made_too_large_to_be_read_back(path):
    file = LinesFile(str(path), path.name, "recording", max_bytes=100)
    file.append([{"text": "short"}], Secrets())
    with pytest.raises(TruffleError, match="would be over the limit"):
        file.append([{"text": "long" * 20}], Secrets())
    assert len(list(file.read())) == 2


def test_hash_of_one_long_word_takes_no_quadratic_time():
    assert digest("x" * 2_000_000 + " /tmp/truffle-ab/1.log") == digest("x" * 2_000_000 + " ")


def test_saving_takes_the_same_steps_and_bytes_late_as_early(tmp_path, monkeypatch):
    # Whether a look at the files of secrets is due depends on the clock.
    monkeypatch.setattr("truffle_magic.secrets.files.SecretFiles.glance", lambda self: None)
    conversation, journal = Conversation(), journal_at(tmp_path / "saved")
    recording = Recording(str(tmp_path / "recorded"))
    conversation.on_message = lambda message: journal.add_message(conversation, message)
    messages = [user_message("Go"), ModelResponse([TextPart("Done.")])]

    def save():
        conversation.begin("Go")
        for message in messages:
            conversation.add(message)
        journal.checkpoint(conversation)
        recording.append(turn(conversation.turns[-1].id), Secrets())

    def cost_at(number):
        while len(conversation.turns) < number - 1:
            save()
        steps, before, tracer = [], size(), sys.gettrace()

        def trace(frame, event, value):
            steps.append(event)
            return trace if "truffle_magic" in frame.f_code.co_filename else None

        sys.settrace(trace)
        save()
        sys.settrace(tracer)
        return steps.count("line"), size() - before

    def size():
        return sum(file.stat().st_size for file in tmp_path.iterdir())

    assert cost_at(10) == cost_at(1_000 if FULL else 100)


def test_code_and_how_it_went_come_back_also_from_the_comment_that_a_release_stored(path):
    released = rb'"code": ["x = 1\n# truffle: [\"figure\"]", "y = 2"]'
    conversation, warnings = conversation_of(path, CONVERSATION.replace(b'"code": []', released))
    ran = conversation.turns[-1].ran
    assert [(each.source, each.facts) for each in ran] == [
        ("x = 1", {"figure"}),
        ("y = 2", {"unknown"}),
    ]
    assert not warnings
    ran.append(Execution("undo", facts={"whole"}, restored={"x": "removed"}))
    journal_at(path.with_name("new.jsonl")).checkpoint(conversation)
    loaded = journal_at(path.with_name("new.jsonl")).load()[0].turns[-1].ran
    assert list(map(vars, loaded)) == list(map(vars, ran))
