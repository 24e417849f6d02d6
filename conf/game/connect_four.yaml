soinn:
  inputs: [discs+legal, threat_gain+threats]
