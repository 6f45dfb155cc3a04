# Fly a two-rotor aircraft to a hover from metres away and a steep tilt.
period: 0.02
duration: 30
observations:
  across: {range: [-3, 3], weight: 1, unit: m}
  height: {range: [-3, 3], weight: 1, unit: m}
  tilt: {range: [-1, 1], weight: 0.5, unit: rad}
  across_speed: {range: [-3, 3], weight: 0.1, unit: m/s}
  climb: {range: [-3, 3], weight: 0.1, unit: m/s}
  tilt_rate: {range: [-5, 5], weight: 0.02, unit: rad/s}
actions:
  left: {limits: [0, 4], weight: 0.05, safe: hold, unit: N}
  right: {limits: [0, 4], weight: 0.05, safe: hold, unit: N}
model: drone
plant:
  episode: 6
  start: {across: [-3, 3], height: [-3, 3], tilt: [-1, 1]}
