# MuJoCo's InvertedPendulum-v5.
period: 0.04
observations:
  position: {range: [-1, 1], weight: 1}
  angle: {range: [-0.2, 0.2], weight: 10, limits: [-0.2, 0.2]}
  velocity: {range: [-2, 2]}
  angle_rate: {range: [-2, 2]}
actions:
  force: {limits: [-3, 3], safe: 0}
model: learned
