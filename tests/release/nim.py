"""A user's game and learner that are small enough to give the same results on any CPU."""

import numpy as np

import dqn_dynamic as dqn


@dqn.game
class Nim:
    """Take one to three stones. Whoever takes the last wins."""

    actions = 3

    def __init__(self, stones: int = 10):
        self.stones = stones

    def start(self):
        return self.stones, 0

    def player(self, state):
        return state[1]

    def legal(self, state):
        return list(range(min(3, state[0])))

    def play(self, state, action):
        return state[0] - action - 1, 1 - state[1]

    def outcome(self, state):
        return 1 if state[1] else -1

    def observe(self, state):
        return np.arange(self.stones + 1) == state[0]


@dqn.learner
class Table:
    """Tabular Q-learning for one-hot observations, with a little noise in each step."""

    def __init__(self, inputs, actions, rng, speed: float = 20.0):
        self.rng = rng
        self.speed = speed
        self.values = np.zeros((inputs, actions))
        self.updates = 0

    def q_values(self, observation):
        return self.values[observation.argmax()]

    def update(self, observation, action, target, learning_rate):
        row = self.values[observation.argmax()]
        row[action] += self.speed * learning_rate * self.rng.random() * (target - row[action])
        self.updates += 1

    def state_dict(self):
        return {"values": self.values, "updates": self.updates}

    def load_state_dict(self, state):
        self.values = state["values"]
        self.updates = state["updates"]
