# Gas leaks away, more and more.
period: 0.25
duration: 60
observations:
  height: {range: [10, 30], weight: 1, target: 20}
  climb: {range: [-2, 2], weight: 1}
  thrust: {range: [-100, 200]}
actions:
  fan: {limits: [-100, 200], weight: 0.001, safe: hold}
model: {source: "models.py:airship", parameters: {lift: 970}}
plant:
  start: {height: [13, 27]}
  events: [{time: 30, parameters: {lift: 880}, over: 30}]
