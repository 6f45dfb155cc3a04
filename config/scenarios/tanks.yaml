# Hold the lower of two tanks at a level without overfilling the upper. Slow, and one-sided:
# the pump cannot drain, and must run to hold the level.
period: 5
duration: 6000
observations:
  upper: {range: [0, 1.3], limits: [null, 1.4], unit: m}
  lower: {range: [0, 1.3], weight: 1, target: 0.8, unit: m}
actions:
  pump: {limits: [0, 0.02], safe: 0, unit: m3/s}
model: tanks
plant:
  episode: 2000
  start:
    - {upper: 0, lower: 0}
    - {upper: [0, 1.3], lower: [0, 1.3]}
