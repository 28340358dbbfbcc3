"""The recurrent model, on any level and on recorded shots."""

import json
import shutil

import numpy as np
import pytest
import stim
from levels import HYPEREDGES, memory, record
from typer.testing import CliRunner

pytest.importorskip("trl")

import torch

from qecwitness.cli.main import build_app
from qecwitness.errors import InputError
from qecwitness.gym import Sampler, load_level, read_recorded
from qecwitness.gym.bits import unpack
from qecwitness.gym.evaluation import evaluate
from qecwitness.policy import load_policy
from qecwitness.train import recorded, train
from qecwitness.train.layout import classes_of, cuts, layout_of
from qecwitness.train.logs import read_records
from qecwitness.train.simulation import Simulator

SMALL = {"width": 32, "batch_size": 128, "eval_episodes": 16}
# A device on which one error flips the observable, though its model says that it does not.
MODEL = stim.DetectorErrorModel("error(0.1) D0 L0\nerror(0.1) D0 D1\nerror(0.1) D1\nerror(0.2) D2")
DEVICE = stim.DetectorErrorModel(f"{MODEL} L0")


@pytest.fixture(scope="module")
def framed(tmp_path_factory):
    return train(
        "sft", memory(), tmp_path_factory.mktemp("framed"), steps=250, attention="sdpa", **SMALL
    )


def test_a_large_level_is_learnt_nearly_as_well_as_matching_does_it(framed):
    policy = load_policy(framed.folder)
    assert policy.manifest.architecture == "recurrent"
    result = evaluate(policy, framed.level, episodes=10_000, seed=0)
    assert result.logical_error_rate < 1.7 * result.versus["pymatching"].logical_error_rate
    assert result.channels["format_compliance"] > 0.99
    assert result.channels["syndrome_consistency"] > 0.97


def test_it_is_a_causal_language_model_of_the_bits_that_it_was_trained_on(framed):
    language_model, level = load_policy(framed.folder).language_model, framed.level
    model, events = language_model.model, Sampler(level, seed=0).take(1).events
    (prompt,) = language_model.prompt_tokens(level.prompts(events, "compact"))
    with torch.no_grad():
        whole = model.generate(torch.tensor([prompt]), max_new_tokens=9)
        logits = model(whole).logits[0]
        assert logits[len(prompt) - 1 : -1].argmax(1).tolist() == whole[0, len(prompt) :].tolist()
        for length in range(1, whole.shape[1]):
            torch.testing.assert_close(model(whole[:, :length]).logits[0], logits[:length])
        # Padding is passed over, whatever token it is.
        padded = torch.cat(
            [torch.tensor([[prompt[-1], model.config.first_detector_token_id]]), whole], 1
        )
        mask = (torch.arange(padded.shape[1]) > 1)[None].long()
        torch.testing.assert_close(model(padded, mask).logits[0, 2:], logits)
        reader, bits = model.backbone.reader, torch.tensor(unpack(events, level.num_detectors))
        torch.testing.assert_close(model(whole).cache[0], reader.classes(reader(bits.float())[-1]))


def test_grpo_goes_on_from_it_and_another_shape_is_refused(framed, tmp_path):
    options = {"model": framed.folder, "steps": 2, "batch_size": 16, "eval_episodes": 200}
    assert train("grpo", framed.level, tmp_path / "on", **options).held_out["reward"] > 0.7
    with pytest.raises(InputError, match="keeps its rounds"):
        train("sft", memory(rounds=5), tmp_path / "longer", **options)


@pytest.mark.parametrize(
    "options",
    [{"architecture": "recurrent"}, {"architecture": "gpt2", "teacher": "outcome"}],
    ids=["recurrent", "gpt2"],
)
def test_hyperedges_and_several_observables_are_learnt_by_both_trainers(tmp_path, options):
    HYPEREDGES.to_file(level := tmp_path / "hamming.dem")
    start = train("sft", level, tmp_path / "sft", steps=80, **SMALL, **options).folder
    options = {"model": start, "steps": 2, "batch_size": 16, "eval_episodes": 8}
    assert "rewards/format_compliance/mean" in train("grpo", level, tmp_path / "on", **options)[2]
    arguments = ["eval", f"--policy={start}", "--episodes=99", "--json"]
    done = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    result = json.loads(done.stdout)
    assert result["level"] == "hamming.dem"
    assert result["optimum"]["ratio"][1] == pytest.approx(1)


