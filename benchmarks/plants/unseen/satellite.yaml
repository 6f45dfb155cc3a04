period: 0.5
duration: 120
observations:
  s1: {range: [-0.6, 0.6], weight: 10}
  s2: {range: [-0.6, 0.6], weight: 10}
  s3: {range: [-0.6, 0.6], weight: 10}
  w1: {range: [-0.15, 0.15], weight: 5}
  w2: {range: [-0.15, 0.15], weight: 5}
  w3: {range: [-0.15, 0.15], weight: 5}
actions:
  t1: {limits: [-1, 1.5], weight: 0.02}
  t2: {limits: [-1.2, 0.8], weight: 0.02}
  t3: {limits: [-0.5, 0.8], weight: 0.02}
model: models.py:satellite
plant:
  start:
    {s1: [-0.5, 0.5], s2: [-0.5, 0.5], s3: [-0.5, 0.5], w1: [-0.1, 0.1], w2: [-0.1, 0.1], w3: [-0.1, 0.1]}
