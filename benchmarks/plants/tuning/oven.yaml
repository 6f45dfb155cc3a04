period: 2
duration: 2000
observations:
  element: {range: [20, 500], limits: [null, 520]}
  load: {range: [20, 260], weight: 1, target: 200}
actions:
  power: {limits: [0, 3000], safe: 0}
model: models.py:oven
plant:
  start: {element: [20, 400], load: [20, 260]}
