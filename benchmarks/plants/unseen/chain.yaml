period: 0.04
duration: 10
observations:
  angle1: {range: [-0.8, 0.8], weight: 1}
  angle2: {range: [-0.8, 0.8], weight: 1}
  angle3: {range: [-0.8, 0.8], weight: 1}
  angle4: {range: [-0.8, 0.8], weight: 1}
  angle5: {range: [-0.8, 0.8], weight: 1}
  angle6: {range: [-0.8, 0.8], weight: 1}
  rate1: {range: [-1, 1], weight: 0.05}
  rate2: {range: [-1, 1], weight: 0.05}
  rate3: {range: [-1, 1], weight: 0.05}
  rate4: {range: [-1, 1], weight: 0.05}
  rate5: {range: [-1, 1], weight: 0.05}
  rate6: {range: [-1, 1], weight: 0.05}
actions:
  motor1: {limits: [-3, 5], weight: 0.02}
  motor3: {limits: [-5, 3], weight: 0.02}
  motor4: {limits: [-4, 4.5], weight: 0.02}
  motor6: {limits: [-3.5, 5], weight: 0.02}
model: models.py:chain
plant:
  start:
    angle1: [-0.8, 0.8]
    angle2: [-0.8, 0.8]
    angle3: [-0.8, 0.8]
    angle4: [-0.8, 0.8]
    angle5: [-0.8, 0.8]
    angle6: [-0.8, 0.8]
    rate1: [-0.5, 0.5]
    rate2: [-0.5, 0.5]
    rate3: [-0.5, 0.5]
    rate4: [-0.5, 0.5]
    rate5: [-0.5, 0.5]
    rate6: [-0.5, 0.5]
