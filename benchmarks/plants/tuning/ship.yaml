# The rudder is connected backwards.
period: 1
duration: 300
observations:
  offset: {range: [-150, 150], weight: 0.001}
  heading: {range: [-0.5, 0.5], weight: 10}
  turn: {range: [-0.03, 0.03]}
  rudder: {range: [-0.5, 0.5]}
actions:
  helm: {limits: [-0.5, 0.5], weight: 3}
model: models.py:ship
plant:
  start: {offset: [-120, 120], heading: [-0.3, 0.3]}
  events: [{time: 150, actuator: {helm: -1}}]
