"""The peer: OpenSpiel's PyTorch DQN, with 64 hidden units and its default update rate."""

import random
import time
from typing import Any

import torch
from open_spiel.python import rl_environment
from open_spiel.python.pytorch.dqn import DQN


class SelfPlay:
    """One agent for each colour, as in OpenSpiel's own examples."""

    def __init__(self, game: str = "othello", **options: Any) -> None:
        torch.set_num_threads(1)
        self.environment = rl_environment.Environment(game)
        inputs = self.environment.observation_spec()["info_state"][0]
        moves = self.environment.action_spec()["num_actions"]
        self.agents = [DQN(player, inputs, moves, [64], **options) for player in (0, 1)]

    def train(self, episodes: int) -> float:
        """Returns the CPU seconds taken."""
        began = time.process_time()
        for _ in range(episodes):
            step = self.environment.reset()
            while not step.last():
                agent = self.agents[step.observations["current_player"]]
                step = self.environment.step([agent.step(step).action])
            for agent in self.agents:
                agent.step(step)
        return time.process_time() - began

    def win_rate(self, games: int) -> float:
        wins = 0
        for game in range(games):
            colour, step = game % 2, self.environment.reset()
            while not step.last():
                player = step.observations["current_player"]
                if player == colour:
                    move = self.agents[colour].step(step, is_evaluation=True).action
                else:
                    move = random.choice(step.observations["legal_actions"][player])
                step = self.environment.step([move])
            wins += step.rewards[colour] > 0
        return wins / games
