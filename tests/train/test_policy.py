"""A trained policy as a decoder."""

import pickle
import shutil

import numpy as np
import pytest
import sinter
import stim

pytest.importorskip("trl")

import huggingface_hub
import pymatching

from qecwitness.errors import InputError, UnsupportedModelError
from qecwitness.gym import Sampler, load_level
from qecwitness.gym.bits import from_ints
from qecwitness.policy import load_policy
from qecwitness.policy.decoder import PolicyDecoder
from qecwitness.reference.optimal import Optimum


def test_sinter_collects_with_it(trained):
    circuit = stim.Circuit.from_file(trained.folder / "circuit.stim")
    (stats,) = sinter.collect(
        num_workers=1,
        tasks=[sinter.Task(circuit=circuit)],
        decoders=["policy"],
        custom_decoders={"policy": PolicyDecoder(trained.folder)},
        max_shots=5000,
    )
    assert stats.shots == 5000
    assert stats.errors < 100  # 25 are expected, and 250 of a decoder that corrects nothing


def test_each_distinct_syndrome_is_generated_once(trained, monkeypatch):
    policy, level = load_policy(trained.folder), trained.level
    batches, generate = [], policy.language_model.model.generate

    def counting(input_ids, **options):
        batches.append(len(input_ids))
        return generate(input_ids=input_ids, **options)

    monkeypatch.setattr(policy.language_model.model, "generate", counting)
    events = Sampler(level, "natural", 0).take(5000).events
    answers = policy.answer(level, events)
    assert policy.answer(level, events[::-1]) == answers[::-1]
    assert policy.answer(level, events[:0]) == []
    assert batches == [len(np.unique(events, axis=0))]
    fresh = load_policy(trained.folder)
    assert [fresh.answer(level, events[row : row + 1])[0] for row in range(60)] == answers[:60]


def test_no_reference_takes_part_in_inference(trained, monkeypatch):
    shots = Sampler(trained.level, seed=0).take(500)
    decoder = pickle.loads(pickle.dumps(PolicyDecoder(trained.folder)))
    for name in ("decode", "decode_batch"):
        monkeypatch.delattr(pymatching.Matching, name)
    monkeypatch.delattr(Optimum, "joint")
    compiled = decoder.compile_decoder_for_dem(dem=trained.level.target.dem)
    flips = compiled.decode_shots_bit_packed(bit_packed_detection_event_data=shots.events)
    assert (flips.dtype, flips.shape) == (np.uint8, (500, 1))
    assert (flips == shots.flips).mean() > 0.9


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("L3_stretch", "120 detectors, not 24"),
        ("d=3,p=0.002", "other error probabilities"),
        ("d=3,basis=X", "atoms|flip other detectors"),
    ],
)
def test_another_model_is_refused_by_name(trained, other, cause):
    level = load_level(other)
    with pytest.raises(UnsupportedModelError, match=f"trained on L2_target.*({cause})"):
        PolicyDecoder(trained.folder).compile_decoder_for_dem(dem=level.target.dem)
    with pytest.raises(UnsupportedModelError, match=f"L2_target, and {level.name} has"):
        load_policy(trained.folder).answer(level, from_ints([0], level.num_detectors))


def test_its_own_model_is_accepted_however_it_is_written(trained):
    undecomposed = trained.level.circuit.detector_error_model().flattened()
    compiled = PolicyDecoder(trained.folder).compile_decoder_for_dem(dem=undecomposed[::-1])
    assert not compiled.decode_shots_bit_packed(bit_packed_detection_event_data=from_ints([0], 24))


def test_a_hub_id_works_where_a_folder_does(trained, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--decoder", "0" * 40
    shutil.copytree(trained.folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    events = Sampler(trained.level, seed=0).take(20).events
    by_id, by_folder = (load_policy(n).predict(events) for n in ("owner/decoder", trained.folder))
    np.testing.assert_array_equal(by_id, by_folder)
    with pytest.raises(InputError, match="owner/missing is no folder here"):
        load_policy("owner/missing")


def test_a_checkpoint_is_a_policy_too(trained):
    events = Sampler(trained.level, seed=0).take(20).events
    last, final = load_policy(trained.folder / "checkpoint-300"), load_policy(trained.folder)
    assert last.answer(trained.level, events) == final.answer(trained.level, events)


def test_damaged_weights_are_named(undertrained, tmp_path):
    folder = shutil.copytree(undertrained.folder, tmp_path / "copy")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="Cannot load"):
        load_policy(folder)
