"""datasets.make_access_log."""

from itertools import pairwise

import pytest

from sessionmix import read_log, sessionize
from sessionmix.datasets import make_access_log
from tests.logs.lines import line


def visits(sessions):
    users, starts = sessions.metadata["user"], sessions.metadata["start"].astype("datetime64[s]")
    return sorted(zip(users.tolist(), starts.tolist(), sessions, strict=True))


@pytest.mark.parametrize(("name", "n_sessions"), [("a.log", 1), ("a.log", 2000), ("a.log.gz", 50)])
def test_the_planted_sessions_are_found_again(tmp_path, name, n_sessions):
    planted, kinds = make_access_log(tmp_path / name, n_sessions, random_state=n_sessions)
    assert len(planted) == len(kinds) == n_sessions
    assert visits(sessionize(read_log(tmp_path / name))) == visits(planted)


def test_the_log_has_noise_links_and_kinds(tmp_path):
    planted, kinds = make_access_log(tmp_path / "a.log", 500, random_state=0)
    log = read_log(tmp_path / "a.log")
    assert all(log.counts[reason] for reason in ("robot", "asset", "method", "redirect", "error"))
    steps = {(a, b) for session in planted for a, b in pairwise(session) if a != b}
    assert set(map(tuple, log.to_site().links.tolist())) == steps
    assert set(kinds[["/checkout/thanks" in session for session in planted]]) == {"buyer"}


def test_a_seed_gives_the_same_file(tmp_path):
    texts = []
    for seed in (0, 0, 1):
        make_access_log(tmp_path / "a.log", 20, random_state=seed)
        texts.append((tmp_path / "a.log").read_bytes())
    assert texts[0] == texts[1] != texts[2]


@pytest.mark.parametrize("name", ["access.log", "access.log.gz"])
def test_a_real_log_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text(line())
    with pytest.raises(FileExistsError, match="not a generated log"):
        make_access_log(tmp_path / name)
    assert (tmp_path / name).read_text() == line()
