spec_version: 1
name: qecwitness
version: 0.2.0
description: Decode a surface code syndrome from Stim by answering with a Pauli frame.
type: space
runtime: fastapi
app: qecwitness.gym.server.asgi:app
port: 7860
validation:
  reward:
    range: [0.0, 1.0]
    # A perfect answer earns 0.9 unless PyMatching is wrong.
    oracle_tolerance: 0.1
    floor_margin: 0.3
  resources:
    cpu: 1.0
    memory_mb: 1024
    disk_mb: 2048
    episode_timeout_s: 3600.0
  capabilities:
    verifier:
      kind: reward_channel
  types:
    tags: [quantum-error-correction]
