# The hot valve begins to leak, more and more.
period: 5
duration: 1200
observations:
  level: {range: [0.3, 1.7], weight: 50, target: 1}
  warmth: {range: [20, 55], weight: 0.1, target: 35}
actions:
  hot: {limits: [0, 4], weight: 0.5, safe: 0}
  cold: {limits: [0, 4], weight: 0.5, safe: 0}
model: {source: "models.py:mixer", parameters: {opening: 3}}
plant:
  start: {level: [0.7, 1.3], warmth: [28, 42]}
  events: [{time: 600, disturbance: {hot: 0.9}, over: 600}]
