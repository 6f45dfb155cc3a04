period: 10
duration: 2500
observations:
  first: {range: [2, 20], weight: 1, target: 12.6, unit: cm}
  second: {range: [2, 20], weight: 1, target: 13, unit: cm}
  third: {range: [0, 15], limits: [null, 20], unit: cm}
  fourth: {range: [0, 15], limits: [null, 20], unit: cm}
actions:
  left: {limits: [0, 10], weight: 0.1, safe: 0, unit: V}
  right: {limits: [0, 8], weight: 0.1, safe: 0, unit: V}
model: models.py:four_tanks
plant:
  start: {first: [2, 20], second: [2, 20], third: [0, 15], fourth: [0, 15]}
