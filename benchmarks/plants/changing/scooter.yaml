# The lean sensor is knocked four degrees out of true.
period: 0.02
duration: 8
observations:
  place: {range: [-1.5, 1.5], weight: 2}
  speed: {range: [-1.5, 1.5], weight: 0.2}
  lean: {range: [-0.35, 0.35], weight: 5, limits: [-0.9, 0.9]}
  lean_rate: {range: [-2, 2], weight: 0.1}
actions:
  torque: {limits: [-12, 12], weight: 0.02}
model: models.py:scooter
plant:
  start: {place: [-0.8, 0.8], lean: [-0.15, 0.15]}
  events: [{time: 4, bias: {lean: 0.07}}]
