period: 0.01
duration: 4
observations:
  shoulder: {range: [-1, 2.5], weight: 10, target: 0.8}
  elbow: {range: [-1.5, 2], weight: 10, target: 0.5}
  shoulder_rate: {range: [-3, 3], weight: 0.1}
  elbow_rate: {range: [-3, 3], weight: 0.1}
actions:
  first: {limits: [-10, 22], weight: 0.002, safe: hold}
  second: {limits: [-4, 6], weight: 0.002, safe: hold}
model: models.py:arm
plant:
  start: {shoulder: [-1, 2.5], elbow: [-1.5, 2]}
