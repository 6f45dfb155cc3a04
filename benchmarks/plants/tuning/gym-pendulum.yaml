period: 0.05
duration: 10
observations:
  angle: {range: [-3.1416, 3.1416], weight: 1, wraps: true}
  rate: {range: [-8, 8], weight: 0.1}
actions:
  torque: {limits: [-2, 2], weight: 0.001}
model: {source: "models.py:gym_pendulum", integrator: discrete}
plant:
  start: {angle: [-3.1416, 3.1416], rate: [-1, 1]}
