# The tail rotor's leads are swapped.
period: 0.05
duration: 12
observations:
  pitch: {range: [-0.6, 0.6], weight: 10}
  pitch_rate: {range: [-1.5, 1.5], weight: 0.1}
  yaw: {range: [-1.5, 1.5], weight: 4}
  yaw_rate: {range: [-2, 2], weight: 0.1}
  main: {range: [-1, 1]}
  tail: {range: [-1, 1]}
actions:
  main_drive: {limits: [-1, 1], weight: 0.5}
  tail_drive: {limits: [-1, 1], weight: 0.5}
model: models.py:rotors
plant:
  start: {pitch: [-0.4, 0.4], yaw: [-1.2, 1.2]}
  events: [{time: 6, actuator: {tail_drive: -1}}]
