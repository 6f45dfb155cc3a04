period: 0.02
duration: 8
observations:
  place: {range: [-1.5, 1.5], weight: 10, limits: [-2, 2]}
  speed: {range: [-1, 1]}
  tilt: {range: [-0.3, 0.3], weight: 1}
  rate: {range: [-0.5, 0.5]}
actions:
  push: {limits: [-1, 1.5], weight: 0.05}
model: models.py:ball_beam
plant:
  start: {place: [-1.4, 1.4], speed: [-0.4, 0.4], tilt: [-0.15, 0.15]}
