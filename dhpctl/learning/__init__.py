"""The learners: networks, the costate recursion and the schedules over it."""
