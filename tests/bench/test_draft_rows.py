"""The bookkeeping of the rows that time a draft."""

import pytest

from harness.timing import CannotRun
from rows.drafts import Replies, repeated_tokens


def reply(ids, seconds=1, drafted=0, accepted=0):
    timings = {"decode_tokens": len(ids) - 1, "decode_seconds": seconds}
    drafts = {"drafted_tokens": drafted, "accepted_tokens": accepted}
    return {"prompt_ids": [0], "ids": ids, "timings": timings | drafts}


def test_the_rate_and_the_acceptance_are_of_all_prompts_together():
    replies = Replies([reply([1, 2], 3, drafted=1, accepted=1), reply([1] * 8, 1, drafted=9, accepted=5)])
    assert replies.rate(expected=replies) == 2
    assert replies.describe_acceptance() == "60% of 10 drafted tokens accepted"
    assert replies.describe_repetition() == "40% of 10 tokens repeat earlier text"
    assert Replies([reply([1, 2])]).describe_acceptance() == "no drafts"


def test_a_draft_that_changes_a_token_is_not_timed():
    with pytest.raises(CannotRun, match="tokens differ"):
        Replies([reply([1, 2]), reply([3, 4])]).rate(expected=Replies([reply([1, 2]), reply([3, 5])]))


@pytest.mark.parametrize(
    ("prompt", "continuation", "count"),
    [("abcdef", "ghijkl", 0), ("abcdef", "abcdef", 3), ("x", "abababab", 3), ("aaaaaaaa", "b", 0)],
)
def test_copies_and_loops_count_as_repetition(prompt, continuation, count):
    assert repeated_tokens(prompt.encode(), continuation.encode()) == count
