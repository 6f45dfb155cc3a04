# Gymnasium's Pendulum-v1, with its own cost.
period: 0.05
observations:
  angle: {range: [-3.1416, 3.1416], weight: 1, wraps: true}
  rate: {range: [-8, 8], weight: 0.1}
actions:
  torque: {limits: [-2, 2], weight: 0.001, safe: 0}
model: learned
