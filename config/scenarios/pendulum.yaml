# Swing a pendulum up with a motor too weak to lift it directly.
period: 0.05
duration: 30
observations:
  angle: {range: [-3.1416, 3.1416], weight: 1, wraps: true, unit: rad}
  rate: {range: [-8, 8], weight: 0.1, unit: rad/s}
actions:
  torque: {limits: [-2, 2], weight: 0.001, unit: N m}
model: pendulum
plant:
  episode: 10
  start:
    - {angle: 3.1}
    - {angle: [-3.1416, 3.1416], rate: [-1, 1]}
