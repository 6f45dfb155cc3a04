# Scale builds up on the wall, more and more.
period: 1
duration: 200
observations:
  water: {range: [50, 70], weight: 1, target: 60}
  wall: {range: [60, 110]}
actions:
  valve: {limits: [0, 100], weight: 0.01, safe: 0}
model: {source: "models.py:exchanger", parameters: {transfer: 0.1}}
plant:
  start: {water: [52, 68], wall: [70, 100]}
  events: [{time: 100, parameters: {transfer: 0.06}, over: 100}]
