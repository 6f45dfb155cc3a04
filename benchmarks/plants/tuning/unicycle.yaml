period: 0.1
duration: 12
observations:
  x: {range: [-2, 2], weight: 1}
  y: {range: [-2, 2], weight: 1}
  heading: {range: [-1.5, 1.5], weight: 0.2}
actions:
  speed: {limits: [-0.5, 1], weight: 0.1}
  turn: {limits: [-1.5, 1.5], weight: 0.1}
model: models.py:unicycle
plant:
  start: {x: [-2, 2], y: [-2, 2], heading: [-1.5, 1.5]}
