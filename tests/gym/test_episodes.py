import subprocess
import sys

import numpy as np
import pytest

from qecwitness.errors import InputError
from qecwitness.gym import NAMED_LEVELS, DecoderClient, Sampler, load_level
from qecwitness.gym.curriculum import Curriculum
from qecwitness.gym.engine import Engine
from qecwitness.gym.episodes import EpisodeStore, UnknownEpisodeError
from qecwitness.gym.options import EpisodeOptions


@pytest.fixture(params=["in process", "served"])
def client(request):
    served = request.param == "served"
    with DecoderClient(request.getfixturevalue("url")) if served else DecoderClient(seed=1) as made:
        yield made


def play(client, count, answer=None, **options):
    seen = client.reset_batch(count, **options)
    texts = client.decode_batch(seen[0].level, [each.syndrome for each in seen])
    return client.step_batch([e.episode_id for e in seen], [answer] * count if answer else texts)


@pytest.mark.parametrize("name", NAMED_LEVELS)
def test_training_episodes_are_mostly_non_trivial_and_balanced(name):
    level = load_level(name)
    natural, training = (Sampler(level, d, seed=1).take(10_000) for d in ("natural", "training"))

    def shares(shots):
        odd = level.effects.net_syndromes(shots.events).any(axis=1)
        return np.array([(odd & (shots.matched[:, 0] == kind)).mean() for kind in (0, 1)])

    assert shares(training) == pytest.approx(0.45 + 0.1 * shares(natural), abs=0.02)


def test_selection_leaves_each_syndromes_posterior_alone():
    level = load_level("d=3,rounds=1,p=0.02")
    shots = Sampler(level, seed=2).take(50_000)
    joint = level.optimum.joint(shots.events)
    matching_right = joint[np.arange(50_000), shots.matched[:, 0]] / joint.sum(axis=1)
    assert (shots.flips == shots.matched).mean() == pytest.approx(matching_right.mean(), abs=0.006)
    assert matching_right.mean() < 0.9


def test_a_level_too_quiet_to_balance_is_refused():
    with pytest.raises(InputError, match="natural"):
        DecoderClient().reset("d=3,p=1e-12")


def test_an_episode_takes_one_step(client):
    seen = client.reset("L2_target")
    text = client.decode(seen.level, np.array(seen.syndrome))
    assert (len(seen.syndrome), seen.logical_basis) == (24, "Z")
    assert client.step(seen.episode_id, text).reference == text
    with pytest.raises(UnknownEpisodeError, match="already answered"):
        client.step(seen.episode_id, text)


def test_a_group_of_answers_is_scored_against_one_episode(client):
    episode = client.reset("L2_target").episode_id
    with pytest.raises(UnknownEpisodeError):
        client.step_batch([episode, "other"], ["none", "none"])
    scores = client.step_batch([episode] * 3, ["none", "0:X", ""])
    assert scores[0].logical_correction + scores[1].logical_correction == 1
    assert scores[2].reward == 0


def test_a_seed_repeats_episodes_but_not_ids(client):
    first, again, other = (client.reset_batch(20, "L2_target", seed=seed) for seed in (5, 5, 6))
    assert [e.prompt for e in first] == [e.prompt for e in again] != [e.prompt for e in other]
    assert len({each.episode_id for each in first + again}) == 40
    sampled = client.sample(20, "L2_target", seed=5)
    assert (sampled == client.level("L2_target").pack([each.syndrome for each in first])).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.reset("L9"), "no level 'L9'"),
        (lambda c: c.reset(prompt_style="short"), "parity"),
        (lambda c: c.reset(distribution="hard"), "natural"),
        (lambda c: c.reset(seed=-1), "negative"),
        (lambda c: c.reset_batch(0), "count"),
        (lambda c: c.reset_batch(10**9), "count"),
        (lambda c: c.decode("L1_warmup", [0]), "8 detectors"),
        (lambda c: c.decode("L1_warmup", [2] * 8), "only 0 and 1"),
        (lambda c: c.step_batch(["a"], []), "one for each"),
        (lambda c: c.step("a", None), "str"),
    ],
)
def test_wrong_calls_name_their_cause(client, call, message):
    with pytest.raises(InputError, match=message):
        call(client)


def test_decoding_is_promoted_after_200_episodes_a_level(client):
    play(client, 199)
    assert client.reset_batch(1, seed=0)[0].level == "L1_warmup"
    play(client, 1)
    assert client.state().curriculum.level == "L2_target"
    play(client, 200)
    play(client, 200)
    assert client.reset().level == "L3_stretch"


@pytest.mark.parametrize("answer", ["none", "0:X", "nonsense"])
def test_blind_answers_are_never_promoted(answer):
    client = DecoderClient(seed=2)
    play(client, 20_000, answer)
    play(client, 1000, answer, distribution="natural")
    assert client.state().curriculum.level == "L1_warmup"


def test_answering_only_easy_episodes_is_not_promoted():
    client = DecoderClient(seed=3)
    easy = [each.episode_id for each in client.reset_batch(10_000) if not any(each.syndrome)]
    scores = client.step_batch(easy, ["none"] * len(easy))
    assert sum(score.logical_correction for score in scores) > 500
    assert client.state().curriculum.level == "L1_warmup"


def test_replayed_and_group_answers_do_not_help_promotion():
    client = DecoderClient(seed=4)
    play(client, 400, seed=1)
    ids = [each.episode_id for each in client.reset_batch(400)]
    client.step_batch(ids * 2, ["none"] * 400 + ["0:X"] * 400)
    assert client.state().curriculum.level == "L1_warmup"


@pytest.mark.parametrize(("wrong", "level"), [(40, "L2_target"), (41, "L1_warmup")])
@pytest.mark.parametrize("order", [list, reversed])
def test_the_threshold_holds_in_any_order_of_answers(wrong, level, order):
    curriculum = Curriculum()
    for ticket in order(curriculum.issue(500)[:200]):
        curriculum.record(ticket, ticket >= wrong)
    assert curriculum.level == level


def test_a_curriculum_can_be_resumed():
    client = DecoderClient()
    client.resume("L2_target")
    assert client.reset().level == "L2_target"


def reset(engine, client_id, count):
    seen = engine.reset(count, EpisodeOptions(client_id, prompt_style="compact"))
    return [each.episode_id for each in seen]


def test_episodes_expire_and_are_freed():
    now = [0.0]
    engine = Engine(store=EpisodeStore(100, 60, lambda: now[0]))
    early, late = reset(engine, "a", 10)[:2]
    now[0] = 59
    engine.step([early], ["none"])
    now[0] = 70
    with pytest.raises(UnknownEpisodeError):
        engine.step([late], ["none"])
    reset(engine, "b", 1)
    assert len(engine.store) == 1


def test_a_flood_pushes_out_only_its_own_episodes():
    engine = Engine(store=EpisodeStore(100, 60))
    patient = reset(engine, "patient", 5)
    flood = [reset(engine, "flood", 30) for _ in range(50)]
    assert len(engine.store) <= 100
    assert len(engine.step(patient + flood[-1], ["none"] * 35)) == 35
    with pytest.raises(UnknownEpisodeError):
        engine.step(flood[0][:1], ["none"])


def test_the_client_imports_nothing_of_the_server():
    code = "import sys, qecwitness.gym as g; g.DecoderClient().reset(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openenv", "fastapi", "qecwitness.gym.server"} & set(loaded)
