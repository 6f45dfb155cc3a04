period: 0.01
duration: 6
observations:
  angle: {range: [-3.1416, 3.1416], weight: 1, wraps: true}
  rate: {range: [-12, 12], weight: 0.01}
  spin: {range: [-250, 250], weight: 1e-5}
actions:
  torque: {limits: [-0.1, 0.14], weight: 5}
model: models.py:wheel
plant:
  start: {angle: [-3.1416, 3.1416], rate: [-2, 2]}
