period: 0.02
duration: 5
observations:
  x: {range: [-3, 3], weight: 2}
  y: {range: [-3, 3], weight: 2}
  z: {range: [-3, 3], weight: 2}
  roll: {range: [-0.7, 0.7], weight: 1}
  pitch: {range: [-0.7, 0.7], weight: 1, limits: [-1.4, 1.4]}
  yaw: {range: [-1, 1], weight: 1}
  vx: {range: [-2, 2], weight: 0.2}
  vy: {range: [-2, 2], weight: 0.2}
  vz: {range: [-2, 2], weight: 0.2}
  p: {range: [-3, 3], weight: 0.05}
  q: {range: [-3, 3], weight: 0.05}
  r: {range: [-2, 2], weight: 0.05}
actions:
  front: {limits: [0, 4], weight: 0.05, safe: hold}
  left: {limits: [0, 4], weight: 0.05, safe: hold}
  back: {limits: [0, 4], weight: 0.05, safe: hold}
  right: {limits: [0, 4], weight: 0.05, safe: hold}
model: models.py:quadrotor
plant:
  start: {x: [-3, 3], y: [-3, 3], z: [-3, 3], roll: [-0.7, 0.7], pitch: [-0.7, 0.7], yaw: [-1, 1], vx: [-1, 1], vz: [-1, 1]}
