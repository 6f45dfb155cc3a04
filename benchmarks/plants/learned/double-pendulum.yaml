# MuJoCo's InvertedDoublePendulum-v5, with all nine of its channels.
period: 0.05
observations:
  position: {range: [-1, 1], weight: 1}
  lower_sine: {range: [-0.4, 0.4], weight: 10}
  upper_sine: {range: [-0.4, 0.4], weight: 10}
  lower_cosine: {range: [-1, 1]}
  upper_cosine: {range: [-1, 1]}
  velocity: {range: [-3, 3], weight: 0.1}
  lower_rate: {range: [-4, 4], weight: 0.1}
  upper_rate: {range: [-4, 4], weight: 0.1}
  end_stop: {range: [-10, 10]}
actions:
  force: {limits: [-1, 1], safe: 0}
model: learned
