# Hang a ball 10 mm under a magnet. Fast and unstable, with a current that must flow to hold it.
period: 0.001
duration: 3
observations:
  gap: {range: [0.006, 0.014], weight: 1e5, target: 0.01, limits: [0.002, 0.02], unit: m}
  speed: {range: [-0.08, 0.08], weight: 10, unit: m/s}
  current: {range: [0.6, 1.4], unit: A}
actions:
  voltage: {limits: [0, 24], safe: 0, unit: V}
model: maglev
plant:
  episode: 0.5
  start: {gap: [0.007, 0.013]}
