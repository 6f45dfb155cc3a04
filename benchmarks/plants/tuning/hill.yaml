period: 0.1
duration: 25
observations:
  position: {range: [-5, 1], weight: 1, limits: [-7, 2]}
  speed: {range: [-3, 3], weight: 0.01}
actions:
  drive: {limits: [-0.7, 1], weight: 0.1}
model: models.py:hill
plant:
  start: {position: [-4.5, 0], speed: [-0.5, 0.5]}
