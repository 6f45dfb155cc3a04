# tclab.TCLabModel, from its two thermometers.
period: 10
observations:
  first: {range: [20, 80], weight: 1, target: 50, limits: [0, 100], unit: °C}
  second: {range: [20, 80], weight: 1, target: 40, limits: [0, 100], unit: °C}
actions:
  first_heater: {limits: [0, 100], safe: 0}
  second_heater: {limits: [0, 100], safe: 0}
model: learned
