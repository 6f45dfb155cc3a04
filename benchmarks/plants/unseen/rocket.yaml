period: 0.1
duration: 25
observations:
  across: {range: [-30, 30], weight: 0.05, unit: m}
  height: {range: [-15, 40], weight: 0.05, unit: m}
  tilt: {range: [-0.5, 0.5], weight: 5, limits: [-1.3, 1.3]}
  drift: {range: [-8, 8], weight: 0.05}
  climb: {range: [-10, 5], weight: 0.05}
  tilt_rate: {range: [-0.5, 0.5], weight: 1}
actions:
  thrust: {limits: [4, 15], weight: 0.02, safe: hold}
  gimbal: {limits: [-0.12, 0.15], weight: 10}
model: models.py:rocket
plant:
  start: {across: [-30, 30], height: [-10, 40], tilt: [-0.4, 0.4], drift: [-6, 6], climb: [-8, 2]}
