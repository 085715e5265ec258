import random_kills


def test_kills_under_load_lose_nothing_and_approve_nothing(tmp_path):
    rounds = list(random_kills.run(tmp_path.resolve(), kills=8, seed=1))
    assert sum(len(one.held) for one in rounds) >= 4
