period: 0.001
duration: 0.6
observations:
  th: {range: [-6, 6], weight: 1}
  w: {range: [-50, 50]}
  i: {range: [-8, 8], limits: [-9, 9]}
actions:
  u: {limits: [-12, 24], weight: 1e-4}
model: models.py:servo
plant: {start: {th: [-6, 6], w: [-20, 20]}}
