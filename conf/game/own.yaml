# What every game of your own starts from. Choose one by the name of its class: game=NAME.
soinn:
  inputs: [all]
