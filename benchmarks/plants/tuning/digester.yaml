# The feed grows richer and richer. Time is in hours.
period: 0.1
duration: 40
observations:
  cells: {range: [3, 5], weight: 10, target: 4}
  substrate: {range: [0.5, 3.5], weight: 2, target: 2}
actions:
  dilution: {limits: [0, 0.6], weight: 5, safe: hold}
  dose: {limits: [0, 10], weight: 0.05, safe: hold}
model: {source: "models.py:digester", parameters: {feed: 6}}
plant:
  start: {cells: [3.3, 4.7], substrate: [1, 3]}
  events: [{time: 20, parameters: {feed: 9}, over: 20}]
