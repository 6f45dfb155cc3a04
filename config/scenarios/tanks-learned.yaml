# The two tanks with no model: only names and ranges. The controller explores around a PI
# baseline for 250 periods, and then follows a new target and a weaker pump.
period: 10
duration: 9000
observations:
  upper: {range: [0, 1.3], limits: [null, 1.4], unit: m}
  lower: {range: [0, 1.3], weight: 1, target: 0.8, unit: m}
actions:
  pump: {limits: [0, 0.02], safe: 0, unit: m3/s}
model: learned
baseline:
  gains:
    pump: {lower: {p: 0.008, i: 3e-5}}
plant:
  source: tanks
  start: {upper: 0.3, lower: 0.3}
  noise: {upper: 0.002, lower: 0.002}
  events:
    - {time: 4000, target: {lower: 0.6}}
    - {time: 6500, actuator: {pump: 0.7}}
test: {recovery: 1000}
