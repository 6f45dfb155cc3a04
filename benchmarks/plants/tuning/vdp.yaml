period: 0.05
duration: 20
observations:
  a: {range: [-3, 3], weight: 1}
  b: {range: [-5, 5], weight: 1}
actions:
  u: {limits: [-1, 1.5], weight: 0.1}
model: models.py:vdp
plant: {start: {a: [-3, 3], b: [-4, 4]}}