@pytest.mark.parametrize("architecture", ["recurrent", "gpt2"])
def test_recorded_shots_teach_what_the_model_gets_wrong(tmp_path, architecture):
    files = dict(zip(("detectors", "observables"), record(DEVICE, tmp_path, 2000), strict=True))
    options = {"steps": 15, "recorded_steps": 120, "learning_rate": 0.05, "layers": 1}
    if architecture == "gpt2":
        options["learning_rate"] = 0.02
    out, level, _ = train(
        "sft", MODEL, tmp_path / "out", architecture=architecture, **files, **options, **SMALL
    )
    policy, test = load_policy(out), read_recorded(level, *record(DEVICE, tmp_path, 2000, seed=1))
    result = evaluate(policy, level, recorded=test)
    assert result.logical_error_rate < 0.06 < 0.15 < result.versus["pymatching"].logical_error_rate
    assert not result.trained_on
    assert evaluate(policy, level, recorded=read_recorded(level, **files)).trained_on


def test_held_out_shots_stop_a_run_and_are_never_taught(tmp_path):
    # Labels of other shots: all that can be learned from them is noise.
    model = memory().detector_error_model(decompose_errors=True)
    files = record(model, tmp_path, 60)[0], record(model, tmp_path, 60, seed=1)[1]
    options = SMALL | {"steps": 5, "recorded_steps": 100, "learning_rate": 0.3, "batch_size": 16}
    options |= dict(zip(("detectors", "observables"), files, strict=True))
    out, level, _ = train("sft", model, tmp_path / "out", **options)
    checks = [r for r in read_records(out / "metrics.jsonl") if r["kind"] == "recorded"]
    assert checks[-1]["step"] < 105
    split = recorded.RecordedSplit(read_recorded(level, *files), 0, "shots")
    reader = load_policy(out).language_model.model.backbone.reader
    events, flips = (
        torch.tensor(unpack(b, n)).float() for b, n in zip(split.held_out, (32, 1), strict=True)
    )
    logits = reader.classes(reader(events)[-1]).detach()
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, flips)
    assert float(loss) == pytest.approx(min(r["held_out_loss"] for r in checks), rel=1e-4)

    numbered = read_recorded(level, *files)._replace(events=np.arange(60)[:, None])
    split = recorded.RecordedSplit(numbered, 0, "shots")
    taught = set(split.batch(5000, np.random.default_rng(0)).events.flat)
    assert sorted([*taught, *split.held_out.events.flat]) == list(range(60))

    # A resumed run ends with the same weights, on any number of threads, and only on these shots.
    weights = (out / "model.safetensors").read_bytes()
    (out / "policy.json").unlink()
    shutil.rmtree(max(out.glob("checkpoint-*"), key=lambda path: int(path.name[11:])))
    with pytest.raises(InputError, match="another run"):
        train("sft", model, out, **options | {"observables": record(model, tmp_path, 60)[1]})
    train("sft", model, out, threads=2, **options)
    assert (out / "model.safetensors").read_bytes() == weights


@pytest.mark.parametrize(
    "source",
    [
        memory("color_code:memory_xyz", 3, 3, 0.02),
        HYPEREDGES + stim.DetectorErrorModel("error(0.9) D0 D1 L1\nerror(1) D2 L0"),
    ],
    ids=["colour", "likely errors"],
)
def test_simulated_shots_are_those_of_stim(source):
    level = load_level(source)
    ours = Simulator(level, layout_of(level)).draw(60_000, 1, np.random.default_rng(0))
    events, flips, _ = Sampler(level, "natural", 0).take(60_000)
    theirs = np.hstack([unpack(events, level.num_detectors), classes_of(level, events, flips)])
    ours = np.hstack([ours.events, ours.classes[:, -1]])
    pairs = [bits.T.astype(float) @ bits / len(bits) for bits in (ours, theirs)]
    np.testing.assert_allclose(*pairs, atol=0.012)


@pytest.mark.parametrize("form", ["circuit", "whole errors", "no coordinates"])
def test_rounds_places_and_cuts_are_found(form):
    source = memory(distance=5, rounds=6)
    if form != "circuit":
        source = source.detector_error_model(decompose_errors=form != "whole errors").flattened()
    if form == "no coordinates":
        source = stim.DetectorErrorModel("\n".join(str(e) for e in source if e.type == "error"))
    level = load_level(source)
    layout = layout_of(level)
    assert layout.num_places == 24
    assert len(set(zip(*layout, strict=True))) == level.num_detectors
    if form != "no coordinates":
        sizes = sorted(map(len, cuts(level.target.decomposition.parts, layout)))
        assert sizes == [3, 3, 3, 3, 6, 9, 12]
