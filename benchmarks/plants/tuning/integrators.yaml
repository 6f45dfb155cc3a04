period: 0.05
duration: 20
observations:
  place: {range: [-5, 5], weight: 1}
  speed: {range: [-2, 2], limits: [-2.5, 2.5]}
  acceleration: {range: [-1, 1]}
actions:
  jerk: {limits: [-1, 1], weight: 0.001}
model: models.py:integrators
plant:
  start: {place: [-5, 5], speed: [-1.5, 1.5], acceleration: [-1, 1]}
