# A game of OpenSpiel's, which openspiel.game names.
soinn:
  inputs: [all]
