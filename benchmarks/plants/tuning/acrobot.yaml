period: 0.02
duration: 8
observations:
  a: {range: [-3.14, 3.14], weight: 5, wraps: true}
  b: {range: [-3.14, 3.14], weight: 1, wraps: true}
  va: {range: [-5, 5], weight: 0.1}
  vb: {range: [-10, 10], weight: 0.1}
actions:
  u: {limits: [-8, 8], weight: 0.05}
model: models.py:acrobot
plant: {start: {a: [-3, 3], b: [-1, 1]}}
