period: 2
duration: 400
observations:
  concentration: {range: [0.2, 0.8], weight: 100, target: 0.5}
  temperature: {range: [330, 365], weight: 0.01, target: 350, limits: [null, 400]}
actions:
  jacket: {limits: [270, 320], weight: 0.001, safe: 270}
model: models.py:reactor
plant:
  start: {concentration: [0.2, 0.7], temperature: [330, 355]}
