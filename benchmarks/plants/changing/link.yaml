# The load triples.
period: 0.02
duration: 5
observations:
  arm: {range: [-0.5, 1.8], weight: 10, target: 0.9}
  arm_rate: {range: [-3, 3], weight: 0.1}
  motor: {range: [-0.6, 2.2]}
  motor_rate: {range: [-4, 4]}
actions:
  torque: {limits: [-14, 14], weight: 0.01, safe: hold}
model: {source: "models.py:link", parameters: {load: 0.4}}
plant:
  start: {arm: [0.2, 0.6], motor: [0.3, 0.7]}
  events: [{time: 2.5, parameters: {load: 1.2}}]
