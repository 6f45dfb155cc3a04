period: 0.05
duration: 30
observations:
  x: {range: [-15, 15], weight: 1}
  v: {range: [-1.5, 1.5], limits: [-2, 2]}
  th: {range: [-.15, .15], weight: 100, limits: [-.3, .3]}
  w: {range: [-.2, .2]}
actions:
  u: {limits: [-0.8, 0.5], weight: 0.1}
model: models.py:crane
plant: {start: {x: [-15, 15], th: [-.1, .1]}}
