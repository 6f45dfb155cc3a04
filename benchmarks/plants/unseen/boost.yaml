period: 0.001
duration: 0.3
observations:
  current: {range: [0, 10], limits: [null, 12], unit: A}
  voltage: {range: [8, 40], weight: 1, target: 30, unit: V}
actions:
  duty: {limits: [0.05, 0.85], weight: 20, safe: 0.05}
model: models.py:boost
plant:
  start: {current: [0, 10], voltage: [8, 40]}
